"""Waiting times around a finished run: one question with the model loaded, the same command again, and --help.

python benchmarks/latency.py runs/biomedical
"""

import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from selfrag import SelfRAG
from selfrag.corpus.snapshot import Corpus
from selfrag.files import read_json


def report(name: str, jobs: list[Callable[[], object]]) -> None:
    times = []
    for job in jobs:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    print(f"{name}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s, of {len(times)}")


def command(*arguments: str) -> Callable[[], object]:
    program = Path(sys.executable).with_name("selfrag")
    return partial(subprocess.run, [program, *arguments], check=True, capture_output=True)


if __name__ == "__main__":
    run = Path(sys.argv[1])
    report("--help", [command("--help")] * 9)
    again = shlex.split(read_json(run / "manifest.json")["command"])[1:]
    report("the same command again", [command(*again, "--out", str(run))] * 3)
    model = SelfRAG.from_pretrained(run)
    asks = [partial(model.ask, q.text, filter=q.filter) for q in Corpus(run / "corpus").questions("test")[::4][:31]]
    asks[0]()
    report("one question", asks[1:])
