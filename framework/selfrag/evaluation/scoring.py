"""Scoring one system's answers, and choosing when it should abstain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from selfrag.domain.plugin import Task
from selfrag.metrics import METRICS, Metric, exact_match
from selfrag.records import Answer, Question

_BY_STYLE = {"short": "f1", "long": "rouge_l", "closed": "accuracy"}


@dataclass(frozen=True)
class Prediction:
    """What a system would say if it had to answer, with a confidence on any scale of its own."""

    text: str
    confidence: float
    cited: tuple[str, ...] = ()

    @classmethod
    def of(cls, answer: Answer) -> Self:
        return cls(answer.answer, answer.confidence, tuple(s.passage.id for s in answer.segments if s.passage))

    def given(self, threshold: float | None) -> str:
        return "" if threshold is not None and self.confidence < threshold else self.text


@dataclass(frozen=True)
class Scorer:
    name: str
    metric: Metric
    normalise: Callable[[str], str] = str

    @classmethod
    def of(cls, task: Task) -> Self:
        own, name = task.hooks.get("metric"), _BY_STYLE[task.settings.answer.style]
        return cls("plugin" if own else name, own or METRICS[name], task.hooks.get("normalise_answer") or str)

    def score(self, text: str, question: Question) -> float:
        """The best score over the gold answers. An empty text abstains, which is right only where there are none."""
        return self._best(self.metric, text, question)

    def exact(self, text: str, question: Question) -> float:
        return self._best(exact_match, text, question)

    def _best(self, metric: Metric, text: str, question: Question) -> float:
        if not text or not question.answers:
            return float(not text and not question.answers)
        return max(float(metric(self.normalise(text), self.normalise(gold))) for gold in question.answers)


def choose_threshold(
    predictions: Sequence[Prediction], questions: Sequence[Question], scorer: Scorer, min_coverage: float
) -> tuple[float, float]:
    """The confidence below which to abstain, and the total score that it earns, one rule for every system.

    It maximises the score over all questions while ``min_coverage`` of the answerable ones are still answered.
    Without that floor a weak system would do best by never answering.
    """
    rows = sorted(
        (p.confidence, scorer.score("", q) - scorer.score(p.text, q), bool(q.answers))
        for p, q in zip(predictions, questions, strict=True)
    )
    total = sum(scorer.score(p.text, q) for p, q in zip(predictions, questions, strict=True))
    spare = (1 - min_coverage) * sum(answerable for _, _, answerable in rows) + 1e-9
    best = (min(rows[0][0], 0.0), total)
    for (confidence, gain, answerable), (following, _, _) in pairwise(rows):
        total, spare = total + gain, spare - answerable
        if spare >= 0 and following > confidence and total > best[1]:
            best = ((confidence + following) / 2, total)
    return best
