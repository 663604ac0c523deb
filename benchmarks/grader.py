"""The grader's agreement with labelled answers, with and without its judge.

python benchmarks/grader.py LABELS.jsonl

A row has question, gold (a text or a list; empty if unanswerable), answer, and label: right, wrong or refused.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.grader import GRADES, Grader
from selfrag.files import read_rows
from selfrag.metrics import token_f1, wilson
from selfrag.models.pair_models import Entailment
from selfrag.records import Question
from selfrag.reporting.tables import markdown
from selfrag.settings.schema import EvalSettings


def agreement(pairs: Sequence[tuple[str, str]]) -> str:
    agreed = sum(label == grade for label, grade in pairs)
    low, high = wilson(agreed, len(pairs))
    return f"{agreed} of {len(pairs)}, {100 * agreed / len(pairs):.1f}% ({100 * low:.1f} to {100 * high:.1f})"


def main(path: Path) -> None:
    rows = list(read_rows(path))
    golds = ([row["gold"]] if isinstance(row["gold"], str) else row["gold"] for row in rows)
    questions = [
        Question("", row["question"], tuple(filter(None, gold))) for row, gold in zip(rows, golds, strict=True)
    ]
    model, asked = Entailment(EvalSettings().judge, "auto"), []

    def judge(pairs: Sequence[tuple[str, str]]) -> list[float]:
        asked.extend(pairs)
        return model.probabilities(pairs)

    for name, used in (("without the judge", None), ("with the judge", judge)):
        grades = Grader(Scorer("f1", token_f1), used).grade([row["answer"] for row in rows], questions)
        pairs = [(row["label"], grade) for row, grade in zip(rows, grades, strict=True)]
        # A refusal, and any answer to an unanswerable question, takes no judgement.
        hard = [
            pair for pair, question in zip(pairs, questions, strict=True) if question.answers and pair[0] != "refused"
        ]
        print(f"\n{name}: {agreement(pairs)}; on answers to answerable questions: {agreement(hard)}\n")
        counts = Counter(pairs)
        table = [[f"labelled {label}", *(str(counts[label, grade]) for grade in GRADES)] for label in GRADES]
        print(markdown([["", *(f"graded {grade}" for grade in GRADES)], *table]))
    print(f"\nThe judge read {len(asked)} pairs.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
