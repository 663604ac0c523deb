"""How the embedded BM25 index scales: python benchmarks/scale.py [SIZE ...]

Passages are seeded Zipf text whose commonest words are English stopwords. They are written to a file first, so the
build time covers reading and indexing them but not making them. Each size is measured in a process of its own.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np

from selfrag.models.embedder import Embedder
from selfrag.records import Passage, Query
from selfrag.search.analysis import Analysis
from selfrag.search.embedded import EmbeddedIndex
from selfrag.settings.schema import IndexSettings

VOCABULARY = 500_000
TITLE_WORDS, TEXT_WORDS = 3, (60, 100)
QUERIES, K = 300, 16
CHUNK = 5_000


def write_corpus(path: Path, size: int) -> None:
    """A line for each passage: its title, a tab, its text. A smaller corpus is the start of a larger one."""
    rng = np.random.default_rng(0)
    syllables = np.array([c + v for c in "bcdfghjklmnprstvwz" for v in "aeiou"], dtype=object)
    made = ["".join(syllables[rng.integers(len(syllables), size=rng.integers(3, 5))]) for _ in range(VOCABULARY)]
    words = np.array(Analysis(IndexSettings()).stopwords + made, dtype=object)
    shares = np.cumsum(1 / np.arange(1, len(words) + 1))
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, size, CHUNK):
            rows = words[np.searchsorted(shares, shares[-1] * rng.random((CHUNK, TITLE_WORDS + TEXT_WORDS[1])))]
            ends = TITLE_WORDS + rng.integers(*TEXT_WORDS, size=CHUNK, endpoint=True)
            for row, end in islice(zip(rows.tolist(), ends, strict=True), size - start):
                file.write(f"{' '.join(row[:TITLE_WORDS])}\t{' '.join(row[TITLE_WORDS:end])}\n")


def read_corpus(path: Path, size: int) -> Iterator[Passage]:
    with path.open(encoding="utf-8") as file:
        for number, line in enumerate(islice(file, size)):
            title, text = line.rstrip().split("\t")
            yield Passage(f"{number:07}", f"doc{number // 20}", title, text)


def measure(corpus: Path, size: int) -> tuple[float, ...]:
    """Build seconds, peak megabytes, megabytes on disk, median and 95th-percentile milliseconds, recall at K."""
    with tempfile.TemporaryDirectory() as folder:
        settings = IndexSettings()
        index = EmbeddedIndex(settings, Path(folder), Embedder(settings.embedder, "cpu"))
        start = time.perf_counter()
        index.sync(lambda: read_corpus(corpus, size), "benchmark")
        build = time.perf_counter() - start

        # A question is six to twelve words in a row from one passage, common words included.
        rng, times, recalled = np.random.default_rng(1), [], []
        for source in list(islice(read_corpus(corpus, size), 0, None, max(size // QUERIES, 1))):
            first = rng.integers(40)
            query = Query(f"What is {' '.join(source.text.split()[first : first + rng.integers(6, 13)])}?")
            start = time.perf_counter()
            [hits] = index.search([query], K)
            times.append(1000 * (time.perf_counter() - start))
            recalled.append(any(hit.passage.id == source.id for hit in hits))
        disk = sum(path.stat().st_size for path in Path(folder).rglob("*")) / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return build, peak, disk, statistics.median(times), float(np.percentile(times, 95)), statistics.mean(recalled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    sizes = sorted(parser.parse_args().sizes)
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        corpus = Path(folder, "corpus.tsv")
        start = time.perf_counter()
        pool.submit(write_corpus, corpus, sizes[-1]).result()
        print(f"Making the text took {time.perf_counter() - start:.0f} s, which is not in the table.\n")
        print(f"| passages | build | against the first | peak RSS | disk | median query | p95 | source in top {K} |")
        print("|---:" * 8 + "|")
        first = None
        for size in sizes:
            build, peak, disk, median, p95, recall = pool.submit(measure, corpus, size).result()
            first = first or build
            print(
                f"| {size:,} | {build:.1f} s | {build / first:.1f}× | {peak:,.0f} MB | {disk:,.0f} MB "
                f"| {median:.1f} ms | {p95:.1f} ms | {recall:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
