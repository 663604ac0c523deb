"""Selective prediction: the risk-coverage curve, and the expected calibration error."""

from collections.abc import Sequence

import numpy as np

from selfrag.evaluation.intervals import Interval

BINS = 10
COVERAGES = tuple(range(10, 101, 5))
SIMULATIONS = 200


def top_mean(confidences: np.ndarray, scores: np.ndarray, share: float, counts: np.ndarray) -> np.ndarray:
    """The mean score of the most confident ``share`` of the answers, for each bootstrap resample in ``counts``.

    Tied confidences are weighted equally, so the order of the questions cannot matter.
    """
    levels, level_of = np.unique(-confidences, return_inverse=True)
    sizes, totals = np.zeros((2, len(levels), len(counts)))
    np.add.at(sizes, level_of, counts.T)
    np.add.at(totals, level_of, (counts * scores).T)
    budget = share * sizes.sum(0)
    taken = np.clip(budget - (sizes.cumsum(0) - sizes), 0, sizes)
    return (taken * totals / np.maximum(sizes, 1)).sum(0) / budget


def risk_coverage(confidences: np.ndarray, scores: np.ndarray) -> list[list[float]]:
    """Pairs of the percentage answered, most confident first, and 100 less the mean score of those answers."""
    once = np.ones((1, len(scores)))
    return [[c, 100 - 100 * float(top_mean(confidences, scores, c / 100, once)[0])] for c in COVERAGES]


def confident_half(confidences: np.ndarray, scores: np.ndarray, draws: np.ndarray) -> Interval:
    """How far the most confident half scores above the whole."""
    counts = np.vstack([np.ones(len(scores)), draws])
    gains = 100 * (top_mean(confidences, scores, 0.5, counts) - counts @ scores / counts.sum(1))
    return Interval.around(gains[0], gains[1:])


def calibration_error(confidences: np.ndarray, correct: Sequence[bool] | np.ndarray) -> float:
    """Expected calibration error (ECE), over ten bins of equal size."""
    gaps = (confidences - np.asarray(correct, dtype=float))[np.argsort(confidences, kind="stable")]
    return float(sum(abs(part.sum()) for part in np.array_split(gaps, BINS)) / len(gaps))


def error_by_chance(confidences: np.ndarray, seed: int) -> float:
    """The calibration error that perfectly calibrated confidences would show on so few answers."""
    outcomes = np.random.default_rng(seed).random((SIMULATIONS, len(confidences))) < confidences
    return float(np.mean([calibration_error(confidences, row) for row in outcomes]))
