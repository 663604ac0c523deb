"""A path is an answer in the making: the segments chosen so far, and their score."""

import math
from dataclasses import dataclass
from statistics import fmean

from selfrag.decoding.scores import s_rel, s_sup, s_use
from selfrag.domain.settings import DecodingSettings
from selfrag.records import Answer, Segment
from selfrag.segments import Candidate, Step


@dataclass(frozen=True, slots=True)
class Node:
    """A candidate with its scores. One that keeps the last passage also keeps its relevance and rank."""

    candidate: Candidate
    relevance: float | None
    support: float | None
    rank: float

    def score(self, w: DecodingSettings) -> float:
        critique = w.w_rel * (self.relevance or 0.0) + w.w_sup * (self.support or 0.0)
        return math.exp(self.candidate.log_prob) + critique + w.w_rank * self.rank

    @property
    def confidence(self) -> float:
        if self.relevance is None or self.support is None:
            return math.exp(self.candidate.log_prob)
        return self.relevance * self.support


@dataclass(frozen=True, slots=True)
class Path:
    nodes: tuple[Node, ...] = ()

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(node.candidate.step for node in self.nodes)

    @property
    def text(self) -> str:
        return " ".join(step.text for step in self.steps)

    @property
    def utility(self) -> float:
        return s_use(self.nodes[-1].candidate.utility)

    def extended(self, candidate: Candidate, rank: float) -> "Path":
        relevance = s_rel(candidate.relevance) if candidate.relevance else None
        if relevance is None and candidate.step.passage:
            relevance, rank = self.nodes[-1].relevance, self.nodes[-1].rank
        support = s_sup(candidate.support) if candidate.support else None
        return Path((*self.nodes, Node(candidate, relevance, support, rank)))

    def running_score(self, w: DecodingSettings) -> float:
        """The mean over segments, so that neither deep nor shallow paths win by their length."""
        return fmean([node.score(w) for node in self.nodes])

    def score(self, w: DecodingSettings) -> float:
        """IsUse judges the whole answer, and so counts once. For one segment this is the paper's score."""
        return self.running_score(w) + w.w_use * self.utility

    @property
    def confidence(self) -> float:
        """Before calibration."""
        return fmean([node.confidence for node in self.nodes])

    def answer(self, confidence: float) -> Answer:
        segments = tuple(
            Segment(step.text, step.passage is not None, node.relevance, node.support, step.passage)
            for node, step in zip(self.nodes, self.steps, strict=True)
        )
        return Answer(self.text, False, confidence, self.utility, segments)
