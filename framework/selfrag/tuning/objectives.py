"""What one setting of the weights earns on dev."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from selfrag.decoding.beam import Decoder
from selfrag.domain.settings import DecodingSettings
from selfrag.evaluation.scoring import Prediction, Scorer
from selfrag.records import Query, Question

DIRECTIONS: dict[str, Literal["minimize", "maximize"]] = {
    "quality": "maximize",
    "support": "maximize",
    "citation": "maximize",
    "cost": "minimize",
}


@dataclass(frozen=True)
class Outcome:
    """``scores`` has one entry per answerable question. No answer is withheld here; abstention is set afterwards.

    Objectives: ``quality`` is the metric, ``support`` the generator's own IsSup score (0 for an uncited segment),
    ``citation`` the share of answers that cite gold evidence, all from 0 to 100, and ``cost`` the passages read.
    """

    scores: list[float]
    objectives: dict[str, float]


@dataclass(frozen=True)
class Bench:
    decoder: Decoder
    questions: Sequence[Question]
    scorer: Scorer
    _scores: dict[tuple[str, str], float] = field(default_factory=dict)

    def measure(self, weights: DecodingSettings) -> Outcome:
        queries = [Query(question.text, question.filter) for question in self.questions]
        decoded = self.decoder.decode(queries, weights.model_copy(update={"abstain_below": 0.0}))
        answered = [(d.answer, q) for d, q in zip(decoded, self.questions, strict=True) if q.answers]
        scores = [self._score(answer.answer, question) for answer, question in answered]
        objectives = {
            "quality": 100 * fmean(scores),
            "support": 100 * fmean(fmean([s.support or 0.0 for s in a.segments] or [0.0]) for a, _ in answered),
            "citation": 100 * fmean(bool(set(Prediction.of(a).cited) & set(q.gold)) for a, q in answered),
            "cost": fmean(d.passages_read for d in decoded),
        }
        return Outcome(scores, objectives)

    def _score(self, text: str, question: Question) -> float:
        key = text, question.id
        if key not in self._scores:
            self._scores[key] = self.scorer.score(text, question)
        return self._scores[key]
