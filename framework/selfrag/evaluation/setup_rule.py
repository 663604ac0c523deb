"""The one rule by which every baseline and strategy is set up on dev."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.evaluation.error_cost import cheapest_threshold, error_cost
from selfrag.evaluation.grader import Grade, Grader
from selfrag.evaluation.scoring import Prediction, choose_threshold
from selfrag.records import Question
from selfrag.settings.schema import Settings


@dataclass(frozen=True)
class SetupRule:
    """The least cost of errors, or with ``tune.wrong_cost`` at 0, the best answer metric. A higher merit is better."""

    grader: Grader
    settings: Settings

    @property
    def wrong_cost(self) -> float:
        return self.settings.tune.wrong_cost

    def sample(self, dev: Sequence[Question]) -> Sequence[Question]:
        """The questions on which a baseline's prompt and k are chosen."""
        return dev[: self.settings.eval.setup_questions or None]

    def score(self, predictions: Sequence[Prediction], questions: Sequence[Question]) -> float:
        """The answer metric on the answerable questions, from 0 to 100."""
        pairs = [(p, q) for p, q in zip(predictions, questions, strict=True) if q.answers]
        return 100 * sum(self.grader.scorer.score(p.text, q) for p, q in pairs) / max(len(pairs), 1)

    def merit(self, predictions: Sequence[Prediction], questions: Sequence[Question]) -> float:
        if not self.wrong_cost:
            return self.score(predictions, questions)
        return -error_cost(self._grades(predictions, questions), self.wrong_cost)

    def abstains(self, dev: Sequence[Question]) -> bool:
        """Whether a threshold can do better than none."""
        return bool(dev and self.wrong_cost) or not all(question.answers for question in dev)

    def threshold(self, predictions: Sequence[Prediction], questions: Sequence[Question]) -> tuple[float, float]:
        """The abstention threshold, and the merit at it."""
        if not self.wrong_cost:
            return choose_threshold(predictions, questions, self.grader.scorer, self.settings.tune.min_coverage)
        confidences = [prediction.confidence for prediction in predictions]
        threshold, cost = cheapest_threshold(confidences, self._grades(predictions, questions), self.wrong_cost)
        return threshold, -cost

    def _grades(self, predictions: Sequence[Prediction], questions: Sequence[Question]) -> list[Grade]:
        return self.grader.grade([prediction.text for prediction in predictions], questions)
