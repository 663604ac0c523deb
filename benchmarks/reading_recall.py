"""Lexical recall at 5 on the corpora of two runs of one data set, whose documents were read by different releases.

    python benchmarks/reading_recall.py OLD_RUNS NEW_RUNS NAME... [--folders FOLDERS]

Both are searched by the present code. Runs and questions are as in ``typos.py``. A question whose evidence is found in
only one of the corpora counts as missed in the other.
"""

import argparse
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from selfrag.evaluation.intervals import interval, resample
from selfrag.reporting.tables import markdown, spread
from typos import System, labelled

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs=2, type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--folders", type=Path, default=Path("folders"))
    arguments = parser.parse_args()
    rows = [["data", "questions", "before", "now", "difference"]]
    for name in arguments.names:
        asked, hits = {}, []
        for run in (folder / name for folder in arguments.runs):
            questions = labelled(run, arguments.folders, "test")
            asked |= {question.id: replace(question, doc=question.doc or question.id) for question in questions}
            with tempfile.TemporaryDirectory() as index:
                found = System(run, {}, Path(index)).recalled(questions, None, rerank=False)
            hits.append({question.id: hit for question, hit in zip(questions, found, strict=True)})
        old, new = (np.array([each.get(key, 0.0) for key in asked]) for each in hits)
        gain = spread(asdict(interval(new - old, resample(list(asked.values()), 2000, 0))), "+")
        rows.append([name, str(len(asked)), f"{100 * old.mean():.1f}", f"{100 * new.mean():.1f}", gain])
    print(markdown(rows))
