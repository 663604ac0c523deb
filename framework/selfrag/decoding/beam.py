"""Segment-level beam search. All questions advance together, so that each model call is one batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import compress, groupby

from selfrag import tokens
from selfrag.decoding.clarifying import clarification
from selfrag.decoding.composing import Composition, Source
from selfrag.decoding.confidence import Calibration, Features, features_of
from selfrag.decoding.facts import FACT_TITLE, LIKELY, Facts, VerifiedRetriever, claim_of
from selfrag.decoding.follow_ups import FollowUps, Standalone, small_talk_answer
from selfrag.decoding.non_answers import is_unfinished_sum, why_no_answer
from selfrag.decoding.parts import merged, split
from selfrag.decoding.paths import Path
from selfrag.decoding.protocols import FindEvidence, Generator, Rerank, Respell, Retriever
from selfrag.decoding.quote_choice import after, guided, limits_for, relative_scores
from selfrag.decoding.quoting import Review, reviewed
from selfrag.decoding.scores import retrieve_token
from selfrag.decoding.selectors import hits_needed, passages_to_read, ranked, survivors, winners, with_suggested
from selfrag.decoding.tracing import Expansion, trace_of
from selfrag.decoding.verbatim import as_quoted, verbatim
from selfrag.records import Answer, Conflict, Event, Hit, Passage, Query, user_filter
from selfrag.segments import Candidate, Probs, Request, Step
from selfrag.settings.schema import DecodingSettings
from selfrag.text.alignment import alignment
from selfrag.text.grounding import Mention, lacking, unsupported_mentions
from selfrag.text.quotes import SHORT, Limits, joined, repeats
from selfrag.text.words import normalise, words

Verify = Callable[[str, str], Sequence[str]]
NEAREST, NEIGHBOURS = 3, 30
ECHO_WORDS = 3
_SEARCH: Probs = (0.0, 1.0, 0.0)


@dataclass(frozen=True)
class Decoded:
    """An answer with its costs.

    ``path`` is the best path, even if the answer abstains. ``hits`` are those of the first search. ``tokens`` counts
    the prompt and generated tokens of all candidates, the rejected ones too. ``choices`` are the finished paths, if
    one search gave them all, and so no weight had a say in which there are.
    """

    answer: Answer
    tokens: int
    searches: int
    question: str
    path: Path | None = None
    hits: Sequence[Hit] = ()
    choices: Sequence[Path] | None = None

    @property
    def features(self) -> Features | None:
        return features_of(self.question, self.path, self.hits) if self.path else None


@dataclass(slots=True)
class _Beam:
    asked: Standalone
    live: list[tuple[Path, Probs]]
    log: list[Expansion] | None  # None unless it is traced
    finished: list[Path] = field(default_factory=list)
    tokens: int = 0
    searches: int = 0
    expansions: int = 0
    hits: Sequence[Hit] = ()

    @property
    def query(self) -> Query:
        return self.asked.query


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
    With ``find_evidence``, a quote from its passage can take the place of a reply. ``first_stage``, a search with no
    reranker, and ``rerank`` find what a follow-up is about.
    """

    generator: Generator
    retriever: Retriever
    closed: bool = False
    verify: Verify | None = None
    facts: Facts | None = None
    find_evidence: FindEvidence | None = None
    respell: Respell = list
    first_stage: Retriever | None = None
    rerank: Rerank | None = None
    quote_limits: Limits = SHORT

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
        replies = [small_talk_answer(query, w) for query in queries]
        typed = [query for query, reply in zip(queries, replies, strict=True) if not reply]
        read = self.respell(typed)
        questions = list(map(_with_spelling, typed, read, self.standalone(read, w)))
        in_parts = w.max_passages > 1 and not self.closed
        plans = [split(question, self._follow_ups(w)) if in_parts else [question] for question in questions]
        beams = iter(self._searched([part for plan in plans for part in plan], w, traced))
        answers = (
            self._answered(question, [next(beams) for _ in plan], w, calibration, abstain)
            for question, plan in zip(questions, plans, strict=True)
        )
        return [Decoded(r, 0, 0, q.text) if r else next(answers) for q, r in zip(queries, replies, strict=True)]

    def standalone(self, queries: Sequence[Query], w: DecodingSettings) -> list[Standalone]:
        """Each question as it would be asked with no conversation before it."""
        return list(map(self._follow_ups(w).standalone, queries))

    def _follow_ups(self, w: DecodingSettings) -> FollowUps:
        return FollowUps(self.first_stage or self.retriever, self.rerank, w.history_tokens)

    def _searched(self, questions: Sequence[Standalone], w: DecodingSettings, traced: bool) -> list[_Beam]:
        gates = zip(questions, self.generator.gates([each.query.text for each in questions]), strict=True)
        # The gate has never seen a conversation, and would answer "Why?" from memory.
        gated = [(each, _SEARCH if each.kept or each.said or each.settled else gate) for each, gate in gates]
        beams = [_Beam(question, [(Path(), gate)], [] if traced else None) for question, gate in gated]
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
        return beams

    def _answered(
        self,
        question: Standalone,
        beams: Sequence[_Beam],
        w: DecodingSettings,
        calibration: Calibration | None,
        abstain: bool,
    ) -> Decoded:
        """From the beams of a question's parts. With ``abstain`` off, the likeliest part is always answered."""
        bold = w.model_copy(update={"abstain_below": 0.0}) if w.abstain_below else w
        if len(beams) == 1:
            return self._decoded(beams[0], w if abstain else bold, calibration, alone=True)
        parts = [self._decoded(beam, bold, calibration, alone=False) for beam in beams]
        best = max(range(len(parts)), key=lambda i: (bool(parts[i].answer.clarification), parts[i].answer.confidence))
        given = [not part.answer.abstained and part.answer.confidence >= w.abstain_below for part in parts]
        given[best] |= not (abstain or parts[best].answer.abstained)
        if parts[best].answer.clarification or not any(given):
            decoded = self._decoded(beams[best], w, calibration, alone=False)
        else:
            weakest = min(compress(parts, given), key=lambda part: part.answer.confidence)
            answer = merged(question.query.text, [b.asked for b in beams], [part.answer for part in parts], given)
            decoded = replace(weakest, answer=answer)
        trace = (*question.events, *decoded.answer.trace) if beams[0].log is not None else ()
        costs = {"tokens": sum(beam.tokens for beam in beams), "searches": sum(beam.searches for beam in beams)}
        return replace(decoded, answer=replace(decoded.answer, trace=trace), **costs)  # type: ignore[arg-type]

    def _decoded(self, beam: _Beam, w: DecodingSettings, calibration: Calibration | None, *, alone: bool) -> Decoded:
        """A beam that is not ``alone`` answers one part of a question, and keeps to its best passage."""
        paths, question = winners(beam.finished, w, closed=self.closed), beam.query.text
        path, answer = paths[0] if paths else None, _answer(beam, paths, w, calibration)
        events, added = list[Event](), set[str]()
        if path and (lead := Source.of(path)):
            others = ranked([other for other in beam.finished if other is not path], w)
            rivals = list(filter(None, map(Source.of, others)))
            if w.clarify and not beam.asked.settled and (asking := clarification(question, lead, rivals, path.utility)):
                answer, path, events = asking, None, list(asking.trace)
            elif w.max_passages > 1 and not answer.abstained:
                neighbours, permits = partial(self._neighbours, beam.query), partial(self._permits, question, w)
                composition = Composition(question, lead, w, neighbours, permits, beam.asked.said)
                composition.compose(rivals if alone else ())
                segments, events = tuple(composition.segments), composition.events
                added = {segment.passage.id for segment in segments[1:] if segment.passage}
                answer = replace(answer, answer=joined([segment.text for segment in segments]), segments=segments)
        elif path and w.verbatim and not (answer.abstained or self.closed):
            whole = bool(w.w_use) and path.utility < 0
            segments, events = verbatim(answer.segments, partial(self._permits, question, w), whole=whole)
            answer = replace(answer, answer=joined([segment.text for segment in segments]), segments=segments)
        if answer.abstained and not answer.clarification:
            why = f"confidence {answer.confidence:.3f} is under {w.abstain_below:.3f}"
            events.append(Event("abstain", f"Abstained: {why if path else 'no candidate is left'}."))
        search = beam.log is not None and trace_of(beam.log, beam.finished, paths[0] if paths else None, w, added)
        answer = replace(answer, trace=(*beam.asked.events, *search, *events) if search else ())
        choices = beam.finished if alone and beam.expansions == beam.searches == 1 else None
        return Decoded(answer, beam.tokens, beam.searches, question, path, beam.hits, choices)

    def _neighbours(self, query: Query, passage: Passage) -> list[Passage]:
        (hits,) = (self.first_stage or self.retriever).retrieve([Query(passage.heading, query.filter)], NEIGHBOURS)
        return [hit.passage for hit in hits]

    def _permits(self, question: str, w: DecodingSettings, text: str, passage: Passage) -> bool:
        """Whether a text that joins an answer keeps to the plugin's rules and to the verified facts."""
        if w.rules and self.verify and self.verify(text, passage.content):
            return False
        conflict = self.facts.conflicts([(question, text)])[0] if self.facts and w.delta else None
        return not (conflict and conflict.chance >= LIKELY)

    def _expand(self, forks: list[_Fork], w: DecodingSettings) -> None:
        results = iter(self._search([fork.query for fork in forks if fork.mode == tokens.RETRIEVAL], w))
        branches = []
        for fork in forks:
            fork.beam.expansions += 1
            steps, demoted, expanded = fork.path.steps, list[Hit](), list[tuple[Path, str]]()
            options = [(steps[-1].passage if fork.mode == tokens.CONTINUE else None, 0.0)]
            if fork.mode == tokens.RETRIEVAL:
                hits, demoted = next(results)
                fork.beam.hits = fork.beam.hits or hits
                read = with_suggested(passages_to_read(hits, w), () if steps else _suggested(fork, hits, demoted), w.k)
                options = [(hit.passage, hit.rank_score) for hit in read]
                fork.beam.searches += 1
            if not steps and (kept := fork.beam.asked.kept) and any(passage == kept for passage, _ in options):
                # Its request is like any other, since no segment of this answer has read it yet.
                rank, continued = next(r for p, r in options if p == kept), list[tuple[Path, str]]()
                options = [option for option in options if option[0] != kept]
                branches.append((fork, Request(fork.beam.query.text, steps, fork.mode, kept), rank, continued))
                if fork.beam.log is not None:
                    fork.beam.log.append(Expansion(fork.path, tokens.CONTINUE, "", continued, ()))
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
            # The hard constraints are on what a reader will get.
            given = as_quoted(candidate) if w.verbatim and not (self.closed or review) else candidate
            ungrounded, aligned = self._grounding(fork.beam.query.text, given.step, w)
            child = fork.path.extended(candidate, rank, conflict, ungrounded, aligned, review)
            violation = self._violation(fork.path, given, ungrounded, w)
            if (said := fork.beam.asked.said) and repeats(candidate.step.text, said, ""):
                violation = violation or "it repeats the last answer"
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
        for i, (question, passage) in asked.items():
            if evidence := found[i]:
                limits = limits_for(question, self.quote_limits) if w.max_passages > 1 else self.quote_limits
                said, reply = forks[i].beam.asked.said, replies[i].step.text
                found[i] = (
                    after(said, evidence, passage) if said else guided(evidence, passage, question, reply, limits)
                )
        for _, group in groupby(asked, lambda i: id(forks[i])):
            rivals = list(group)
            for i, signal in zip(rivals, relative_scores([found[i] for i in rivals]), strict=True):
                if evidence := found[i]:
                    results[i] = reviewed(asked[i][0], replies[i], evidence, signal, w, forks[i].beam.asked.said)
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


