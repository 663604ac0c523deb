"""Segment-level beam search. All questions advance together, so that each model call is one batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby

from selfrag import tokens
from selfrag.decoding.confidence import Calibration, Features, features_of
from selfrag.decoding.facts import Facts, VerifiedRetriever, claim_of
from selfrag.decoding.non_answers import is_unfinished_sum, why_no_answer
from selfrag.decoding.paths import Path
from selfrag.decoding.protocols import FindEvidence, Generator, Respell, Retriever
from selfrag.decoding.quoting import Review, relative_scores, reviewed
from selfrag.decoding.scores import retrieve_token
from selfrag.decoding.selectors import hits_needed, passages_to_read, survivors, winners
from selfrag.decoding.tracing import Expansion, trace_of
from selfrag.records import Answer, Conflict, Event, Hit, Query, user_filter
from selfrag.segments import Candidate, Probs, Request, Step
from selfrag.settings.schema import DecodingSettings
from selfrag.text.alignment import alignment
from selfrag.text.grounding import Mention, lacking, unsupported_mentions
from selfrag.text.words import normalise, words

Verify = Callable[[str, str], Sequence[str]]
NEAREST = 3
ECHO_WORDS = 3


@dataclass(frozen=True)
class Decoded:
    """An answer with its costs.

    ``path`` is the best path, even if the answer abstains. ``hits`` are those of the first search. ``tokens`` counts
    the prompt and generated tokens of all candidates, the rejected ones too.
    """

    answer: Answer
    tokens: int
    searches: int
    question: str
    path: Path | None = None
    hits: Sequence[Hit] = ()

    @property
    def features(self) -> Features | None:
        return features_of(self.question, self.path, self.hits) if self.path else None


@dataclass(slots=True)
class _Beam:
    query: Query
    live: list[tuple[Path, Probs]]
    log: list[Expansion] | None  # None unless it is traced
    finished: list[Path] = field(default_factory=list)
    tokens: int = 0
    searches: int = 0
    hits: Sequence[Hit] = ()


@dataclass(slots=True)
class _Fork:
    """A live path, the Retrieve token that it chose, and its children once they are made."""

    beam: _Beam
    path: Path
    mode: str
    children: list[Path] = field(default_factory=list)

    @property
    def query(self) -> Query:
        question = self.beam.query
        return Query(f"{question.text} {self.path.steps[-1].text}", question.filter) if self.path.nodes else question


@dataclass(frozen=True)
class Decoder:
    """Self-RAG's decoder.

    ``closed`` says that answers come from a closed set. ``verify`` returns the rules that a cited sentence breaks.
    With ``find_evidence``, a quote from its passage can take the place of a reply.
    """

    generator: Generator
    retriever: Retriever
    closed: bool = False
    verify: Verify | None = None
    facts: Facts | None = None
    find_evidence: FindEvidence | None = None
    respell: Respell = list

    def decode(
        self,
        queries: Sequence[Query],
        w: DecodingSettings,
        calibration: Calibration | None = None,
        *,
        traced: bool = False,
        abstain: bool = True,
    ) -> list[Decoded]:
        """Answer each query. With ``abstain`` off, the search is the same, but low confidence never abstains."""
        typed, queries = queries, self.respell(queries)
        gates = zip(queries, self.generator.gates([query.text for query in queries]), strict=True)
        beams = [_Beam(query, [(Path(), gate)], [] if traced else None) for query, gate in gates]
        for depth_left in reversed(range(1 if self.closed else w.depth)):
            forks = [_fork(beam, path, gate, w) for beam in beams for path, gate in beam.live]
            if not forks:
                break
            self._expand(forks, w)
            # A question with no acceptable closed-book candidate is retried with retrieval.
            unanswered = [f for f in forks if f.mode == tokens.NO_RETRIEVAL and not (f.path.nodes or f.children)]
            if unanswered and w.threshold < 1:
                self._expand([replace(fork, mode=tokens.RETRIEVAL) for fork in unanswered], w)
            _advance(beams, forks, w, last=not depth_left)
        w = w if abstain else w.model_copy(update={"abstain_below": 0.0})
        decoded = [_decoded(beam, winners(beam.finished, w, closed=self.closed), w, calibration) for beam in beams]
        return list(map(_with_spelling, typed, queries, decoded)) if traced else decoded

    def _expand(self, forks: list[_Fork], w: DecodingSettings) -> None:
        results = iter(self._search([fork.query for fork in forks if fork.mode == tokens.RETRIEVAL], w))
        branches = []
        for fork in forks:
            steps, demoted, expanded = fork.path.steps, list[Hit](), list[tuple[Path, str]]()
            options = [(steps[-1].passage if fork.mode == tokens.CONTINUE else None, 0.0)]
            if fork.mode == tokens.RETRIEVAL:
                hits, demoted = next(results)
                fork.beam.hits = fork.beam.hits or hits
                options = [(hit.passage, hit.rank_score) for hit in passages_to_read(hits, w)]
                fork.beam.searches += 1
            if fork.beam.log is not None:
                query = fork.query.text if fork.mode == tokens.RETRIEVAL else ""
                fork.beam.log.append(Expansion(fork.path, fork.mode, query, expanded, demoted))
            branches += [(fork, Request(fork.beam.query.text, steps, fork.mode, p), r, expanded) for p, r in options]
        requests = [request for _, request, _, _ in branches]
        replies = list(map(_without_echo, requests, self.generator.segments(requests)))
        reviews = self._reviews([fork for fork, _, _, _ in branches], replies, w)
        candidates = [candidate for candidate, _ in reviews]
        conflicts = self._conflicts(requests, candidates, w)
        for (fork, _, rank, expanded), (candidate, review), conflict in zip(branches, reviews, conflicts, strict=True):
            fork.beam.tokens += candidate.tokens
            ungrounded, aligned = self._grounding(fork.beam.query.text, candidate.step, w)
            child = fork.path.extended(candidate, rank, conflict, ungrounded, aligned, review)
            violation = self._violation(fork.path, candidate, ungrounded, w)
            expanded.append((child, violation))
            if not violation:
                fork.children.append(child)

    def _reviews(
        self, forks: Sequence[_Fork], replies: Sequence[Candidate], w: DecodingSettings
    ) -> list[tuple[Candidate, Review | None]]:
        """Each reply, or the quote that takes its place. ``forks`` has the one that each reply belongs to."""
        results: list[tuple[Candidate, Review | None]] = [(reply, None) for reply in replies]
        if not (self.find_evidence and w.quote_below):
            return results
        asked = {i: (forks[i].beam.query.text, r.step.passage) for i, r in enumerate(replies) if r.step.passage}
        found = dict(zip(asked, self.find_evidence(list(asked.values())), strict=True))
        for _, group in groupby(asked, lambda i: id(forks[i])):
            rivals = list(group)
            for i, signal in zip(rivals, relative_scores([found[i] for i in rivals]), strict=True):
                if evidence := found[i]:
                    results[i] = reviewed(asked[i][0], replies[i], evidence, signal, w)
        return results

    def _search(self, queries: list[Query], w: DecodingSettings) -> list[tuple[list[Hit], list[Hit]]]:
        k = max(hits_needed(w), NEAREST)
        if self.facts and w.beta:
            return VerifiedRetriever(self.retriever, self.facts, w).retrieve_with_demoted(queries, k)
        return [(hits, []) for hits in self.retriever.retrieve(queries, k)]

    def _conflicts(
        self, requests: Sequence[Request], candidates: Sequence[Candidate], w: DecodingSettings
    ) -> Sequence[Conflict | None]:
        if not (self.facts and w.delta):
            return [None] * len(requests)
        checks = []
        for request, candidate in zip(requests, candidates, strict=True):
            question, evidence = request.instruction, request.passage.text if request.passage else ""
            # A word from a closed set asserts whatever its passage does.
            checks.append(
                (question, evidence if self.closed and evidence else claim_of(question, candidate.step.text, evidence))
            )
        return self.facts.conflicts(checks)

    def _grounding(self, question: str, step: Step, w: DecodingSettings) -> tuple[tuple[Mention, ...], float | None]:
        """What the segment states that its passage lacks, and its alignment with that passage."""
        if self.closed or not (w.grounded and (passage := step.passage)):
            return (), None
        mentions = unsupported_mentions(step.text, passage.content, question)
        return mentions, alignment(question, step.text, passage.heading, passage.text)

    def _violation(self, path: Path, candidate: Candidate, ungrounded: tuple[Mention, ...], w: DecodingSettings) -> str:
        """The hard constraint that the candidate breaks, if any."""
        step = candidate.step
        if candidate.rejected:
            return candidate.rejected
        if not step.text or is_unfinished_sum(step.text):
            return "it says nothing"
        if w.grounded and not self.closed and (reason := why_no_answer(step)):
            return reason
        if ungrounded and any(mention.kind != "name" for mention in ungrounded):
            return lacking(ungrounded)
        if path.nodes and _repeats(step.text, path.text):
            return "it repeats the answer so far"
        if not (path.nodes or step.passage) and w.threshold < 1 and math.exp(candidate.log_prob) < w.abstain_below:
            return "it is too unsure to stand without a search"
        if w.forbid:
            relevance = candidate.relevance and tokens.likeliest("relevance", candidate.relevance)
            utility = None if candidate.following else tokens.likeliest("utility", candidate.utility)
            for token in (relevance, tokens.NO_SUPPORT if ungrounded else step.support, utility):
                if token in w.forbid:
                    return f"its grade {token} is forbidden"
        if w.rules and self.verify and step.passage and not self.closed:
            return "; ".join(map(str, self.verify(step.text, step.passage.content)))
        return ""


@lru_cache(maxsize=65536)
def _repeats(text: str, so_far: str) -> bool:
    return f" {normalise(text)} " in f" {normalise(so_far)} "


def _without_echo(request: Request, candidate: Candidate) -> Candidate:
    """Empty a segment with no passage that only echoes the request's opening."""
    if request.mode != tokens.NO_RETRIEVAL:
        return candidate
    said = words(candidate.step.text)
    echoes = len(said) >= ECHO_WORDS and words(request.instruction)[: len(said)] == said
    return replace(candidate, step=replace(candidate.step, text="")) if echoes else candidate


