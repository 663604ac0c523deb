"""A table of many rows: a full build, a refresh after one edit, and a search with a filter on one document.

python benchmarks/large_table.py [ROWS]

Times are processor time. Searches have no reranker, which would add the same to each.
"""

import argparse
import csv
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path

from selfrag import Run, adapt
from selfrag.records import Query
from selfrag.reporting.tables import markdown
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run

SEARCHES = 200


def write_table(path: Path, size: int, edit: str = "") -> None:
    rng = random.Random(0)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
    words = ["".join(rng.choices(syllables, k=3)) for _ in range(20_000)]
    weights = [float(rank + 1) ** 0.3 for rank in range(len(words))]  # cumulative, so a few words are common
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "title", "text"])
        for row in range(size):
            text = " ".join(rng.choices(words, cum_weights=weights, k=30))
            writer.writerow([f"T-{row}", f"Ticket {row}", f"{text}.{edit * (row == size // 2)}"])


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def searches(run: Path, size: int) -> list[list[str]]:
    with closing(Components.of(open_run(RunFolder(run), False, {}, untrained=True))) as components:
        indexes, retriever = components.indexes, components.indexes.retriever(rerank=False)
        passages = list(islice(components.run.corpus.passages(), 0, None, max(size // SEARCHES, 1)))
        filters = {
            "no filter": lambda _: {},
            "its id": lambda p: {"doc": p.doc},
            "its title": lambda p: {"doc": p.title},
        }

        def search(query: Query) -> None:
            assert retriever.retrieve(indexes.resolve_filters([query]), 5)[0]

        rows = []
        for name, make in filters.items():
            times = [1000 * seconds(search, Query(" ".join(p.text.split()[2:10]), make(p))) for p in passages]
            rows.append([f"search, {name}", f"{statistics.median(times):.2f} ms; the first {times[0]:,.0f} ms"])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=200_000)
    size = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        domain, run = Path(name, "tickets"), Path(name, "run")
        (domain / "docs").mkdir(parents=True)
        (domain / "domain.toml").write_text('name = "tickets"\n[data.main]\ndocuments = "docs"\n', encoding="utf-8")
        write_table(domain / "docs" / "tickets.csv", size)
        build = seconds(adapt, domain, out=run, until="index")
        write_table(domain / "docs" / "tickets.csv", size, " It was edited.")
        refresh = seconds(Run(run).refresh)
        rows = [["full build", f"{build:.1f} s"], ["refresh after one edit", f"{refresh:.1f} s"]]
        print(markdown([[f"{size:,} rows", "time"], *rows, *searches(run, size)]))
