"""A system's predictions, and the choice of its abstention threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from selfrag.domain.scorer import Scorer
from selfrag.records import Answer, Passage, Question

# An answer counts as correct from this score up.
CORRECT = 0.5


@dataclass(frozen=True)
class Prediction:
    """A system's answer with abstention off, and a confidence on any scale.

    ``claims`` are its segments, each with the passages that it cites.
    """

    text: str
    confidence: float
    claims: tuple[tuple[str, tuple[Passage, ...]], ...] = ()
    searched: bool = False
    tokens: int = 0

    @classmethod
    def of(cls, answer: Answer, *, searched: bool = True) -> Self:
        claims = tuple((s.text, s.passages) for s in answer.segments)
        return cls(answer.answer, answer.confidence, claims, searched)

    @property
    def cited(self) -> tuple[str, ...]:
        return tuple(passage.id for _, passages in self.claims for passage in passages)

    def given(self, threshold: float | None) -> str:
        return "" if threshold is not None and self.confidence < threshold else self.text


def choose_threshold(
    predictions: Sequence[Prediction], questions: Sequence[Question], scorer: Scorer, min_coverage: float
) -> tuple[float, float]:
    """The abstention threshold, and the total score at it. The rule is the same for every system.

    It maximises the score over all questions while ``min_coverage`` of the answerable ones are still answered. Without
    that minimum, a weak system would do best by never answering.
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
