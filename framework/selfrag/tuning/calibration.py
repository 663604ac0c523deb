"""Fitting the confidence calibration on dev, with out-of-domain questions as unanswerable examples."""

from collections.abc import Sequence

import numpy as np

from selfrag.decoding.confidence import ANSWERABLE_FEATURES, Calibration, Features, Logistic

STEPS = 1500
# Dev has a hundred questions or so: slopes are pulled toward zero, and may not be negative.
RIDGE = {"answerable": 0.5, "correct": 4.0}


def calibrate(dev: Sequence[tuple[Features, bool, bool]], out_of_domain: Sequence[Features]) -> Calibration | None:
    """``dev`` has, for each cited answer, its features, whether it was answerable, and whether it was correct."""
    if not dev:
        return None
    features, answerable, correct = map(list, zip(*dev, strict=True))
    rows = [*features, *out_of_domain]
    first = _fit(
        rows, ANSWERABLE_FEATURES, answerable + [False] * len(out_of_domain), np.ones(len(rows)), RIDGE["answerable"]
    )
    ceilings = np.array([first(row) for row in features])
    return Calibration(first, _fit(features, list(features[0]), correct, ceilings, RIDGE["correct"]))


def fit_answerability(answerable: Sequence[Features], out_of_domain: Sequence[Features]) -> Logistic | None:
    """Fit P(the documents hold an answer) on examples of both classes."""
    if not (answerable and out_of_domain):
        return None
    rows, labels = [*answerable, *out_of_domain], [True] * len(answerable) + [False] * len(out_of_domain)
    return _fit(rows, ANSWERABLE_FEATURES, labels, np.ones(len(rows)), RIDGE["answerable"])


def _fit(
    rows: Sequence[Features], names: Sequence[str], labels: Sequence[bool], ceilings: np.ndarray, ridge: float
) -> Logistic:
    """The logistic function which, times ``ceilings``, best predicts the labels."""
    names = [name for name in names if name in rows[0]]
    x = np.array([[row[name] for name in names] for row in rows])
    mean, std = x.mean(0), np.maximum(x.std(0), 0.05)
    x = (x - mean) / std
    # Platt's targets keep the fit finite where the labels are all alike.
    positives = sum(labels)
    y = np.where(labels, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))
    slopes, bias = np.zeros(len(names)), 0.0
    step = 1 / (float(np.linalg.norm(x, 2)) ** 2 / 4 + len(x) / 4 + ridge)
    for _ in range(STEPS):
        sigmoid = (1 + np.tanh((x @ slopes + bias) / 2)) / 2
        p = ceilings * sigmoid
        error = (p - y) * (1 - sigmoid) / np.maximum(1 - p, 1e-9)
        slopes = np.maximum(slopes - step * (x.T @ error + ridge * slopes), 0.0)
        bias -= step * float(error.sum())
    return Logistic(bias, {name: [float(mean[i]), float(slopes[i] / std[i])] for i, name in enumerate(names)})
