"""Cluster bootstrap intervals. Questions on one document are correlated, so whole documents are resampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selfrag.metrics import auc
from selfrag.records import Question

MIN_DOCUMENTS = 5


@dataclass(frozen=True)
class Interval:
    """A mean and its 95% percentile interval, from 0 to 100."""

    score: float
    low: float
    high: float

    @classmethod
    def around(cls, score: float, resampled: Sequence[float] | np.ndarray) -> "Interval":
        low, high = np.percentile(resampled, [2.5, 97.5])
        return cls(float(score), float(low), float(high))


def clusters(questions: Sequence[Question]) -> np.ndarray:
    """Each question's cluster, which is its document. With too few documents, each question is its own cluster."""
    keys = [question.doc or question.id for question in questions]
    if len(set(keys)) < MIN_DOCUMENTS:
        return np.arange(len(keys))
    return np.unique(keys, return_inverse=True)[1]


def resample(questions: Sequence[Question], count: int, seed: int) -> np.ndarray:
    """How often each question is drawn, in each of ``count`` resamples."""
    cluster_ids = clusters(questions)
    size = int(cluster_ids.max()) + 1
    return np.random.default_rng(seed).multinomial(size, np.full(size, 1 / size), count)[:, cluster_ids]


def interval(values: Sequence[float] | np.ndarray, draws: np.ndarray) -> Interval:
    """Pass differences between two systems' scores for a paired interval."""
    resampled = draws @ np.asarray(values, dtype=float) / draws.sum(1)
    return Interval.around(100 * float(np.mean(values)), 100 * resampled)


def ratio_interval(parts: np.ndarray, wholes: np.ndarray, draws: np.ndarray) -> Interval:
    """A share of items of which each question has any number. Resamples with no item are left out."""
    weights = np.vstack([np.ones(len(parts)), draws])
    weights = weights[weights @ wholes > 0]
    shares = 100 * (weights @ parts) / (weights @ wholes)
    return Interval.around(shares[0], shares)


def auc_interval(scores: np.ndarray, labels: np.ndarray, draws: np.ndarray) -> Interval:
    """The ROC AUC. Both labels must occur, and resamples that lack one are left out."""
    samples = [(scores, labels), *((scores.repeat(row), labels.repeat(row)) for row in draws)]
    aucs = [100 * auc(x.tolist(), y.tolist()) for x, y in samples if y.any() and not y.all()]
    return Interval.around(aucs[0], aucs)