def _decoded(beam: _Beam, paths: list[Path], w: DecodingSettings, calibration: Calibration | None) -> Decoded:
    def confidence_in(path: Path) -> float:
        features = features_of(beam.query.text, path, beam.hits) if calibration else None
        if calibration and features:
            return path.soundness * calibration(features, filtered=bool(user_filter(beam.query.filter)))
        return path.soundness * path.confidence

    path = paths[0] if paths else None
    confidence = confidence_in(path) if path else 0.0
    if path and confidence >= w.abstain_below:
        others = (other.answer(confidence_in(other)) for other in paths[1:])
        answer = path.answer(confidence, tuple(other for other in others if other.confidence >= w.abstain_below))
    else:
        nearest = tuple(hit.passage for hit in beam.hits[:NEAREST])
        answer = Answer("", True, confidence, path.utility if path else 0.0, nearest=nearest)
    if beam.log is not None:
        events = list(trace_of(beam.log, beam.finished, path, w))
        if answer.abstained:
            why = f"confidence {confidence:.3f} is under {w.abstain_below:.3f}" if path else "no candidate is left"
            events.append(Event("abstain", f"Abstained: {why}."))
        answer = replace(answer, trace=tuple(events))
    return Decoded(answer, beam.tokens, beam.searches, beam.query.text, path, beam.hits)


