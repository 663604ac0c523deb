"""Recall at 5 with and without other spellings and typo correction, on questions as written and with a seeded typo.

    python benchmarks/typos.py RUN ... [--folders FOLDERS] [--split dev] [--hybrid] [--rerank]

A run needs only its corpus. One with no questions takes those of ``FOLDERS/NAME``, as ``folder_data.py`` writes them,
and a hit is then any passage of the gold document. The last column counts the other sets' questions that correction
changes: they are full of rightly spelt words that this corpus lacks.
"""

import argparse
import random
import re
import string
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from selfrag.corpus.snapshot import Corpus
from selfrag.domain.plugin import Domain
from selfrag.evaluation.intervals import interval, resample
from selfrag.files import read_rows
from selfrag.records import Query, Question
from selfrag.reporting.tables import markdown, spread
from selfrag.run.folder import RunFolder
from selfrag.search.backends import open_index
from selfrag.search.retriever import Retriever
from selfrag.search.typos import Speller
from selfrag.settings.schema import IndexSettings
from selfrag.text.words import keywords

PLAIN = {"index.spellings": False, "index.typos": False}
HYBRID = {"index.mode": "hybrid"}
FOREIGN_QUESTIONS = 100  # of each other set

Pick = Callable[[list[re.Match[str]], random.Random], re.Match[str]]
PICKS: dict[str, Pick | None] = {
    "as written": None,
    "typo in any word": lambda words, rng: rng.choice(words),
    "typo in the longest": lambda words, rng: max(words, key=lambda word: len(word[0])),
}


def mistyped(text: str, pick: Pick | None) -> str:
    """One letter dropped, added, replaced or swapped, anywhere in a content word of four letters or more."""
    words = [word for word in re.finditer(r"\b[A-Za-z]{4,}\b", text) if keywords(word[0])]
    if not pick or not words:
        return text
    rng = random.Random(text)
    word = pick(words, rng)
    while True:
        at, letter = rng.randrange(len(word[0])), rng.choice(string.ascii_lowercase)
        left, right = word[0][:at], word[0][at:]
        slipped = left + rng.choice([right[1:], letter + right, letter + right[1:], right[1::-1] + right[2:]])
        if slipped.lower() != word[0].lower():
            return text[: word.start()] + slipped + text[word.end() :]


def labelled(run: Path, folders: Path, split: str) -> list[Question]:
    if questions := [question for question in Corpus(run / "corpus").questions(split) if question.gold]:
        return questions
    rows = read_rows(folders / run.name / f"{split}.jsonl")
    return [Question(str(i), row["question"], doc=row["doc"]) for i, row in enumerate(rows) if row.get("doc")]


def retriever(run: Path, settings: dict[str, object], folder: Path, rerank: bool) -> Retriever:
    manifest, corpus = RunFolder(run).manifest(), Corpus(run / "corpus")
    task = Domain.read(run / "plugin").task(manifest.data, "laptop", settings)
    index = open_index(task, folder, name="benchmark")
    index.sync(corpus.passages, corpus.digest)
    return Retriever(index, task, corpus.glossary, rerank=rerank)


def recalled(search: Retriever, questions: list[Question], pick: Pick | None) -> np.ndarray:
    results = search.retrieve([Query(mistyped(question.text, pick), question.filter) for question in questions], 5)
    return np.array(
        [
            any(hit.passage.id in q.gold if q.gold else hit.passage.doc == q.doc for hit in hits)
            for q, hits in zip(questions, results, strict=True)
        ],
        dtype=float,
    )


def measure(run: Path, sets: dict[Path, list[Question]], arguments: argparse.Namespace) -> list[str]:
    """Each cell has the recall of the baseline and of the system, and their paired difference."""
    questions, recalls, seconds = sets[run][: arguments.questions], [], []
    for settings in ({}, HYBRID) if arguments.hybrid else (PLAIN, {}):
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            search = retriever(run, settings, Path(folder), arguments.rerank)
            seconds.append(time.process_time() - start)
            recalls.append([recalled(search, questions, pick) for pick in PICKS.values()])
            foreign = [Query(q.text) for other in sets if other != run for q in sets[other][:FOREIGN_QUESTIONS]]
            changed = sum(
                a != b for a, b in zip(foreign, Speller(IndexSettings(), search.index).correct(foreign), strict=True)
            )
    draws = resample([replace(q, doc=q.doc or q.id) for q in questions], 2000, 0)
    cells = [
        f"{100 * old.mean():.1f} → {100 * new.mean():.1f}, {spread(asdict(interval(new - old, draws)), '+')}"
        for old, new in zip(*recalls, strict=True)
    ]
    return [run.name, str(len(questions)), *cells, "{:.1f} → {:.1f}".format(*seconds), f"{changed} of {len(foreign)}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument("--folders", type=Path, default=Path("folders"))
    parser.add_argument("--split", default="test", choices=["train", "dev", "test"])
    parser.add_argument("--questions", type=int, help="only the first so many")
    parser.add_argument("--hybrid", action="store_true", help="compare the default with hybrid search instead")
    parser.add_argument("--rerank", action="store_true")
    arguments = parser.parse_args()
    sets = {run: labelled(run, arguments.folders, arguments.split) for run in arguments.runs}
    header = ["data", "questions", *PICKS, "CPU seconds to index", "other sets' questions changed"]
    print(markdown([header, *(measure(run, sets, arguments) for run in sets)]))
