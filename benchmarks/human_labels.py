"""IsSup against human labels. The critic's score on SciFact is in the biomedical card.

python benchmarks/human_labels.py wice runs/biomedical wice/test.jsonl
python benchmarks/human_labels.py prompts SCIFACT_FOLDER TEACHER_MODEL COUNT  # biomedical prompt against generic
"""

import random
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from selfrag import Run, load_domain, tokens
from selfrag.domain.prompts import Prompts
from selfrag.evaluation.intervals import Interval
from selfrag.files import read_rows
from selfrag.labeling.human_labels import human_labels
from selfrag.labeling.prompted import PromptedTeacher
from selfrag.metrics import macro_f1
from selfrag.models.chat_cache import CachedChat
from selfrag.reporting.tables import spread
from selfrag.text.sentences import evidence_window

WICE = {"supported": tokens.FULLY, "partially_supported": tokens.PARTIALLY, "not_supported": tokens.NO_SUPPORT}


def report(name: str, predicted: Sequence[object], gold: Sequence[object]) -> None:
    pairs = np.array([list(map(str, predicted)), list(map(str, gold))])
    draws = np.random.default_rng(0).integers(len(gold), size=(1000, len(gold)))
    resampled = [100 * macro_f1(*pairs[:, draw].tolist()) for draw in draws]
    score = Interval.around(100 * macro_f1(*pairs.tolist()), resampled)
    print(f"{name}: macro-F1 {spread(vars(score))} on {len(gold)}")


def wice(run: str, file: str) -> None:
    """A claim's rows hold overlapping evidence, which is joined."""
    claims: dict[str, dict] = {}
    for row in read_rows(Path(file)):
        claims.setdefault(row["meta"]["id"], {**row, "evidence": {}})["evidence"] |= dict.fromkeys(row["evidence"])
    rows = [{"passage": "\n".join(claim["evidence"]), "answer": claim["claim"]} for claim in claims.values()]
    predicted = [grade["labels"]["support"] for grade in Run(Path(run)).grade(rows)]
    gold = [WICE[claim["label"]] for claim in claims.values()]
    report("three classes", predicted, gold)
    report("fully supported or not", *([label == tokens.FULLY for label in labels] for labels in (predicted, gold)))


def prompts(folder: str, model: str, count: str) -> None:
    """On SciFact's training claims, so that dev stays unseen. A reply with no label is wrong."""
    domain = load_domain("biomedical")
    rows = human_labels(domain.task(None, "laptop", {"teacher.label_folders.scifact": folder}))
    sample = random.Random(0).sample([row for row in rows if not row.held_out], int(count))
    cases = [replace(row.case, passage=evidence_window(row.case.passage, row.case.sentence)) for row in sample]
    with tempfile.TemporaryDirectory() as empty:
        for name, source in (("biomedical", domain.folder), ("generic", Path(empty))):
            predicted = PromptedTeacher(CachedChat(model, "", "auto"), Prompts(source), 0).label(cases)
            predicted = [tokens.NO_SUPPORT if label == tokens.PARTIALLY else label for label in predicted]
            report(f"{name}, {predicted.count(None)} with no label", predicted, [row.label for row in sample])


if __name__ == "__main__":
    {"wice": wice, "prompts": prompts}[sys.argv[1]](*sys.argv[2:])