def _with_spelling(typed: Query, read: Query, decoded: Decoded) -> Decoded:
    if typed.text == read.text:
        return decoded
    trace = Event("spelling", f'Read the question as "{read.text}".'), *decoded.answer.trace
    return replace(decoded, answer=replace(decoded.answer, trace=trace))


def _fork(beam: _Beam, path: Path, gate: Probs, w: DecodingSettings) -> _Fork:
    has_passage = bool(path.nodes and path.steps[-1].passage)
    return _Fork(beam, path, retrieve_token(gate, w.threshold, has_passage=has_passage))


def _advance(beams: list[_Beam], forks: list[_Fork], w: DecodingSettings, *, last: bool) -> None:
    """Set finished paths aside, whatever their depth, and prune the others to the beam width."""
    for beam in beams:
        beam.live = []
    for fork in forks:
        if fork.path.nodes and not fork.children:
            fork.beam.finished.append(fork.path)
        for child in fork.children:
            gate = child.nodes[-1].candidate.following
            if gate is None or last:
                fork.beam.finished.append(child)
            else:
                fork.beam.live.append((child, gate))
    for beam in beams:
        if len(beam.live) > 1:
            gates = {id(path): gate for path, gate in beam.live}
            beam.live = [(path, gates[id(path)]) for path in survivors([path for path, _ in beam.live], w)]
