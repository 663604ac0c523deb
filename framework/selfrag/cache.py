"""The candidate cache: what models and searches returned, in a SQLite file that processes can share."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from selfrag.errors import RunError
from selfrag.files import to_json
from selfrag.progress import meter

T = TypeVar("T")
R = TypeVar("R")

FORMAT = 1
# Of each kind of result. Trying another setting should not cost a study its candidates.
VERSIONS_KEPT = 8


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


@dataclass
class Cache:
    """``seconds`` is the time spent on results that it lacked: loading and running models, and searching."""

    path: Path
    seconds: float = 0.0

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with storing(self.path), closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
            yield connection


class Namespace:
    """One kind of result. ``version`` stands for everything but an item's key that its result depends on."""

    def __init__(self, cache: Cache, kind: str, version: str) -> None:
        self._cache, self._scope = cache, (kind, version)
        self._loaded: dict[str, Any] = {}
        with cache.transaction() as sql:
            if (stored_format := sql.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise RunError(
                    f"{cache.path} has format {stored_format}, not {FORMAT}. Upgrade selfrag, or delete that file."
                )
            sql.execute("BEGIN IMMEDIATE")
            sql.execute(f"PRAGMA user_version = {FORMAT}")
            sql.execute("CREATE TABLE IF NOT EXISTS shelves (kind, version, opened, PRIMARY KEY (kind, version))")
            sql.execute(
                "CREATE TABLE IF NOT EXISTS items (kind, version, key, value, PRIMARY KEY (kind, version, key))"
            )
            sql.execute("INSERT OR REPLACE INTO shelves VALUES (?, ?, ?)", (kind, version, time.time()))
            known = sql.execute("SELECT kind, version FROM shelves WHERE kind = ? ORDER BY opened DESC", (kind,))
            old = known.fetchall()[VERSIONS_KEPT:]
            for table in ("items", "shelves"):
                sql.executemany(f"DELETE FROM {table} WHERE kind = ? AND version = ?", old)

    @cached_property
    def _stored(self) -> dict[str, str]:
        with self._cache.transaction() as sql:
            return dict(sql.execute("SELECT key, value FROM items WHERE kind = ? AND version = ?", self._scope))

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
        missing = self._still_missing([key for key in items if key not in self._stored], {})
        with meter(label if len(missing) > chunk else "", len(missing)) as advance:
            for start in range(0, len(missing), chunk):
                keys, began = missing[start : start + chunk], time.perf_counter()
                results = compute([items[key] for key in keys])
                self._cache.seconds += time.perf_counter() - began
                self._still_missing(keys, dict(zip(keys, map(to_json, results), strict=True)))
                advance(len(keys))
        for key, item in items.items():
            if key not in self._loaded:
                self._loaded[key] = revive(item, json.loads(self._stored[key]))
        return self._loaded

    def _still_missing(self, keys: list[str], new: dict[str, str]) -> list[str]:
        """Add ``new``, and read ``keys`` from the file. The first result to arrive stands, so all workers agree."""
        if keys:
            with self._cache.transaction() as sql:
                sql.executemany(
                    "INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?)", [(*self._scope, *r) for r in new.items()]
                )
                query = "SELECT key, value FROM items WHERE kind = ? AND version = ? AND key = ?"
                self._stored.update([row for key in keys for row in sql.execute(query, (*self._scope, key))])
        return [key for key in keys if key not in self._stored]
