"""Write SleepQA (Bojic et al. 2022) as a folder of articles and a question file, split anew by article.

    python benchmarks/sleepqa.py DATA OUT

The official splits share articles, and their test has 500 questions. Here test takes whole articles until it has 1,000.
"""

import argparse
import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from folder_data import file_name
from selfrag.files import fingerprint, read_rows, write_rows, write_text
from selfrag.text.sentences import rough_sentences
from selfrag.text.words import terms

SIZES = {"test": 1000, "dev": 200}


def labelled(data: Path, passages: list[str]) -> Iterator[tuple[str, str, str]]:
    """Question, answer and passage. Training rows name none, so theirs holds the answer and most of the question."""
    for split in ("dev", "test"):
        for row in json.loads((data / f"sleep-{split}.json").read_bytes()):
            yield row["question"], row["answers"][0], row["ctxs"][0]["text"]
    with (data / "sleep-train.csv").open(encoding="utf-8", newline="") as file:
        for question, answers in csv.reader(file, delimiter="\t"):
            answer, asked = answers[2:-2].strip(), terms(question)
            if holding := [text for text in passages if answer in text]:
                yield question, answer, max(holding, key=lambda text: len(asked & terms(text)))


def write(data: Path, out: Path) -> dict[str, int]:
    articles: dict[str, list[str]] = defaultdict(list)
    for row in read_rows(data / "corpus.jsonl"):
        articles[re.sub(r"\d+$", "", row["title"])].append(row["text"])
    for title, texts in articles.items():
        write_text(out / "documents" / file_name(title), "\n\n".join([f"# {title}", *texts]) + "\n")
    title_of = {text: title for title, texts in articles.items() for text in texts}
    by_article, seen = defaultdict(list), set()
    for question, answer, passage in labelled(data, list(title_of)):
        if passage in title_of and answer in passage and question not in seen:
            seen.add(question)
            evidence = next((sentence for sentence in rough_sentences(passage) if answer in sentence), answer)
            row = {"question": question, "answer": answer, "doc": file_name(title_of[passage]), "evidence": evidence}
            by_article[title_of[passage]].append(row)
    counts, rows = dict.fromkeys((*SIZES, "train"), 0), []
    for title in sorted(by_article, key=fingerprint):
        split = next((name for name, size in SIZES.items() if counts[name] < size), "train")
        counts[split] += len(by_article[title])
        rows += [row | {"split": split} for row in by_article[title]]
    write_rows(out / "questions.jsonl", rows)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    print(write(arguments.data, arguments.out))
