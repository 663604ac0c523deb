"""A path is a hypothesis in the beam: the segments chosen so far, and their score."""

import math
from dataclasses import dataclass

from selfrag.decoding.quoting import Review
from selfrag.decoding.scores import s_rel, s_sup, s_use
from selfrag.decoding.signals import SIGNALS
from selfrag.records import Answer, Conflict, Segment
from selfrag.segments import Candidate, Step
from selfrag.settings.schema import DecodingSettings
from selfrag.text.grounding import Mention

_SEGMENT_CRITIQUES = [(s.setting, s.value) for s in SIGNALS if s.critique and not s.per_answer]
_OTHER_SEGMENT_SIGNALS = [(s.setting, s.value) for s in SIGNALS if not s.critique and not s.per_answer]
_ANSWER_SIGNALS = [(s.setting, s.value) for s in SIGNALS if s.per_answer]


@dataclass(frozen=True, slots=True)
class Node:
    """A candidate with its scores. One that continues with the last passage inherits its relevance and rank."""

    candidate: Candidate
    relevance: float | None
    support: float | None
    rank: float
    conflict: Conflict | None = None
    ungrounded: tuple[Mention, ...] = ()  # what its passage lacks; with any, its IsSup is [No support]
    alignment: float | None = None  # under ``decoding.grounded``, for a segment on a passage
    review: Review | None = None  # under ``decoding.quote_below``, likewise

    @property
    def soundness(self) -> float:
        """The probability that it contradicts no verified fact."""
        return 1 - self.conflict.chance if self.conflict else 1.0

    @property
    def shown_support(self) -> float | None:
        """A quote is supported whatever it says. So the choice goes by the reply's IsSup, and a reader sees this."""
        return self.review.support if self.review and self.review.reason else self.support

    @property
    def evidence(self) -> float | None:
        return self.review.signal if self.review else None

    @property
    def utility(self) -> float:
        return s_use(self.candidate.utility)

    def score(self, w: DecodingSettings) -> float:
        """The paper's f = p(y | x, d) + Σ w_G · s_G, plus the other signals, less δ · P(it contradicts a fact)."""
        critique = 0.0
        for setting, value in _SEGMENT_CRITIQUES:
            critique += getattr(w, setting) * (value(self) or 0.0)
        score = math.exp(self.candidate.log_prob) + critique
        for setting, value in _OTHER_SEGMENT_SIGNALS:
            score += getattr(w, setting) * (value(self) or 0.0)
        return score - w.delta * self.conflict.chance if self.conflict else score

    @property
    def confidence(self) -> float:
        if self.relevance is None or self.support is None:
            return math.exp(self.candidate.log_prob)
        return self.relevance * self.support


@dataclass(frozen=True, slots=True)
class Path:
    nodes: tuple[Node, ...] = ()
    steps: tuple[Step, ...] = ()  # those of the nodes

    @property
    def text(self) -> str:
        return " ".join([step.text for step in self.steps])

    @property
    def utility(self) -> float:
        return self.nodes[-1].utility

    def extended(
        self,
        candidate: Candidate,
        rank: float,
        conflict: Conflict | None = None,
        ungrounded: tuple[Mention, ...] = (),
        alignment: float | None = None,
        review: Review | None = None,
    ) -> "Path":
        relevance = s_rel(candidate.relevance) if candidate.relevance else None
        if relevance is None and candidate.step.passage:
            relevance, rank = self.nodes[-1].relevance, self.nodes[-1].rank
        support = s_sup(candidate.support) if candidate.support else None
        node = Node(candidate, relevance, 0.0 if ungrounded else support, rank, conflict, ungrounded, alignment, review)
        return Path((*self.nodes, node), (*self.steps, candidate.step))

    def running_score(self, w: DecodingSettings) -> float:
        """The mean over segments, so that neither deep nor shallow paths win by their length."""
        return sum([node.score(w) for node in self.nodes]) / len(self.nodes)

    def score(self, w: DecodingSettings) -> float:
        """The score of a finished answer, in which IsUse counts once. For one segment this is the paper's score."""
        score = self.running_score(w)
        for setting, value in _ANSWER_SIGNALS:
            score += getattr(w, setting) * (value(self.nodes[-1]) or 0.0)
        return score

    @property
    def critiques(self) -> tuple[float, float, float]:
        """IsRel, IsSup and IsUse, each from 0 to 1. A segment with no passage has none of the first two."""
        relevance = sum([node.relevance or 0.0 for node in self.nodes]) / len(self.nodes)
        support = sum([(node.support or 0.0) * node.soundness for node in self.nodes]) / len(self.nodes)
        return relevance, support, max(self.utility + 1, 0.0) / 2

    @property
    def soundness(self) -> float:
        return min([node.soundness for node in self.nodes])

    @property
    def fluency(self) -> float:
        """The mean token probability, averaged over segments."""
        return sum([math.exp(node.candidate.log_prob) for node in self.nodes]) / len(self.nodes)

    @property
    def confidence(self) -> float:
        """The uncalibrated confidence: the mean over segments."""
        return sum([node.confidence for node in self.nodes]) / len(self.nodes)

    def answer(self, confidence: float, alternatives: tuple[Answer, ...] = ()) -> Answer:
        segments = tuple(
            Segment(step.text, step.passage is not None, node.relevance, node.shown_support, step.passage)
            for node, step in zip(self.nodes, self.steps, strict=True)
        )
        return Answer(self.text, False, confidence, self.utility, segments, (), alternatives)
