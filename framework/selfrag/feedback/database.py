"""The SQLite files of feedback and of the question log. A server writes them while commands do."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from selfrag.cache import storing
from selfrag.errors import RunError

FORMAT = 1


@contextmanager
def transaction(path: Path, table: str, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
    """All of it reaches the disk, or none. ``table`` defines the file's one table, which an empty file gains."""
    address = f"{path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}"
    with storing(path), closing(sqlite3.connect(address, timeout=30, uri=True)) as sql, sql:
        sql.row_factory = sqlite3.Row
        if (stored := sql.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise RunError(f"{path} has format {stored}, and this release reads up to {FORMAT}. Upgrade selfrag.")
        if write or not stored:
            sql.execute("BEGIN IMMEDIATE")
        if not stored:
            sql.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            sql.execute(f"PRAGMA user_version = {FORMAT}")
        yield sql


def storable(text: str) -> str:
    """With no two NULs in a row, so that those can only be damage."""
    return re.sub("\0+", "\0", text)


def sound_rows(sql: sqlite3.Connection, query: str) -> list[sqlite3.Row]:
    """SQLite has no checksums: it reads zeroed bytes as text, or as a row that is gone."""
    rows = sql.execute(query).fetchall()
    is_zeroed = any(value is None or "\0\0" in str(value) for row in rows for value in row)
    if is_zeroed or sql.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise sqlite3.DatabaseError("its rows are not as they were written")
    return rows


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
