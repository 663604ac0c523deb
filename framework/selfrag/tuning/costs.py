"""What a study maximises under ``tune.wrong_cost``: a right answer costs 0, a refusal 1, and a wrong answer more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from selfrag.records import Question

# On real questions, a study tries thresholds this far to either side of the Bayes threshold.
THRESHOLD_MARGIN = 0.15
# With this many unanswerable dev questions, the calibration needs no out-of-domain ones.
ENOUGH_UNANSWERABLE = 10


@dataclass(frozen=True)
class Costs:
    """``grade`` calls each answer "right", "wrong" or "refused"."""

    wrong: float
    grade: Callable[[Sequence[str], Sequence[Question]], Sequence[str]]

    @property
    def threshold(self) -> float:
        """The Bayes rule: below this chance of being right, answering costs more on average than refusing."""
        return round(1 - 1 / self.wrong, 4)

    def quality(self, grade: str) -> float:
        """The cost, scaled to run from 100 down to 0. At a cost of 1, a refusal and a wrong answer both earn 0."""
        return {"right": 100.0, "wrong": 0.0, "refused": 100 * (1 - 1 / self.wrong)}[grade]

    def threshold_range(self, *, synthetic: bool) -> tuple[float, float]:
        """Synthetic questions are easier than real ones, so a threshold fitted to them would not carry over."""
        margin = 0.0 if synthetic else THRESHOLD_MARGIN
        return round(max(self.threshold - margin, 0.0), 4), round(min(self.threshold + margin, 1.0), 4)
