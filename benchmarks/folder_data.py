"""Write public data sets as a user's folder of documents, with their questions in files beside it.

    python benchmarks/folder_data.py DATA OUT

DATA holds any of the folders ``aws-docs``, ``sleepqa`` and ``clapnq``, and four manuals as HTML, whose questions are
model-written: ``cargo`` (the Cargo Book of Rust 1.95), ``postgresql`` (15), ``python`` (3.11) and ``django`` (3.2).
Each set gets ``OUT/NAME/documents``, and ``dev.jsonl``, ``test.jsonl`` or both. No run reads either: dev is for
choosing a design, and test is only reported.
"""

import argparse
import csv
import json
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from selfrag.files import fingerprint, read_rows, write_rows, write_text

Row = dict[str, Any]
REMOVED_ARTICLES = 0.2
MANUALS = Path(__file__).resolve().parent / "manuals"
DJANGO_PAGES = (
    "intro/tutorial0* faq/* topics/db/models topics/db/queries topics/db/transactions topics/db/sql topics/migrations "
    "topics/auth/default topics/auth/passwords topics/http/sessions topics/http/file-uploads topics/http/shortcuts "
    "topics/email topics/cache topics/settings topics/testing/overview topics/i18n/timezones howto/static-files/index "
    "howto/deployment/checklist"
)
POSTGRESQL_PAGES = (
    "tutorial-* ddl-* dml-* indexes-* queries-limit using-explain populate creating-cluster server-start "
    "server-shutdown upgrading runtime-config-* auth-* database-roles role-* manage-ag-* routine-* backup-dump "
    "backup-file continuous-archiving limits"
)


def aws_docs(data: Path, out: Path) -> dict[str, list[Row]]:
    shutil.copytree(data / "documents", out, copy_function=shutil.copyfile, dirs_exist_ok=True)
    with (data / "QA_true.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    questions = []
    for row in rows:
        guide, _, name = row["Document_True"].strip().partition("/")
        polarity = f"{row['Yes_No_True'].strip()}. " if row["Yes_No_True"].strip() in ("Yes", "No") else ""
        answer = polarity + row["Answer_True"].strip()
        questions.append({"question": row["Question"].strip(), "answer": answer, "doc": f"{guide}/doc_source/{name}"})
    return {"test": questions}


def sleepqa(data: Path, out: Path) -> dict[str, list[Row]]:
    """A fifth of the articles is left out. Their questions are unanswerable, or dropped if another has the answer."""
    articles: dict[str, list[str]] = {}
    for row in read_rows(data / "corpus.jsonl"):
        articles.setdefault(re.sub(r"\d+$", "", row["title"]), []).append(row["text"])
    title_of = {text: title for title, texts in articles.items() for text in texts}
    kept = {title: texts for title, texts in articles.items() if _uniform(title) >= REMOVED_ARTICLES}
    for title, texts in kept.items():
        write_text(out / file_name(title), "\n\n".join([f"# {title}", *texts]) + "\n")
    corpus = " ".join(text for texts in kept.values() for text in texts)
    splits: dict[str, list[Row]] = {"dev": [], "test": []}
    for split, questions in splits.items():
        for row in json.loads((data / f"sleep-{split}.json").read_bytes()):
            title, answer = title_of.get(row["ctxs"][0]["text"]), row["answers"][0]
            if title in kept:
                questions.append({"question": row["question"], "answer": answer, "doc": file_name(title)})
            elif title and answer.strip(" .") not in corpus:
                questions.append({"question": row["question"], "answer": ""})
    return splits


def clapnq(data: Path, out: Path) -> dict[str, list[Row]]:
    """Every question's passage is a document. The questions are halved by hash."""
    splits: dict[str, list[Row]] = {"dev": [], "test": []}
    for kind in ("answerable", "unanswerable"):
        for row in read_rows(data / f"clapnq_dev_{kind}.jsonl"):
            passage, answer = row["passages"][0], row["output"][0]["answer"]
            name = file_name(passage["title"] + passage["text"])
            write_text(out / name, f"# {passage['title']}\n\n{passage['text'].strip()}\n")
            question = {"question": row["input"], "answer": answer} | ({"doc": name} if answer else {})
            splits["dev" if _uniform(row["input"]) < 0.5 else "test"].append(question)
    return splits


def manual(name: str, split: str, pages: str, data: Path, out: Path) -> dict[str, list[Row]]:
    for page in (page for pattern in pages.split() for page in data.glob(f"{pattern}.html")):
        write_text(out / page.relative_to(data), page.read_text("utf-8"))
    return {split: list(read_rows(MANUALS / f"{name}.jsonl"))}


def _uniform(text: str) -> float:
    return int(fingerprint(text), 16) / 16**16


def file_name(text: str) -> str:
    return f"{re.sub(r'[^a-z0-9]+', '-', text.lower())[:40].strip('-')}-{fingerprint(text)[:6]}.md"


SETS: dict[str, Callable[[Path, Path], dict[str, list[Row]]]] = {
    "aws-docs": aws_docs,
    "sleepqa": sleepqa,
    "clapnq": clapnq,
    "cargo": partial(manual, "cargo", "dev", "getting-started/* guide/* reference/* appendix/* faq"),
    "postgresql": partial(manual, "postgresql", "dev", POSTGRESQL_PAGES),
    "python": partial(manual, "python", "dev", "tutorial/* faq/* using/*"),
    "django": partial(manual, "django", "test", DJANGO_PAGES),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for name in (name for name in SETS if (arguments.data / name).is_dir()):
        for split, rows in SETS[name](arguments.data / name, arguments.out / name / "documents").items():
            # In an order that owes nothing to the source's, so that any first part is a fair sample.
            write_rows(arguments.out / name / f"{split}.jsonl", sorted(rows, key=lambda r: fingerprint(r["question"])))
            print(name, split, len(rows), "questions,", sum(not row["answer"] for row in rows), "unanswerable")
