"""Calibrated confidence: from features of a decoded path to the probability that its answer is right."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from selfrag.decoding.paths import Path
from selfrag.records import Hit
from selfrag.text.words import stems, terms

Features = dict[str, float]

# The features on the retriever's scale, which another reranker or index would change.
RETRIEVER_FEATURES = ("search", "first_stage", "lead", "evidence")
# The features that tell whether the documents hold an answer at all.
ANSWERABLE_FEATURES = ("search", "first_stage", "evidence", "overlap", "term_overlap", "relevance")
# Synthetic questions echo their passage, so a calibration that learnt these from them would refuse real ones.
ECHO_FEATURES = ("term_overlap",)
LEADING = 3
_EPSILON = 1e-3


def features_of(question: str, path: Path, hits: Sequence[Hit]) -> Features | None:
    """The calibration's inputs, each higher for a better answer. None if the path cites nothing.

    ``hits`` are those of the first search.
    """
    cited = [node for node in path.nodes if node.candidate.step.passage]
    if not (cited and hits):
        return None
    passages = [step.passage for step in path.steps if step.passage]
    cited_score = next((hit.score for hit in hits if hit.passage.id == passages[0].id), hits[-1].score)
    (_, support, utility), review = path.critiques, cited[0].review
    alignments = [node.alignment for node in cited if node.alignment is not None]
    # Calibrations made without ``decoding.grounded`` were fitted on the cruder analyser.
    overlap, analyser = ("term_overlap", terms) if alignments else ("overlap", stems)
    return {
        "search": hits[0].score,
        **({} if (first_stage := first_stage_score(hits)) is None else {"first_stage": first_stage}),
        "lead": cited_score - max([hit.score for hit in hits if hit.passage.id != passages[0].id], default=cited_score),
        overlap: _overlap(question, " ".join([passage.content for passage in passages]), analyser),
        "relevance": _logit(sum([node.relevance or 0.0 for node in cited]) / len(cited)),
        "support": _logit(support),
        "utility": _logit(utility),
        "fluency": path.fluency,
        **({"alignment": sum(alignments) / len(alignments)} if alignments else {}),
        **({"evidence": review.evidence.score, "agreement": review.agreement} if review else {}),
    }


def first_stage_score(hits: Sequence[Hit]) -> float | None:
    """The first stage's best score among the leading hits, where the critic reranked them."""
    return max((hit.first_stage_score for hit in hits[:LEADING] if hit.first_stage_score is not None), default=None)


@lru_cache(maxsize=16384)
def _overlap(question: str, evidence: str, analyser: Callable[[str], set[str]]) -> float:
    asked = analyser(question)
    return len(asked & analyser(evidence)) / max(len(asked), 1)


@dataclass(frozen=True)
class Logistic:
    """A logistic regression. ``terms`` holds each feature's mean on dev and its slope; a missing one is its mean."""

    bias: float
    terms: Mapping[str, Sequence[float]]

    def __call__(self, features: Features) -> float:
        total = self.bias
        for name, (mean, slope) in self.terms.items():
            total += slope * (features.get(name, mean) - mean)
        return (1 + math.tanh(total / 2)) / 2


@dataclass(frozen=True)
class Calibration:
    """P(the documents hold an answer) times P(this answer is right, if they do).

    The best hit of a whole corpus scores higher than that of one document. So where dev has filters, ``unfiltered``
    replaces ``answerable`` for a question with none. Features that are ``ignored`` count as their mean.
    """

    answerable: Logistic
    correct: Logistic
    ignored: tuple[str, ...] = ()
    unfiltered: Logistic | None = None

    @classmethod
    def from_row(cls, row: Mapping[str, Any], ignored: tuple[str, ...] = ()) -> Self:
        unfiltered = Logistic(**row["unfiltered"]) if row.get("unfiltered") else None
        return cls(Logistic(**row["answerable"]), Logistic(**row["correct"]), ignored, unfiltered)

    def __call__(self, features: Features, *, filtered: bool = True) -> float:
        if self.ignored:
            features = {name: value for name, value in features.items() if name not in self.ignored}
        answerable = self.answerable if filtered else self.unfiltered or self.answerable
        return answerable(features) * self.correct(features)


def _logit(p: float) -> float:
    p = min(max(p, _EPSILON), 1 - _EPSILON)
    return math.log(p / (1 - p))
