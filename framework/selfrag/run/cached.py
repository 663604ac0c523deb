"""Every call to a model or an index passes through one ``CallCache``: none, the run's file, or the server's batcher."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Generic, Protocol, TypeVar

from pydantic import TypeAdapter

from selfrag.cache import Cache, Namespace
from selfrag.decoding.protocols import Check, Generator, Retriever
from selfrag.files import fingerprint
from selfrag.records import Conflict, Evidence, Hit, Passage, Query
from selfrag.segments import Candidate, Generation, GenerationRequest, Probs, Request, SelfSearchOutput
from selfrag.strategies.plans import Batch

T = TypeVar("T")
R = TypeVar("R")
# Computed only by a cache that outlives the process. None keeps a result off the disk.
Version = Callable[[], str] | None


@dataclass(frozen=True)
class CallKind(Generic[T, R]):
    """How one kind of result is stored. Missing items are computed ``chunk`` at a time, in the order of ``sort_key``.

    Sorting by length makes batches with little padding. ``strip`` and ``restore`` leave out what the item holds.
    """

    name: str
    result_type: Any
    chunk: int
    label: str
    key: Callable[[T], Hashable] = fingerprint
    sort_key: Callable[[T], int] = lambda _: 0
    strip: Callable[[R], R] = lambda result: result
    restore: Callable[[T, R], R] = lambda _, result: result


class CallCache(Protocol):
    def wrap(self, kind: CallKind[T, R], version: Version, compute: Batch[T, R], /) -> Callable[[Sequence[T]], list[R]]:
        """A function with the results of ``compute``, which must treat each item alone."""


class NoCache:
    def wrap(self, _: CallKind[T, R], __: Version, compute: Batch[T, R], /) -> Callable[[Sequence[T]], list[R]]:
        return lambda items: list(compute(items)) if items else []


@dataclass(frozen=True)
class DiskCache:
    """With it a tuning trial is arithmetic, and no evaluation pays twice for what a model wrote."""

    file: Cache

    def wrap(self, kind: CallKind[T, R], version: Version, compute: Batch[T, R], /) -> Callable[[Sequence[T]], list[R]]:
        if version is None:
            return NoCache().wrap(kind, version, compute)
        namespace, parse = cache(partial(Namespace, self.file, kind.name, version())), TypeAdapter(kind.result_type)
        in_memory: dict[Hashable, R] = {}

        def cached(items: Sequence[T]) -> list[R]:
            keys = list(map(kind.key, items))
            if new := {key: item for key, item in zip(keys, items, strict=True) if key not in in_memory}:
                names = {key: key if isinstance(key, str) else repr(key) for key in new}
                stored = namespace().fetch(
                    {names[key]: new[key] for key in sorted(new, key=lambda key: kind.sort_key(new[key]))},
                    lambda missing: list(map(kind.strip, compute(missing))),
                    lambda item, row: kind.restore(item, parse.validate_python(row)),
                    kind.chunk,
                    kind.label,
                )
                in_memory.update({key: stored[name] for key, name in names.items()})
            return [in_memory[key] for key in keys]

        return cached


def _request_key(request: Request) -> Hashable:
    """A passage's id follows from its content."""
    prefix = [(s.mode, s.text, s.passage and s.passage.id, s.relevance, s.support) for s in request.prefix]
    return request.instruction, request.mode, request.passage and request.passage.id, *prefix


GATE = CallKind[str, Probs]("gate", Probs, 256, "gating", key=str)
SEGMENT = CallKind[Request, Candidate](
    "segment",
    Candidate,
    64,
    "writing candidates",
    key=_request_key,
    sort_key=lambda request: -len(request.instruction) - (len(request.passage.text) if request.passage else 0),
    strip=lambda candidate: replace(candidate, step=replace(candidate.step, passage=None)),
    restore=lambda request, candidate: replace(candidate, step=replace(candidate.step, passage=request.passage)),
)
HITS = CallKind[Query, list[Hit]]("hits", list[Hit], 16, "searching", key=lambda q: (q.text, *sorted(q.filter.items())))
SPELLING = CallKind[str, str]("spelling", str, 256, "correcting typos", key=str)
EVIDENCE = CallKind[tuple[str, Passage], Evidence | None](
    "evidence", Evidence | None, 48, "finding evidence", key=lambda pair: (pair[0], pair[1].id)
)
RERANK = CallKind[tuple[str, str], float]("rerank", float, 96, "reranking")
CONFLICT = CallKind[Check, Conflict | None]("conflict", Conflict | None, 128, "checking facts", key="\n".join)
ENTAILMENT = CallKind[tuple[str, str], float](
    "judged", float, 16, "judging citations", sort_key=lambda pair: len(pair[0]) + len(pair[1])
)
GENERATION = CallKind[GenerationRequest, Generation]("write", Generation, 96, "writing")
RELEVANCE = CallKind[tuple[str, str], float]("grade", float, 96, "grading passages")
SELF_SEARCH = CallKind[Any, SelfSearchOutput]("recall", SelfSearchOutput, 96, "answering from memory")


class CachedGenerator:
    """``load`` is called only when a result is missing."""

    def __init__(self, calls: CallCache, version: Version, load: Callable[[], Generator]) -> None:
        self._gates = calls.wrap(GATE, version, lambda instructions: load().gates(instructions))
        self._segments = calls.wrap(SEGMENT, version, lambda requests: load().segments(requests))

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        return self._gates(instructions)

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        return self._segments(requests)


class CachedRetriever:
    """Asks for at least ``depth`` hits whatever the k, so that all searches share their batches and their results.

    Each ``variant`` is stored apart, so that a study of many searches does not evict its own hits.
    """

    def __init__(
        self, calls: CallCache, version: Callable[[], str], retriever: Retriever, depth: int, variant: str = ""
    ) -> None:
        self._depth, kind = depth, replace(HITS, name=HITS.name + variant)
        self._search = cache(
            lambda k: calls.wrap(kind, lambda: f"{version()}/{k}", lambda queries: retriever.retrieve(queries, k))
        )

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        return [hits[:k] for hits in self._search(max(k, self._depth))(queries)]