def _answer(beam: _Beam, paths: list[Path], w: DecodingSettings, calibration: Calibration | None) -> Answer:
    """The best path's own answer, or an abstention."""

    def confidence_in(path: Path) -> float:
        features = features_of(beam.query.text, path, beam.hits) if calibration else None
        if calibration and features:
            return path.soundness * calibration(features, filtered=bool(user_filter(beam.query.filter)))
        return path.soundness * path.confidence

    path = paths[0] if paths else None
    confidence = confidence_in(path) if path else 0.0
    if path and confidence >= w.abstain_below:
        others = (other.answer(confidence_in(other)) for other in paths[1:])
        return path.answer(confidence, tuple(other for other in others if other.confidence >= w.abstain_below))
    nearest = tuple(hit.passage for hit in beam.hits[:NEAREST])
    return Answer("", True, confidence, path.utility if path else 0.0, nearest=nearest)


def _suggested(fork: _Fork, hits: Sequence[Hit], demoted: Sequence[Hit]) -> list[Passage]:
    """Where verified facts have a say in the search, its order stands."""
    if demoted or any(hit.passage.title == FACT_TITLE for hit in hits):
        return []
    return list(fork.beam.asked.to_read)


def _with_spelling(typed: Query, read: Query, question: Standalone) -> Standalone:
    if typed.text == read.text:
        return question
    return replace(question, events=(Event("spelling", f'Read the question as "{read.text}".'), *question.events))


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
