"""A generator and a retriever behind the candidate store, so that a tuning trial is arithmetic."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from selfrag.cache import Cache, Namespace
from selfrag.decoding.protocols import Check, Conflicts, Generator, Retriever
from selfrag.records import Conflict, Hit, Passage, Query
from selfrag.segments import Candidate, Probs, Request, Step


class StoredGenerator:
    """``load`` is called only if a branch is missing."""

    def __init__(self, store: Cache, version: str, load: Callable[[], Generator]) -> None:
        self._gates, self._segments = Namespace(store, "gate", version), Namespace(store, "segment", version)
        self._load = load
        self._known: dict[Hashable, Candidate] = {}

    @cached_property
    def _model(self) -> Generator:
        return self._load()

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        items = {text: text for text in instructions}
        known = self._gates.fetch(items, lambda texts: self._model.gates(texts), lambda _, p: tuple(p), 256, "gating")
        return [known[text] for text in instructions]

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        keys = [_key(request) for request in requests]
        if new := {key: request for key, request in zip(keys, requests, strict=True) if key not in self._known}:
            # In order of length, so that each chunk makes a batch with little padding.
            items = {repr(key): new[key] for key in sorted(new, key=lambda key: -_size(new[key]))}
            found = self._segments.fetch(items, self._generate, _candidate, 64, "writing candidates")
            self._known.update({key: found[repr(key)] for key in new})
        return [self._known[key] for key in keys]

    def _generate(self, requests: list[Request]) -> list[Candidate]:
        return [replace(found, step=replace(found.step, passage=None)) for found in self._model.segments(requests)]


class StoredRetriever:
    """Keeps the top ``k`` of each query, which serve any smaller k."""

    def __init__(self, store: Cache, version: str, retriever: Retriever, k: int) -> None:
        self._shelf = Namespace(store, "hits", f"{version}/{k}")
        self._retriever, self._k = retriever, k
        self._known: dict[Hashable, list[Hit]] = {}

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        if k > self._k:
            return self._retriever.retrieve(queries, k)
        keys = [(query.text, *sorted(query.filter.items())) for query in queries]
        if new := {key: query for key, query in zip(keys, queries, strict=True) if key not in self._known}:
            found = self._shelf.fetch({repr(key): new[key] for key in new}, self._search, _hits, 16, "searching")
            self._known.update({key: found[repr(key)] for key in new})
        return [self._known[key][:k] for key in keys]

    def _search(self, queries: list[Query]) -> list[list[dict[str, Any]]]:
        return [[asdict(hit) for hit in hits] for hits in self._retriever.retrieve(queries, self._k)]


class StoredConflicts:
    def __init__(self, store: Cache, version: str, conflicts: Conflicts) -> None:
        self._shelf, self._conflicts = Namespace(store, "conflict", version), conflicts

    def __call__(self, checks: Sequence[Check]) -> list[Conflict | None]:
        keys = list(map("\n".join, checks))
        items = dict(zip(keys, checks, strict=True))
        known = self._shelf.fetch(items, self._conflicts, lambda _, row: row and Conflict(**row), 128, "checking facts")
        return [known[key] for key in keys]


def _key(request: Request) -> Hashable:
    """A passage's id follows from its content."""
    prefix = [(s.mode, s.text, s.passage and s.passage.id, s.relevance, s.support) for s in request.prefix]
    return request.instruction, request.mode, request.passage and request.passage.id, *prefix


def _size(request: Request) -> int:
    return len(request.instruction) + (len(request.passage.text) if request.passage else 0)


def _candidate(request: Request, row: dict[str, Any]) -> Candidate:
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in row.items()}
    fields["step"] = Step(**{**row["step"], "passage": request.passage})
    return Candidate(**fields)


def _hits(_: Query, rows: list[dict[str, Any]]) -> list[Hit]:
    return [Hit(**{**row, "passage": Passage(**row["passage"])}) for row in rows]
