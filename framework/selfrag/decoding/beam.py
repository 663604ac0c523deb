"""Segment-level beam search. All questions advance together, so that each model call is one batch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from selfrag import tokens
from selfrag.decoding.arithmetic import worked_out
from selfrag.decoding.confidence import Calibration, Signals, signals_of
from selfrag.decoding.paths import Path
from selfrag.decoding.protocols import Generator, Retriever
from selfrag.decoding.scores import retrieve_token
from selfrag.domain.settings import DecodingSettings
from selfrag.metrics import normalise, words
from selfrag.records import Answer, Hit, Query
from selfrag.segments import Candidate, Probs, Request

Verify = Callable[[str, str], Sequence[str]]
NEAREST = 3
ECHO_WORDS = 3


@dataclass(frozen=True)
class Decoded:
    """``path`` is the best one, even if the answer withholds it. ``hits`` are those of the first search."""

    answer: Answer
    passages_read: int
    question: str
    path: Path | None
    hits: Sequence[Hit]

    @property
    def signals(self) -> Signals | None:
        return signals_of(self.question, self.path, self.hits) if self.path else None


@dataclass
class _Beam:
    query: Query
    live: list[tuple[Path, Probs]]
    finished: list[Path] = field(default_factory=list)
    passages_read: int = 0
    hits: Sequence[Hit] = ()


@dataclass(frozen=True)
class _Fork:
    """A live path, the Retrieve token that it chose, and its children once they are made."""

    beam: _Beam
    path: Path
    mode: str
    children: list[Path] = field(default_factory=list)

    @property
    def query(self) -> Query:
        words = [self.beam.query.text, *(step.text for step in self.path.steps[-1:])]
        return Query(" ".join(words), self.beam.query.filter)


@dataclass(frozen=True)
class Decoder:
    """``closed`` says that answers come from a closed set. ``verify`` gives the rules that a cited sentence breaks."""

    generator: Generator
    retriever: Retriever
    closed: bool = False
    verify: Verify | None = None

    def decode(
        self, queries: Sequence[Query], w: DecodingSettings, calibration: Calibration | None = None
    ) -> list[Decoded]:
        gates = self.generator.gates([query.text for query in queries])
        beams = [_Beam(query, [(Path(), gate)]) for query, gate in zip(queries, gates, strict=True)]
        for depth_left in reversed(range(1 if self.closed else w.depth)):
            forks = [_fork(beam, path, gate, w) for beam in beams for path, gate in beam.live]
            if not forks:
                break
            self._expand(forks, w)
            # A request that the model could not serve by itself gets a search after all.
            idle = [f for f in forks if f.mode == tokens.NO_RETRIEVAL and not (f.path.nodes or f.children)]
            if idle and w.threshold < 1:
                self._expand([replace(fork, mode=tokens.RETRIEVAL) for fork in idle], w)
            _advance(beams, forks, w, last=not depth_left)
        return [_decoded(beam, self._choose(beam.finished, w), w, calibration) for beam in beams]

    def _expand(self, forks: list[_Fork], w: DecodingSettings) -> None:
        queries = [fork.query for fork in forks if fork.mode == tokens.RETRIEVAL]
        found = iter(self.retriever.retrieve(queries, max(w.k, NEAREST)))
        branches = []
        for fork in forks:
            steps = fork.path.steps
            options = [(steps[-1].passage if fork.mode == tokens.CONTINUE else None, 0.0)]
            if fork.mode == tokens.RETRIEVAL:
                hits = next(found)
                fork.beam.hits = fork.beam.hits or hits
                options = [(hit.passage, hit.rank_score) for hit in hits[: w.k]]
            fork.beam.passages_read += sum(passage is not None for passage, _ in options)
            branches += [(fork, Request(fork.beam.query.text, steps, fork.mode, p), rank) for p, rank in options]
        candidates = self.generator.segments([request for _, request, _ in branches])
        for (fork, _, rank), candidate in zip(branches, candidates, strict=True):
            if fork.mode == tokens.NO_RETRIEVAL:
                text = _unaided(candidate.step.text, fork.beam.query.text)
                candidate = replace(candidate, step=replace(candidate.step, text=text))
            if self._allowed(fork.path, candidate, w):
                fork.children.append(fork.path.extended(candidate, rank))

    def _allowed(self, path: Path, candidate: Candidate, w: DecodingSettings) -> bool:
        """The hard constraints."""
        step = candidate.step
        relevance = candidate.relevance and tokens.likeliest("relevance", candidate.relevance)
        utility = None if candidate.following else tokens.likeliest("utility", candidate.utility)
        if not step.text or any(token in w.forbid for token in (relevance, step.support, utility)):
            return False
        if path.nodes and f" {normalise(step.text)} " in f" {normalise(path.text)} ":
            return False
        return self.closed or not (self.verify and step.passage and self.verify(step.text, step.passage.content))

    def _choose(self, paths: list[Path], w: DecodingSettings) -> Path | None:
        if paths and self.closed:
            votes: dict[str, float] = defaultdict(float)
            for path in paths:
                votes[path.text] += path.score(w)
            winner = max(votes, key=votes.__getitem__)
            paths = [path for path in paths if path.text == winner]
        return max(paths, key=lambda path: path.score(w), default=None)


def _unaided(text: str, request: str) -> str:
    """What is said with no passage. An echo of the request's opening, such as "I have chest pain.", says nothing."""
    echoes = len(words(text)) >= ECHO_WORDS and words(request)[: len(words(text))] == words(text)
    worked = worked_out(text, request)
    return "" if echoes and worked == text else worked


def _decoded(beam: _Beam, path: Path | None, w: DecodingSettings, calibration: Calibration | None) -> Decoded:
    confidence = path.confidence if path else 0.0
    if path and calibration and (signals := signals_of(beam.query.text, path, beam.hits)):
        confidence = calibration(signals)
    if path and confidence >= w.abstain_below:
        answer = path.answer(confidence)
    else:
        nearest = tuple(hit.passage for hit in beam.hits[:NEAREST])
        answer = Answer("", True, confidence, path.utility if path else 0.0, nearest=nearest)
    return Decoded(answer, beam.passages_read, beam.query.text, path, beam.hits)


def _fork(beam: _Beam, path: Path, gate: Probs, w: DecodingSettings) -> _Fork:
    has_passage = bool(path.nodes and path.steps[-1].passage)
    return _Fork(beam, path, retrieve_token(gate, w.threshold, has_passage=has_passage))


def _advance(beams: list[_Beam], forks: list[_Fork], w: DecodingSettings, *, last: bool) -> None:
    """Set finished paths aside, whatever their depth, and keep the best of the others."""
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
        beam.live = sorted(beam.live, key=lambda item: -item[0].running_score(w))[: w.beam]
