"""A strategy is a plan: a coroutine that yields the model calls of one question, which are then batched."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, TypeVar

from selfrag.coroutines import run_batched
from selfrag.decoding.beam import NEAREST, Decoded, Decoder
from selfrag.decoding.confidence import Calibration
from selfrag.decoding.non_answers import is_unfinished_sum
from selfrag.decoding.scores import s_rel, s_sup
from selfrag.decoding.tracing import demotions
from selfrag.records import Answer, Event, Hit, Passage, Query, Segment
from selfrag.segments import Generation, GenerationRequest, Probs, SelfSearchOutput, SelfSearchRequest
from selfrag.self_search.rules import Verify
from selfrag.settings.schema import DecodingSettings, SelfSearchSettings
from selfrag.text.grounding import unsupported_mentions
from selfrag.text.refusals import is_refusal
from selfrag.text.words import coverage, terms

T = TypeVar("T")
R = TypeVar("R")
Batch = Callable[[Sequence[T]], Sequence[R]]
Plan = Generator[tuple[Batch[Any, Any], Sequence[Any]], Sequence[Any], R]
Thresholds = Mapping[str, float]


@dataclass(frozen=True)
class Tools:
    """The models and searches that a strategy may call, each on a batch.

    ``search`` returns the best hits and those that a fact demoted. ``first_stage_search`` skips the reranker.
    """

    write: Batch[GenerationRequest, Generation]
    search: Batch[Query, tuple[list[Hit], list[Hit]]]
    first_stage_search: Batch[Query, list[Hit]]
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
    # IsRel, IsSup and IsUse of a question, a passage and an answer. Given where a chat server writes.
    critique: Batch[tuple[str, Passage, str], tuple[Probs, Probs, Probs]] | None = None

    def self_rag(self, queries: Sequence[Query]) -> list[Decoded]:
        return self.decoder.decode(queries, self.weights, self.calibration, traced=True)


@dataclass
class Episode:
    """The state of answering one question: its trace, and its costs so far."""

    tools: Tools
    query: Query
    events: list[Event] = field(default_factory=list)
    tokens: int = 0
    searches: int = 0
    hits: Sequence[Hit] = ()

    def call(self, function: Batch[T, R], item: T) -> Plan[R]:
        return (yield function, [item])[0]

    def write(
        self, passages: Sequence[Passage] = (), prefix: str = "", max_words: int = 0, forced: str | None = None
    ) -> Plan[Generation]:
        generation = yield from self.call(
            self.tools.write, GenerationRequest(self.query.text, tuple(passages), prefix, max_words, forced)
        )
        self.tokens += generation.tokens
        return generation

    def search(self, extra: str = "") -> Plan[list[Hit]]:
        """Search for the question, followed by any ``extra`` words."""
        query = self.query_with(extra)
        hits, demoted = yield from self.call(self.tools.search, query)
        self.searches, self.hits = self.searches + 1, self.hits or hits
        self.events += [Event("search", f"Found {len(hits)} passages.", query.text), *demotions(demoted)]
        return hits

    def query_with(self, extra: str) -> Query:
        return Query(f"{self.query.text} {extra}".strip(), self.query.filter)

    def log(self, action: str, note: str, **fields: Any) -> None:
        self.events.append(Event(action, note, **fields))

    def finish(
        self, segments: Sequence[Segment], probabilities: Sequence[float], discount: float = 1.0, **fields: Any
    ) -> Plan[Decoded]:
        """Build the answer, or abstain if the model refused or confidence is low.

        Confidence is ``discount`` times the mean word probability. A chat server gives none, so the critic grades what
        it wrote, and relevance times support stands in.
        """
        nonempty = tuple(segment for segment in segments if segment.text and not is_unfinished_sum(segment.text))
        # A closed set may hold a choice such as "not enough information".
        if not self.tools.decoder.closed and is_refusal(text := " ".join(segment.text for segment in nonempty)):
            self.log("refusal", f'The model declined to answer: "{text}"')
            nonempty = ()
        nonempty = tuple(map(self._checked, nonempty if probabilities else (yield from self._graded(nonempty))))
        grades = [(s.relevance or 0.0) * (s.support or 0.0) for s in nonempty]
        confidence = discount * fmean(probabilities or grades) if nonempty else 0.0
        answer = Answer(" ".join(s.text for s in nonempty), False, confidence, 0.0, nonempty, **fields)
        if not nonempty or confidence < self.tools.weights.abstain_below:
            self.log(
                "abstain",
                f"Abstained: {f'confidence is {confidence:.2f}' if nonempty else 'nothing was found to say'}.",
            )
            answer = Answer("", True, confidence, 0.0, nearest=tuple(hit.passage for hit in self.hits[:NEAREST]))
        return Decoded(replace(answer, trace=tuple(self.events)), self.tokens, self.searches, self.query.text)

    def _graded(self, segments: Sequence[Segment]) -> Plan[list[Segment]]:
        graded = []
        for segment in segments:
            if not (self.tools.critique and segment.passage):
                graded.append(segment)
                continue
            asked = self.query.text, segment.passage, segment.text
            relevance, support, _ = yield from self.call(self.tools.critique, asked)
            graded.append(replace(segment, relevance=s_rel(relevance), support=s_sup(support)))
        return graded

    def _checked(self, segment: Segment) -> Segment:
        """With no support, if its passage lacks one of its numbers, dates or names."""
        if self.tools.decoder.closed or not (self.tools.weights.grounded and segment.passage):
            return segment
        ungrounded = unsupported_mentions(segment.text, segment.passage.content, self.query.text)
        return replace(segment, support=0.0) if ungrounded else segment

    def delegated(self, decoded: Decoded) -> Decoded:
        """Return another decoder's answer, with this episode's trace and costs added."""
        answer = replace(decoded.answer, trace=(*self.events, *decoded.answer.trace))
        return replace(
            decoded, answer=answer, tokens=self.tokens + decoded.tokens, searches=self.searches + decoded.searches
        )


def cited(text: str, passages: Sequence[Passage]) -> Segment:
    """A segment that cites whichever of the passages covers most of its text."""
    best = max(passages, key=lambda p: (coverage(text, p.text), len(terms(text) & terms(p.text))), default=None)
    return Segment(text, best is not None, None, None, best)


def run_plans(plans: Sequence[Plan[R]], tools: Tools) -> list[R]:
    """Plans that wait for a model wait until all do, so that its batch is full."""
    return run_batched(plans, deferred=[tools.write, tools.recall, tools.self_rag])
