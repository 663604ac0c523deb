"""From what decoding saw to the chance that its answer is right."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from selfrag.decoding.paths import Path
from selfrag.records import Hit
from selfrag.text.words import stems

Signals = dict[str, float]

# On the retriever's own scale, which another reranker or index would change.
RETRIEVER_SIGNALS = ("search", "lead")
# Those that tell whether the documents hold an answer at all.
ANSWERABLE_SIGNALS = ("search", "overlap", "relevance")
_SURE = 1e-3


def signals_of(question: str, path: Path, hits: Sequence[Hit]) -> Signals | None:
    """More of each means a better answer. ``hits`` are those of the first search; None if nothing is cited."""
    cited = [node for node in path.nodes if node.candidate.step.passage]
    if not (cited and hits):
        return None
    passages = [step.passage for step in path.steps if step.passage]
    own = next((hit.score for hit in hits if hit.passage.id == passages[0].id), hits[-1].score)
    _, support, utility = path.critiques
    return {
        "search": hits[0].score,
        "lead": own - max([hit.score for hit in hits if hit.passage.id != passages[0].id], default=own),
        "overlap": _overlap(question, " ".join([passage.content for passage in passages])),
        "relevance": _logit(sum([node.relevance or 0.0 for node in cited]) / len(cited)),
        "support": _logit(support),
        "utility": _logit(utility),
        "fluency": path.fluency,
    }


@lru_cache(maxsize=16384)
def _overlap(question: str, evidence: str) -> float:
    asked = stems(question)
    return len(asked & stems(evidence)) / max(len(asked), 1)


@dataclass(frozen=True)
class Logistic:
    """``terms`` holds each signal's mean on dev and its slope. A missing signal counts as its mean."""

    bias: float
    terms: Mapping[str, Sequence[float]]

    def __call__(self, signals: Signals) -> float:
        total = self.bias
        for name, (mean, slope) in self.terms.items():
            total += slope * (signals.get(name, mean) - mean)
        return (1 + math.tanh(total / 2)) / 2


@dataclass(frozen=True)
class Calibration:
    """P(the documents hold an answer) times P(this answer is right, if they do).

    The best hit of a whole corpus scores higher than that of one document. So where dev has filters, ``unfiltered``
    stands in for ``answerable`` on a question with none.
    """

    answerable: Logistic
    correct: Logistic
    ignored: tuple[str, ...] = ()
    unfiltered: Logistic | None = None

    @classmethod
    def from_row(cls, row: Mapping[str, Any], ignored: tuple[str, ...] = ()) -> Self:
        unfiltered = Logistic(**row["unfiltered"]) if row.get("unfiltered") else None
        return cls(Logistic(**row["answerable"]), Logistic(**row["correct"]), ignored, unfiltered)

    def __call__(self, signals: Signals, *, filtered: bool = True) -> float:
        if self.ignored:
            signals = {name: value for name, value in signals.items() if name not in self.ignored}
        answerable = self.answerable if filtered else self.unfiltered or self.answerable
        return answerable(signals) * self.correct(signals)


def _logit(p: float) -> float:
    p = min(max(p, _SURE), 1 - _SURE)
    return math.log(p / (1 - p))
