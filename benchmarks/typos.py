"""Recall at 5 on questions as written and with a seeded typo, against plain BM25 or against hybrid search.

    python benchmarks/typos.py RUN ... [--folders FOLDERS] [--split dev] [--hybrid] [--reranked N]

A run needs only its corpus. One with no questions takes those of ``FOLDERS/NAME``, as ``folder_data.py`` writes them,
and a hit is then any passage of the gold document. "Plain" has no other spellings and no typo correction. The last
column counts the other sets' questions that correction changes: they are full of right words that this corpus lacks.
"""

import argparse
import random
import re
import string
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from selfrag.corpus.snapshot import Corpus
from selfrag.domain.plugin import Domain
from selfrag.evaluation.intervals import interval, resample
from selfrag.files import read_rows
from selfrag.models.pair_models import Reranker
from selfrag.records import Hit, Query, Question
from selfrag.reporting.tables import markdown, spread
from selfrag.run.folder import RunFolder
from selfrag.run.indexes import ranked_hits
from selfrag.search.backends import open_index
from selfrag.search.retriever import Retriever
from selfrag.search.typos import Speller
from selfrag.text.words import keywords

PLAIN = {"index.spellings": False, "index.typos": False}
HYBRID = {"index.mode": "hybrid"}
FOREIGN_QUESTIONS = 50  # of each other set
SCORES: dict[tuple[str, str], float] = {}  # the reranker's, as the systems find mostly the same passages

Pick = Callable[[list[re.Match[str]], random.Random], re.Match[str]]


def any_word(words: list[re.Match[str]], rng: random.Random) -> re.Match[str]:
    return rng.choice(words)


def longest(words: list[re.Match[str]], _: random.Random) -> re.Match[str]:
    return max(words, key=lambda word: len(word[0]))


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
    """In a seeded order, so that any first part is a fair sample."""
    questions = [question for question in Corpus(run / "corpus").questions(split) if question.gold]
    if not questions:
        rows = read_rows(folders / run.name / f"{split}.jsonl")
        questions = [Question(str(i), row["question"], doc=row["doc"]) for i, row in enumerate(rows) if row.get("doc")]
    return random.Random(0).sample(questions, len(questions))


class System:
    def __init__(self, run: Path, settings: dict[str, object], folder: Path) -> None:
        self._corpus, start = Corpus(run / "corpus"), time.process_time()
        self._task = Domain.read(run / "plugin").task(RunFolder(run).manifest().data, "laptop", settings)
        self._index = open_index(self._task, folder, name="benchmark")
        self._index.sync(self._corpus.passages, self._corpus.digest)
        self.seconds = time.process_time() - start
        self._reranker: Reranker | None = None

    def recalled(self, questions: list[Question], pick: Pick | None, rerank: bool) -> np.ndarray:
        pool, glossary = ranked_hits(self._task.settings), self._corpus.glossary
        search = Retriever(self._index, self._task, glossary, rerank=rerank, pool=pool, adapted=self._scores)
        results = search.retrieve([Query(mistyped(question.text, pick), question.filter) for question in questions], 5)
        return np.array(
            [
                any(hit.passage.id in q.gold if q.gold else hit.passage.doc == q.doc for hit in hits)
                for q, hits in zip(questions, results, strict=True)
            ],
            dtype=float,
        )

    def changed(self, questions: list[Question]) -> str:
        queries = [Query(question.text) for question in questions]
        corrected = Speller(self._task.settings.index, self._index).correct(queries)
        return f"{sum(a != b for a, b in zip(queries, corrected, strict=True))} of {len(queries)}"

    def _scores(self, hits: Sequence[tuple[str, Hit]]) -> list[float]:
        self._reranker = self._reranker or Reranker.shared(self._task.settings.search.reranker, "cpu")
        pairs = [(query, hit.passage.content) for query, hit in hits]
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in SCORES]:
            SCORES.update(zip(new, self._reranker.scores(new), strict=True))
        return [SCORES[pair] for pair in pairs]


def against(base: np.ndarray, other: np.ndarray, questions: list[Question]) -> str:
    draws = resample([replace(q, doc=q.doc or q.id) for q in questions], 2000, 0)
    return f"{100 * other.mean():.1f}: {spread(asdict(interval(other - base, draws)), '+')}"


def measure(run: Path, sets: dict[Path, list[Question]], arguments: argparse.Namespace) -> Iterator[list[str]]:
    """The default is compared with plain search. Hybrid search and typos are compared with the default."""
    with tempfile.TemporaryDirectory() as folder:
        default = System(run, {}, Path(folder, "default"))
        other = System(run, HYBRID if arguments.hybrid else PLAIN, Path(folder, "other"))
        for rerank in (False, True) if arguments.reranked else (False,):
            questions = sets[run][: arguments.reranked if rerank else None]
            row = [run.name + ", reranked" * rerank, str(len(questions))]
            ours, theirs = (system.recalled(questions, None, rerank) for system in (default, other))
            if arguments.hybrid:
                seconds = "" if rerank else f"{default.seconds:.1f} → {other.seconds:.1f}"
                yield [*row, f"{100 * ours.mean():.1f}", against(ours, theirs, questions), seconds]
                continue
            row += [f"{100 * theirs.mean():.1f}", against(theirs, ours, questions)]
            row += [against(ours, default.recalled(questions, pick, rerank), questions) for pick in (any_word, longest)]
            if rerank:
                yield [*row, "", ""]
            else:
                foreign = [q for name in sets if name != run for q in sets[name][:FOREIGN_QUESTIONS]]
                yield [*row, f"{100 * other.recalled(questions, longest, False).mean():.1f}", default.changed(foreign)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument("--folders", type=Path, default=Path("folders"))
    parser.add_argument("--split", default="test", choices=["train", "dev", "test"])
    parser.add_argument("--hybrid", action="store_true", help="compare the default with hybrid search instead")
    parser.add_argument("--reranked", type=int, default=0, metavar="N", help="also rerank for so many questions")
    arguments = parser.parse_args()
    sets = {run: labelled(run, arguments.folders, arguments.split) for run in arguments.runs}
    typos = ["plain", "default", "typo in any word", "typo in the longest", "plain, with that typo", "others changed"]
    header = ["data", "questions", *(["BM25", "hybrid", "CPU seconds to index"] if arguments.hybrid else typos)]
    print(markdown([header]), flush=True)
    for run in sets:
        for row in measure(run, sets, arguments):
            print(f"| {' | '.join(row)} |", flush=True)
