"""The SQLite files of feedback and of the question log. A server writes them while commands do."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from selfrag.errors import RunError

FORMAT = 1


@contextmanager
def transaction(path: Path, table: str, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
    """All of it reaches the disk, or none. ``table`` defines the file's one table, which an empty file gains."""
    address = f"{path.resolve().as_uri()}?mode={'rwc' if create else 'rw'}"
    try:
        with closing(sqlite3.connect(address, timeout=30, uri=True)) as sql, sql:
            sql.row_factory = sqlite3.Row
            if (stored := sql.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise RunError(f"{path} has format {stored}, and this release reads up to {FORMAT}. Upgrade selfrag.")
            if write or not stored:
                sql.execute("BEGIN IMMEDIATE")
            if not stored:
                sql.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                sql.execute(f"PRAGMA user_version = {FORMAT}")
            yield sql
    except sqlite3.Error as error:
        raise RunError(
            f"Cannot use {path}: {error}. See that its folder can be written and has room. If the file is damaged, "
            "restore it or move it away."
        ) from error


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
