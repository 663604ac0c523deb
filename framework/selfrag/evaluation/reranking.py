"""What the IsRel critic adds as a reranker. Every system shares it, so no difference between systems shows that."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from selfrag.decoding.protocols import Retriever
from selfrag.evaluation.intervals import interval, resample
from selfrag.evaluation.recall import DEPTHS
from selfrag.records import Query, Question


def reranking_gain(
    adapted: Retriever, before: Retriever, questions: Sequence[Question], resamples: int, seed: int
) -> list[dict[str, Any]]:
    """A row for each k: the recall of a gold passage with and without the critic, and their paired difference."""
    if not (labelled := [question for question in questions if question.answers and question.gold]):
        return []
    queries, draws = [Query(q.text, q.filter) for q in labelled], resample(labelled, resamples, seed)

    def found(retriever: Retriever) -> np.ndarray:
        pairs = zip(labelled, retriever.retrieve(queries, max(DEPTHS)), strict=True)
        return np.array(
            [[any(hit.passage.id in q.gold for hit in hits[:k]) for k in DEPTHS] for q, hits in pairs], float
        )

    ours, theirs = found(adapted), found(before)
    columns = {"critic": ours, "before": theirs, "gain": ours - theirs}
    return [
        {"k": k, **{name: asdict(interval(values[:, place], draws)) for name, values in columns.items()}}
        for place, k in enumerate(DEPTHS)
    ]
