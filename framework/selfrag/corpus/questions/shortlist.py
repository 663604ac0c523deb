"""First-stage search for gold passages: one pass over the corpus keeps the top candidates of many queries."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from selfrag.corpus.questions.phrases import Words, ngrams, plain_words
from selfrag.records import Filter, Passage

_HEADING_WEIGHT = 0.9  # every passage of a section repeats its heading, so a match in the text says more
_HINT_WEIGHT = 1e-4  # only breaks ties


@dataclass(frozen=True, slots=True)
class ShortlistQuery:
    """Passages rank by their share of the n-grams in ``phrases``, then of ``hints``, then by corpus order."""

    phrases: frozenset[Words]
    hints: frozenset[Words]
    doc: str | None
    filter: Filter
    keep: int
    min_overlap: float  # passages with a smaller share of ``phrases`` are dropped


@dataclass(frozen=True, slots=True)
class Candidate:
    passage: Passage
    position: int
    text: Words
    content: Words


def shortlist(queries: Sequence[ShortlistQuery], passages: Iterable[Passage]) -> list[list[Candidate]]:
    """The ``keep`` best passages for each query, best first. Memory grows with the queries, not with the corpus."""
    members: dict[str | None, list[int]] = defaultdict(list)
    for index, query in enumerate(queries):
        members[query.doc].append(index)
    scopes = {doc: _Scope([queries[index] for index in indices]) for doc, indices in members.items()}
    for position, passage in enumerate(passages if queries else ()):
        if matching_scopes := [scopes[doc] for doc in (passage.doc, None) if doc in scopes]:
            text = plain_words(passage.text)
            candidate = Candidate(passage, position, text, plain_words(passage.heading) + text)
            for scope in matching_scopes:
                scope.offer(candidate)
    shortlists: list[list[Candidate]] = [[] for _ in queries]
    for doc, indices in members.items():
        for index, heap in zip(indices, scopes[doc].heaps, strict=True):
            shortlists[index] = [candidate for _, _, candidate in sorted(heap, reverse=True)]
    return shortlists


class _Scope:
    """An inverted index of the queries on one document, or on the whole corpus, to score a passage against them all."""

    def __init__(self, queries: list[ShortlistQuery]) -> None:
        self.queries = queries
        self.heaps: list[list[tuple[float, int, Candidate]]] = [[] for _ in queries]
        self.phrases = _postings(query.phrases for query in queries)
        self.hints = _postings(query.hints for query in queries)
        self.sizes = {len(phrase) for phrase in (*self.phrases, *self.hints)}
        self.phrase_counts = np.array([max(len(query.phrases), 1) for query in queries])
        self.hint_counts = np.array([max(len(query.hints), 1) for query in queries])
        self.min_overlap = np.array([query.min_overlap for query in queries])
        self.floor = np.full(len(queries), -1.0)

    def offer(self, candidate: Candidate) -> None:
        in_text = {phrase for size in self.sizes for phrase in ngrams(candidate.text, size)}
        heading = len(candidate.content) - len(candidate.text)
        in_heading = {phrase for size in self.sizes for phrase in ngrams(candidate.content[: heading + size - 1], size)}
        in_heading -= in_text
        shares = self._count(self.phrases, in_text) + _HEADING_WEIGHT * self._count(self.phrases, in_heading)
        shares /= self.phrase_counts
        scores = shares + _HINT_WEIGHT * self._count(self.hints, in_text | in_heading) / self.hint_counts
        for index in np.flatnonzero((shares >= self.min_overlap) & (scores > self.floor)).tolist():
            query, heap = self.queries[index], self.heaps[index]
            if _matches_filter(query.filter, candidate.passage):
                push = heapq.heappush if len(heap) < query.keep else heapq.heapreplace
                push(heap, (scores[index], -candidate.position, candidate))
                if len(heap) == query.keep:
                    self.floor[index] = heap[0][0]

    def _count(self, postings: Mapping[Words, bytes], phrases: set[Words]) -> np.ndarray:
        owners = np.frombuffer(b"".join(filter(None, map(postings.get, phrases))), dtype=np.int32)
        return np.bincount(owners, minlength=len(self.queries))


def _postings(sets: Iterable[frozenset[Words]]) -> dict[Words, bytes]:
    """Each n-gram's queries, as packed integers: joining bytes is much quicker than joining many small arrays."""
    owners = defaultdict(list)
    for index, phrases in enumerate(sets):
        for phrase in phrases:
            owners[phrase].append(index)
    return {phrase: np.array(indices, dtype=np.int32).tobytes() for phrase, indices in owners.items()}


def _matches_filter(conditions: Filter, passage: Passage) -> bool:
    return all((passage.doc if key == "doc" else passage.meta.get(key)) == value for key, value in conditions.items())
