"""One pass over the passages that keeps, for each of many searched texts, the few that may hold it."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from selfrag.corpus.questions.phrases import Words, grams, plain_words
from selfrag.records import Filter, Passage

_HEADING_WEIGHT = 0.9  # every passage of a section repeats its heading, so a match in the text says more
_HINT_WEIGHT = 1e-4  # only breaks ties


@dataclass(frozen=True, slots=True)
class Needle:
    """Passages rank by their share of ``runs`` (of words), then of ``hints``, then by coming first."""

    runs: frozenset[Words]
    hints: frozenset[Words]
    doc: str | None
    filter: Filter
    keep: int
    least: float  # the share of ``runs`` below which a passage is of no use


@dataclass(frozen=True, slots=True)
class Candidate:
    passage: Passage
    position: int
    text: Words
    content: Words


def shortlist(needles: Sequence[Needle], passages: Iterable[Passage]) -> list[list[Candidate]]:
    """The best passages for each needle, best first. Memory grows with the needles, not with the passages."""
    members: dict[str | None, list[int]] = defaultdict(list)
    for index, needle in enumerate(needles):
        members[needle.doc].append(index)
    scopes = {doc: _Scope([needles[index] for index in indices]) for doc, indices in members.items()}
    for position, passage in enumerate(passages if needles else ()):
        if watching := [scopes[doc] for doc in (passage.doc, None) if doc in scopes]:
            text = plain_words(passage.text)
            candidate = Candidate(passage, position, text, plain_words(passage.heading) + text)
            for scope in watching:
                scope.offer(candidate)
    found: list[list[Candidate]] = [[] for _ in needles]
    for doc, indices in members.items():
        for index, heap in zip(indices, scopes[doc].heaps, strict=True):
            found[index] = [candidate for _, _, candidate in sorted(heap, reverse=True)]
    return found


class _Scope:
    """The needles of one document, or of the whole corpus, indexed so that a passage meets them all at once."""

    def __init__(self, needles: list[Needle]) -> None:
        self.needles = needles
        self.heaps: list[list[tuple[float, int, Candidate]]] = [[] for _ in needles]
        self.runs = _postings(needle.runs for needle in needles)
        self.hints = _postings(needle.hints for needle in needles)
        self.sizes = {len(run) for run in (*self.runs, *self.hints)}
        self.run_counts = np.array([max(len(needle.runs), 1) for needle in needles])
        self.hint_counts = np.array([max(len(needle.hints), 1) for needle in needles])
        self.least = np.array([needle.least for needle in needles])
        self.floor = np.full(len(needles), -1.0)

    def offer(self, candidate: Candidate) -> None:
        in_text = {run for size in self.sizes for run in grams(candidate.text, size)}
        heading = len(candidate.content) - len(candidate.text)
        in_heading = {run for size in self.sizes for run in grams(candidate.content[: heading + size - 1], size)}
        in_heading -= in_text
        shares = self._count(self.runs, in_text) + _HEADING_WEIGHT * self._count(self.runs, in_heading)
        shares /= self.run_counts
        scores = shares + _HINT_WEIGHT * self._count(self.hints, in_text | in_heading) / self.hint_counts
        for index in np.flatnonzero((shares >= self.least) & (scores > self.floor)).tolist():
            needle, heap = self.needles[index], self.heaps[index]
            if _admits(needle.filter, candidate.passage):
                push = heapq.heappush if len(heap) < needle.keep else heapq.heapreplace
                push(heap, (scores[index], -candidate.position, candidate))
                if len(heap) == needle.keep:
                    self.floor[index] = heap[0][0]

    def _count(self, postings: Mapping[Words, bytes], runs: set[Words]) -> np.ndarray:
        owners = np.frombuffer(b"".join(filter(None, map(postings.get, runs))), dtype=np.int32)
        return np.bincount(owners, minlength=len(self.needles))


def _postings(sets: Iterable[frozenset[Words]]) -> dict[Words, bytes]:
    """Each run's needles, as packed integers: joining bytes is much quicker than joining many small arrays."""
    owners = defaultdict(list)
    for index, runs in enumerate(sets):
        for run in runs:
            owners[run].append(index)
    return {run: np.array(indices, dtype=np.int32).tobytes() for run, indices in owners.items()}


def _admits(wanted: Filter, passage: Passage) -> bool:
    return all((passage.doc if key == "doc" else passage.meta.get(key)) == value for key, value in wanted.items())
