"""The cost of a system's errors, where a refusal costs 1, and the abstention threshold at which it is least."""

from collections.abc import Sequence
from itertools import pairwise

from selfrag.evaluation.grader import Grade


def error_cost(grades: Sequence[Grade], wrong_cost: float) -> float:
    return wrong_cost * grades.count("wrong") + grades.count("refused")


def cheapest_threshold(confidences: Sequence[float], grades: Sequence[Grade], wrong_cost: float) -> tuple[float, float]:
    """The threshold, and the cost at it. Of equal ones, the lowest wins. The most confident answer is always given."""
    rows, cost = sorted(zip(confidences, grades, strict=True)), error_cost(grades, wrong_cost)
    best = (min(rows[0][0], 0.0), cost)
    for (confidence, grade), (following, _) in pairwise(rows):
        cost += 1 - error_cost([grade], wrong_cost)
        if following > confidence and cost < best[1]:
            best = ((confidence + following) / 2, cost)
    return best
