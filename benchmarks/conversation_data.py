"""Write MTRAG and QuoteSum as folders of Markdown, with their questions in files beside them.

    python benchmarks/conversation_data.py DATA OUT

DATA holds the folders ``mtrag``, ``quotesum`` and ``aws-docs``. Each set gets ``OUT/NAME/documents``, ``dev.jsonl`` and
``test.jsonl``. Every source passage is a document, and a question's ``gold`` names its own. MTRAG comes with its gold
passages alone, so aws-docs is added as distractors. Two fifths of the questions are dev, for choosing a design.
"""

import argparse
import re
import shutil
from hashlib import sha256
from pathlib import Path
from typing import Any

from selfrag.files import fingerprint, read_rows, write_rows, write_text

Row = dict[str, Any]
_CITED_SPAN = re.compile(r"\[ (\d) (.*?) \]")


def mtrag(data: Path, out: Path) -> list[Row]:
    shutil.copytree(data / "aws-docs" / "documents", out / "distractors", copy_function=shutil.copyfile)
    questions = []
    for row in read_rows(data / "mtrag" / "reference.jsonl"):
        *earlier, last = row["input"]
        kind = row["answerability"][0].lower()
        questions.append(
            {
                "id": row["conversation_id"],
                "question": last["text"].strip(),
                "answer": [row["targets"][0]["text"]] if kind in ("answerable", "partial") else [],
                "history": [
                    {"role": "user" if turn["speaker"] == "user" else "assistant", "content": turn["text"]}
                    for turn in earlier
                ],
                "kind": kind,
                "follow_up": bool(earlier) and row["Multi-Turn"] != ["N/A"],
                "gold": sorted({_written(out, each.get("title", ""), each["text"]) for each in row["contexts"]}),
            }
        )
    return questions


def quotesum(data: Path, out: Path) -> list[Row]:
    """A question's gold passages are those that any of its answers cites."""
    questions: dict[str, Row] = {}
    for row in read_rows(data / "quotesum" / "dev.jsonl"):
        names = {n: _written(out, row[f"title{n}"], row[f"source{n}"]) for n in "12345678" if row[f"source{n}"]}
        blank = {"id": row["qid"], "question": row["question"], "answer": [], "history": [], "gold": []}
        question = questions.setdefault(row["qid"], blank | {"kind": "answerable", "follow_up": False})
        question["answer"].append(_CITED_SPAN.sub(r"\2", row["summary"]))
        cited = {names[number] for number, _ in _CITED_SPAN.findall(row["summary"]) if number in names}
        question["gold"] = sorted({*question["gold"], *cited})
    return list(questions.values())


def _written(out: Path, title: str, text: str) -> str:
    """A document with no title is named by digits, which match no question."""
    name = f"{int(fingerprint(title, text), 16) % 10**10:010}.md"
    write_text(out / name, f"# {' '.join(title.split())}\n\n" * bool(title.strip()) + text.strip() + "\n")
    return name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for convert in (mtrag, quotesum):
        folder = arguments.out / convert.__name__
        # In an order that owes nothing to the source's, so that any first part is a fair sample.
        rows = sorted(convert(arguments.data, folder / "documents"), key=lambda row: fingerprint(row["question"]))
        for split in ("dev", "test"):
            chosen = [
                row for row in rows if (int(sha256(row["id"].encode()).hexdigest(), 16) % 5 < 2) == (split == "dev")
            ]
            write_rows(folder / f"{split}.jsonl", chosen)
            print(convert.__name__, split, len(chosen), "questions")
