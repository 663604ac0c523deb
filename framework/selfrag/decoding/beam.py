"""Segment-level beam search. All questions advance together, so that each model call is one batch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from selfrag import tokens
from selfrag.decoding.paths import Path
from selfrag.decoding.protocols import Generator, Retriever
from selfrag.decoding.scores import retrieve_token
from selfrag.domain.settings import DecodingSettings
from selfrag.metrics import normalise
from selfrag.records import Answer, Query
from selfrag.segments import Candidate, Probs, Request

Verify = Callable[[str, str], Sequence[str]]


@dataclass(frozen=True)
class Decoded:
    answer: Answer
    passages_read: int


@dataclass
class _Beam:
    query: Query
    live: list[tuple[Path, Probs]]
    finished: list[Path] = field(default_factory=list)
    passages_read: int = 0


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

    def decode(self, queries: Sequence[Query], w: DecodingSettings) -> list[Decoded]:
        gates = self.generator.gates([query.text for query in queries])
        beams = [_Beam(query, [(Path(), gate)]) for query, gate in zip(queries, gates, strict=True)]
        for depth_left in reversed(range(1 if self.closed else w.depth)):
            forks = [_fork(beam, path, gate, w) for beam in beams for path, gate in beam.live]
            if not forks:
                break
            self._expand(forks, w)
            _advance(beams, forks, w, last=not depth_left)
        return [Decoded(self._choose(beam.finished, w), beam.passages_read) for beam in beams]

    def _expand(self, forks: list[_Fork], w: DecodingSettings) -> None:
        found = iter(self.retriever.retrieve([fork.query for fork in forks if fork.mode == tokens.RETRIEVAL], w.k))
        branches = []
        for fork in forks:
            steps = fork.path.steps
            options = [(steps[-1].passage if fork.mode == tokens.CONTINUE else None, 0.0)]
            if fork.mode == tokens.RETRIEVAL:
                options = [(hit.passage, hit.rank_score) for hit in next(found)]
            fork.beam.passages_read += sum(passage is not None for passage, _ in options)
            branches += [(fork, Request(fork.beam.query.text, steps, fork.mode, p), rank) for p, rank in options]
        candidates = self.generator.segments([request for _, request, _ in branches])
        for (fork, _, rank), candidate in zip(branches, candidates, strict=True):
            if self._allowed(fork.path, candidate, w):
                fork.children.append(fork.path.extended(candidate, rank))

    def _allowed(self, path: Path, candidate: Candidate, w: DecodingSettings) -> bool:
        """The hard constraints."""
        step = candidate.step
        utility = None if candidate.following else tokens.likeliest("utility", candidate.utility)
        if not step.text or any(token in w.forbid for token in (step.relevance, step.support, utility)):
            return False
        if path.nodes and f" {normalise(step.text)} " in f" {normalise(path.text)} ":
            return False
        return self.closed or not (self.verify and step.passage and self.verify(step.text, step.passage.content))

    def _choose(self, paths: list[Path], w: DecodingSettings) -> Answer:
        if not paths:
            return Answer("", True, 0.0, 0.0)
        if self.closed:
            votes: dict[str, float] = defaultdict(float)
            for path in paths:
                votes[path.text] += path.score(w)
            winner = max(votes, key=votes.__getitem__)
            paths = [path for path in paths if path.text == winner]
        return max(paths, key=lambda path: path.score(w)).answer(w.abstain_below)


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
