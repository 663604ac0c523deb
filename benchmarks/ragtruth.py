"""``grade`` against the human labels of RAGTruth's QA answers (Niu et al. 2024), which nothing is trained on.

    python benchmarks/ragtruth.py RUN FILE [--questions N]

FILE has a row for each question, with its ``source`` and its ``responses``. It takes the first N: the rule for
sentences that are mostly new was chosen on the questions after the 60th. An answer is taken as unsupported if any of
its sentences is graded [No support].
"""

import argparse
from pathlib import Path

import numpy as np

from selfrag import Run, tokens
from selfrag.evaluation.intervals import auc_interval, resample
from selfrag.files import read_rows
from selfrag.records import Question

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--questions", type=int)
    arguments = parser.parse_args()
    pairs = [(row, each) for row in list(read_rows(arguments.file))[: arguments.questions] for each in row["responses"]]
    grades = Run(arguments.run).grade(
        {"question": row["source"]["question"], "passage": row["source"]["passages"], "answer": each["response"]}
        for row, each in pairs
    )
    unsupported = np.array([bool(each["labels"]) for _, each in pairs])
    draws = resample([Question(str(n), "", doc=str(row["source_id"])) for n, (row, _) in enumerate(pairs)], 1000, 0)
    flagged = [any(s["label"] == tokens.NO_SUPPORT for s in grade["sentences"]) for grade in grades]
    doubt = [-min((s["support"] for s in grade["sentences"]), default=0.0) for grade in grades]
    print(f"{len(pairs)} answers, {unsupported.sum()} unsupported, {sum(flagged)} flagged")
    # The AUC of a yes-or-no prediction is its balanced accuracy.
    for name, scores in (("balanced accuracy", flagged), ("AUC of the least supported sentence", doubt)):
        result = auc_interval(np.array(scores, dtype=float), unsupported, draws)
        print(f"{name}: {result.score:.1f} ({result.low:.1f} to {result.high:.1f})")
