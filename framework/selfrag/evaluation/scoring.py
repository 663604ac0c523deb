"""Scoring one system's answers, and choosing when it should abstain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from selfrag.domain.plugin import Task
from selfrag.metrics import METRICS, Metric, exact_match
from selfrag.records import Answer, Passage, Question

# An answer counts as correct from this score up.
CORRECT = 0.5
_BY_STYLE = {"short": "f1", "long": "rouge_l", "closed": "accuracy"}


@dataclass(frozen=True)
class Prediction:
    """What a system would say if it had to answer, with a confidence on any scale of its own.

    ``claims`` are its pieces, each with the passages that it rests on.
    """

    text: str
    confidence: float
    claims: tuple[tuple[str, tuple[Passage, ...]], ...] = ()
    searched: bool = False

    @classmethod
    def of(cls, answer: Answer, *, searched: bool = True) -> Self:
        claims = tuple((s.text, (s.passage,) if s.passage else ()) for s in answer.segments)
        return cls(answer.answer, answer.confidence, claims, searched)

    @property
    def cited(self) -> tuple[str, ...]:
        return tuple(passage.id for _, passages in self.claims for passage in passages)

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
