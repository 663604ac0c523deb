"""The candidate cache: what models and searches returned, in a SQLite file that processes can share."""

import errno
import json
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from selfrag.errors import SQLITE_NO_ROOM, Damaged, RunError, storage_error
from selfrag.files import is_writable, to_json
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
        raise _explained(cause, path) from error


def _explained(error: BaseException, path: Path) -> RunError:
    """Only a damaged file is to be deleted: it may hold a study."""
    name = getattr(error, "sqlite_errorname", "")
    if name in SQLITE_NO_ROOM:
        return storage_error(errno.ENOSPC, path)
    name = name.removeprefix("SQLITE_")
    if name.startswith(("READONLY", "CANTOPEN", "PERM")):
        return storage_error(errno.EACCES, path)
    if name.startswith(("BUSY", "LOCKED")):
        return RunError(f"Another process has held {path} for a minute. Wait for it, and repeat the command.")
    if name.startswith("IOERR"):
        return RunError(f"Cannot use {path}: {error}. Check its disk, and repeat the command.")
    return Damaged(f"{path} is damaged ({error}). Restore or delete that file, and repeat the command.")


@dataclass
class Cache:
    """``seconds`` is the time spent on results that it lacked: loading and running models, and searching."""

    path: Path
    seconds: float = 0.0

    @cached_property
    def _file(self) -> Path:
        """A read-only run lends its results through a temporary copy."""
        if is_writable(self.path.parent):
            return self.path
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        copy = Path(folder, self.path.name)
        return Path(shutil.copyfile(self.path, copy)) if self.path.is_file() else copy

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with storing(self._file), closing(sqlite3.connect(self._file, timeout=60)) as connection, connection:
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
                try:
                    self._loaded[key] = revive(item, json.loads(self._stored[key]))
                except (json.JSONDecodeError, TypeError) as error:
                    raise _explained(error, self._cache.path) from error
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
