"""Fitting the confidence calibration on dev, with out-of-domain questions as unanswerable examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selfrag.decoding.confidence import ANSWERABLE_FEATURES, Calibration, Features, Logistic

STEPS = 1500


@dataclass(frozen=True)
class Prior:
    """Dev is small, so each standardised slope is pulled toward ``slope``, and may not be negative."""

    slope: float
    strength: float


# For the two factors. Every feature is higher for a better answer, and a few dozen synthetic questions cannot tell
# which matter, so on those the slopes start equal and positive. The second factor's are small: its many features
# move together, and all are lower on real questions, so steeper ones would refuse answers that are right.
FLAT = Prior(0.0, 0.5), Prior(0.0, 4.0)
POSITIVE = Prior(0.5, 2.0), Prior(0.15, 20.0)


def calibrate(
    dev: Sequence[tuple[Features, bool, bool]], out_of_domain: Sequence[Features], priors: tuple[Prior, Prior] = FLAT
) -> Calibration | None:
    """``dev`` has, for each cited answer, its features, whether it was answerable, and whether it was correct."""
    if not dev:
        return None
    features, answerable, correct = map(list, zip(*dev, strict=True))
    rows = [*features, *out_of_domain]
    first = _fit(rows, ANSWERABLE_FEATURES, answerable + [False] * len(out_of_domain), np.ones(len(rows)), priors[0])
    ceilings = np.array([first(row) for row in features])
    return Calibration(first, _fit(features, list(features[0]), correct, ceilings, priors[1]))


def fit_answerability(answerable: Sequence[Features], out_of_domain: Sequence[Features]) -> Logistic | None:
    """Fit P(the documents hold an answer) on examples of both classes."""
    if not (answerable and out_of_domain):
        return None
    rows, labels = [*answerable, *out_of_domain], [True] * len(answerable) + [False] * len(out_of_domain)
    return _fit(rows, ANSWERABLE_FEATURES, labels, np.ones(len(rows)), FLAT[0])


def _fit(
    rows: Sequence[Features], names: Sequence[str], labels: Sequence[bool], ceilings: np.ndarray, prior: Prior
) -> Logistic:
    """The logistic function which, times ``ceilings``, best predicts the labels."""
    names = [name for name in names if all(name in row for row in rows)]
    x = np.array([[row[name] for name in names] for row in rows])
    mean, std = x.mean(0), np.maximum(x.std(0), 0.05)
    x = (x - mean) / std
    # Platt's targets keep the fit finite where the labels are all alike.
    positives = sum(labels)
    y = np.where(labels, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))
    slopes, bias = np.zeros(len(names)), 0.0
    step = 1 / (float(np.linalg.norm(x, 2)) ** 2 / 4 + len(x) / 4 + prior.strength)
    for _ in range(STEPS):
        sigmoid = (1 + np.tanh((x @ slopes + bias) / 2)) / 2
        p = ceilings * sigmoid
        error = (p - y) * (1 - sigmoid) / np.maximum(1 - p, 1e-9)
        slopes = np.maximum(slopes - step * (x.T @ error + prior.strength * (slopes - prior.slope)), 0.0)
        bias -= step * float(error.sum())
    return Logistic(bias, {name: [float(mean[i]), float(slopes[i] / std[i])] for i, name in enumerate(names)})
