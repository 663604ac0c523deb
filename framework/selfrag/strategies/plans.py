"""What a strategy works with. A plan yields the calls that it needs, so that it reads as if it ran alone."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, TypeVar

from selfrag.coroutines import run_batched
from selfrag.decoding.beam import NEAREST, Decoded, Decoder
from selfrag.decoding.confidence import Calibration
from selfrag.decoding.tracing import demotions
from selfrag.records import Answer, Event, Hit, Passage, Query, Segment
from selfrag.segments import Generation, GenerationRequest, Probs, SelfSearchOutput, SelfSearchRequest
from selfrag.self_search.rules import Verify
from selfrag.settings.schema import DecodingSettings, SelfSearchSettings
from selfrag.text.words import coverage, stems

T = TypeVar("T")
R = TypeVar("R")
Batch = Callable[[Sequence[T]], Sequence[R]]
Plan = Generator[tuple[Batch[Any, Any], Sequence[Any]], Sequence[Any], R]
Thresholds = Mapping[str, float]


@dataclass(frozen=True)
class Tools:
    """``search`` gives the best hits and those that a fact demoted. ``glance`` skips the reranker, and so is quick."""

    write: Batch[GenerationRequest, Generation]
    search: Batch[Query, tuple[list[Hit], list[Hit]]]
    glance: Batch[Query, list[Hit]]
    fallback: Batch[Query, list[Hit]]
    grade: Batch[tuple[str, str], float]  # the chance that a text is relevant to a question
    route: Batch[str, Probs]
    recall: Batch[SelfSearchRequest, SelfSearchOutput]
    decoder: Decoder
    weights: DecodingSettings
    calibration: Calibration | None = None
    verify: Verify | None = None
    self_search: SelfSearchSettings = field(default_factory=SelfSearchSettings)
    signal: str = "rules"

    def self_rag(self, queries: Sequence[Query]) -> list[Decoded]:
        return self.decoder.decode(queries, self.weights, self.calibration, traced=True)


@dataclass
class Attempt:
    """One question under way, with its trace and its costs."""

    tools: Tools
    query: Query
    events: list[Event] = field(default_factory=list)
    tokens: int = 0
    searches: int = 0
    hits: Sequence[Hit] = ()

    def call(self, function: Batch[T, R], item: T) -> Plan[R]:
        return (yield function, [item])[0]

    def write(
        self, passages: Sequence[Passage] = (), lead: str = "", most: int = 0, forced: str | None = None
    ) -> Plan[Generation]:
        written = yield from self.call(
            self.tools.write, GenerationRequest(self.query.text, tuple(passages), lead, most, forced)
        )
        self.tokens += written.tokens
        return written

    def search(self, more: str = "") -> Plan[list[Hit]]:
        """For the question, and any ``more`` words."""
        query = self.query_with(more)
        hits, demoted = yield from self.call(self.tools.search, query)
        self.searches, self.hits = self.searches + 1, self.hits or hits
        self.events += [Event("search", f"Found {len(hits)} passages.", query.text), *demotions(demoted)]
        return hits

    def query_with(self, more: str) -> Query:
        return Query(f"{self.query.text} {more}".strip(), self.query.filter)

    def tell(self, action: str, note: str, **more: Any) -> None:
        self.events.append(Event(action, note, **more))

    def conclude(
        self, segments: Sequence[Segment], probabilities: Sequence[float], trust: float = 1.0, **more: Any
    ) -> Decoded:
        """Confidence is ``trust`` times the mean word probability, or where that is unknown the quoted share."""
        said = tuple(segment for segment in segments if segment.text)
        quoted = [coverage(s.text, s.passage.text) if s.passage else 0.0 for s in said]
        confidence = trust * fmean(probabilities or quoted) if said else 0.0
        answer = Answer(" ".join(s.text for s in said), False, confidence, 0.0, said, **more)
        if not said or confidence < self.tools.weights.abstain_below:
            self.tell(
                "abstain", f"Abstained: {f'confidence is {confidence:.2f}' if said else 'nothing was found to say'}."
            )
            answer = Answer("", True, confidence, 0.0, nearest=tuple(hit.passage for hit in self.hits[:NEAREST]))
        return Decoded(replace(answer, trace=tuple(self.events)), self.tokens, self.searches, self.query.text)

    def hand_over(self, decoded: Decoded) -> Decoded:
        """Another decoder's answer, after this one's trace and with its costs."""
        answer = replace(decoded.answer, trace=(*self.events, *decoded.answer.trace))
        return replace(
            decoded, answer=answer, tokens=self.tokens + decoded.tokens, searches=self.searches + decoded.searches
        )


def cited(text: str, passages: Sequence[Passage]) -> Segment:
    """Of the passages that were read, the text cites the one that holds most of it."""
    best = max(passages, key=lambda p: (coverage(text, p.text), len(stems(text) & stems(p.text))), default=None)
    return Segment(text, best is not None, None, None, best)


def run_plans(plans: Sequence[Plan[R]], tools: Tools) -> list[R]:
    """Plans that wait for a model wait until all do, so that its batch is full."""
    return run_batched(plans, deferred=[tools.write, tools.recall, tools.self_rag])
