"""The candidate store: a generator and a retriever that remember, so that a tuning trial is arithmetic."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from selfrag.decoding.protocols import Generator, Retriever
from selfrag.errors import RunError
from selfrag.files import to_json
from selfrag.progress import meter
from selfrag.records import Hit, Passage, Query
from selfrag.segments import Candidate, Probs, Request, Step

T = TypeVar("T")
R = TypeVar("R")


@contextmanager
def storing(path: Path) -> Iterator[None]:
    """Name the file and the fix when SQLite fails, whichever library wraps its error."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, sqlite3.Error):
            cause = cause.__cause__
        if cause is None or isinstance(error, RunError):
            raise
        raise RunError(
            f"Cannot use {path}: {cause}. Free some disk space or delete that file, and run again."
        ) from error


class Shelf:
    """One kind of result, from one version of a model or index, in a SQLite file that processes can share."""

    def __init__(self, path: Path, kind: str, version: str) -> None:
        self._path, self._scope = path, (kind, version)
        self._loaded: dict[str, Any] = {}
        self._execute("CREATE TABLE IF NOT EXISTS results (kind, version, key, value, PRIMARY KEY (kind, key))", [()])
        self._execute("DELETE FROM results WHERE kind = ? AND version != ?", [self._scope])

    @cached_property
    def _stored(self) -> dict[str, str]:
        return dict(self._execute("SELECT key, value FROM results WHERE kind = ?", [self._scope[:1]]))

    def fetch(
        self,
        items: dict[str, T],
        compute: Callable[[list[T]], Sequence[Any]],
        revive: Callable[[T, Any], R],
        chunk: int,
        label: str,
    ) -> dict[str, R]:
        """Results by key, computing those that are missing.

        Each chunk is one transaction and chunks keep their order. After a kill the remaining batches are therefore
        the same, and so are their floats.
        """
        missing = [key for key in items if key not in self._stored]
        with meter(label if len(missing) > chunk else "", len(missing)) as advance:
            for start in range(0, len(missing), chunk):
                keys = missing[start : start + chunk]
                rows = dict(zip(keys, map(to_json, compute([items[key] for key in keys])), strict=True))
                self._execute(
                    "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", [(*self._scope, *r) for r in rows.items()]
                )
                self._stored.update(rows)
                advance(len(keys))
        for key, item in items.items():
            if key not in self._loaded:
                self._loaded[key] = revive(item, json.loads(self._stored[key]))
        return self._loaded

    def _execute(self, statement: str, arguments: Sequence[tuple[str, ...]]) -> list[Any]:
        with storing(self._path), closing(sqlite3.connect(self._path, timeout=60)) as connection, connection:
            return [row for values in arguments for row in connection.execute(statement, values)]


class StoredGenerator:
    """``load`` is called only if a branch is missing."""

    def __init__(self, path: Path, version: str, load: Callable[[], Generator]) -> None:
        self._gates, self._segments = Shelf(path, "gate", version), Shelf(path, "segment", version)
        self._load = load

    @cached_property
    def _model(self) -> Generator:
        return self._load()

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        items = {text: text for text in instructions}
        known = self._gates.fetch(items, lambda texts: self._model.gates(texts), lambda _, p: tuple(p), 256, "gating")
        return [known[text] for text in instructions]

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        keys = [_key(request) for request in requests]
        # In order of length, so that each chunk makes a batch with little padding.
        items = dict(sorted(zip(keys, requests, strict=True), key=lambda item: -_size(item[1])))
        known = self._segments.fetch(items, self._generate, _candidate, 64, "writing candidates")
        return [known[key] for key in keys]

    def _generate(self, requests: list[Request]) -> list[Candidate]:
        return [replace(found, step=replace(found.step, passage=None)) for found in self._model.segments(requests)]


class StoredRetriever:
    """Keeps the top ``k`` of each query, which serve any smaller k."""

    def __init__(self, path: Path, version: str, retriever: Retriever, k: int) -> None:
        self._shelf = Shelf(path, "hits", f"{version}/{k}")
        self._retriever, self._k = retriever, k

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        if k > self._k:
            return self._retriever.retrieve(queries, k)
        keys = [repr((query.text, sorted(query.filter.items()))) for query in queries]
        known = self._shelf.fetch(dict(zip(keys, queries, strict=True)), self._search, _hits, 16, "searching")
        return [known[key][:k] for key in keys]

    def _search(self, queries: list[Query]) -> list[list[dict[str, Any]]]:
        return [[asdict(hit) for hit in hits] for hits in self._retriever.retrieve(queries, self._k)]


def _key(request: Request) -> str:
    prefix = [(s.mode, s.text, s.passage and s.passage.id, s.relevance, s.support) for s in request.prefix]
    return repr((request.instruction, prefix, request.mode, request.passage and request.passage.id))


def _size(request: Request) -> int:
    return len(request.instruction) + (len(request.passage.text) if request.passage else 0)


def _candidate(request: Request, row: dict[str, Any]) -> Candidate:
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in row.items()}
    fields["step"] = Step(**{**row["step"], "passage": request.passage})
    return Candidate(**fields)


def _hits(_: Query, rows: list[dict[str, Any]]) -> list[Hit]:
    return [Hit(**{**row, "passage": Passage(**row["passage"])}) for row in rows]
