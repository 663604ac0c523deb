"""A bundled domain's whole run, on a tenth of its documents with their questions, and on all of them.

python benchmarks/growth.py DOMAIN FOLDER [--only tenth|all] [--set KEY=VALUE ...]
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from selfrag import Run, load_domain

# Appended to a copy of the plugin.
THINNED = """

def {loader}(*arguments, _whole={loader}):
    documents, questions = map(list, _whole(*arguments))
    kept = {{document.id for document in documents[::10]}}
    return documents[::10], [question for question in questions if question.doc in kept]
"""


def a_tenth_of(name: str, folder: Path) -> Path:
    domain = load_domain(name)
    shutil.copytree(domain.folder.parents[1] / "corpora", folder / "corpora")
    copy = shutil.copytree(domain.folder, folder / "domains" / name)
    with (copy / "plugin.py").open("a", encoding="utf-8") as file:
        file.write(THINNED.format(loader=domain.spec.data[domain.default_data].loader))
    return copy


def report(domain: str | Path, out: Path, changes: list[str]) -> None:
    # Or a set with few questions would get synthetic ones.
    changes = [f"--set={change}" for change in (*changes, "questions.synthetic=never")]
    command, start = [sys.executable, "-m", "selfrag", "run", domain, "--out", out, *changes], time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(1)
    corpus, megabytes = Run(out).metrics["corpus"], usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    sizes = (
        f"{corpus['documents']} documents, {corpus['passages']} passages, {sum(corpus['questions'].values())} questions"
    )
    print(f"{sizes}: {time.monotonic() - start:.0f} s, {megabytes} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain")
    parser.add_argument("folder", type=Path, help="a new folder for the runs")
    parser.add_argument("--only", choices=["tenth", "all"])
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    if options.only != "all":
        report(a_tenth_of(options.domain, options.folder), options.folder / "tenth", options.set)
    if options.only != "tenth":
        report(options.domain, options.folder / "all", options.set)
