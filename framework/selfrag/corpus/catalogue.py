"""Browsing a built corpus: its documents a page at a time, and one document's passages."""

import json
import os
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from selfrag.corpus.snapshot import PASSAGES
from selfrag.errors import Damaged, DataError
from selfrag.records import Passage

PAGE_SIZE, MAX_PAGE_SIZE = 50, 500
MAX_QUERY_CHARACTERS = 200


class UnknownDocument(DataError):
    """No document has this id."""


@dataclass(frozen=True)
class ListedDocument:
    id: str
    title: str
    url: str | None
    passages: int


@dataclass(frozen=True)
class DocumentList:
    """``total`` counts all the documents that match, of which ``documents`` start at ``offset``."""

    total: int
    offset: int
    documents: tuple[ListedDocument, ...]


@dataclass(frozen=True)
class ChunkedDocument:
    id: str
    title: str
    url: str | None
    passages: tuple[Passage, ...]


class Catalogue:
    """Thread-safe. It reads the passages file once, on first use, and again when a refresh has replaced it.

    Each document's place in that file goes to a temporary SQLite file, so memory does not grow with the corpus.
    """

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / PASSAGES, threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._stamp: tuple[int, ...] = ()

    def page(self, query: str = "", offset: int = 0, limit: int = PAGE_SIZE) -> DocumentList:
        """The documents whose id or title holds every word of ``query``, in any case, in the corpus's order."""
        if not (0 <= offset < 2**63 and 1 <= limit <= MAX_PAGE_SIZE):
            raise DataError(f"Give an offset of 0 or more, and a limit of 1 to {MAX_PAGE_SIZE}.")
        if len(query) > MAX_QUERY_CHARACTERS:
            raise DataError(f"The query has {len(query):,} characters; the limit is {MAX_QUERY_CHARACTERS}.")
        words = _folded(query).split()
        matching = "FROM documents WHERE " + " AND ".join(["1", *["instr(words, ?)"] * len(words)])
        with self._lock, self._open() as file:
            db = self._current(file)
            (total,) = db.execute(f"SELECT count(*) {matching}", words).fetchone()
            select = f"SELECT id, title, url, passages {matching} ORDER BY rowid LIMIT ? OFFSET ?"
            rows = db.execute(select, [*words, limit, offset]).fetchall()
        return DocumentList(total, offset, tuple(ListedDocument(*row) for row in rows))

    def passages(self, doc: str) -> list[Passage]:
        """In order; none if no document has exactly this id."""
        with self._lock, self._open() as file:
            select = "SELECT start, passages FROM documents WHERE id = ? ORDER BY rowid"
            found = []
            for start, count in self._current(file).execute(select, [_valid(doc)]).fetchall():
                file.seek(start)
                found += [Passage(**json.loads(file.readline())) for _ in range(count)]
        return found

    def _open(self) -> BinaryIO:
        try:
            return self._path.open("rb")
        except OSError as error:
            raise self._damaged() from error

    def _current(self, file: BinaryIO) -> sqlite3.Connection:
        """The table for the very file that is open, even if a refresh replaces it meanwhile."""
        status = os.fstat(file.fileno())
        if (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)) == self._stamp and self._db:
            return self._db
        if self._db:
            self._db.close()
        self._stamp, self._db = (), sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE documents (id TEXT, title TEXT, url TEXT, words TEXT, start, passages)")
        try:
            with self._db:
                self._db.executemany("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?)", _rows(file))
        except (ValueError, KeyError, TypeError) as error:
            raise self._damaged() from error
        self._db.execute("CREATE INDEX by_id ON documents (id)")
        self._stamp = stamp
        return self._db

    def _damaged(self) -> Damaged:
        return Damaged(f"{self._path} is missing or damaged. Run: selfrag refresh on its run")


def _rows(file: BinaryIO) -> Iterator[tuple[str, str, str | None, str, int, int]]:
    start = 0
    for doc, group in groupby(((json.loads(line), len(line)) for line in file), lambda pair: pair[0]["doc"]):
        rows, sizes = zip(*group, strict=True)
        title = rows[0]["title"]
        yield doc, title, rows[0]["url"], _folded(f"{doc}\n{title}"), start, len(rows)
        start += sum(sizes)


def _folded(text: str) -> str:
    """With no case and no accents."""
    if text.isascii():
        return text.lower()
    return "".join(c for c in unicodedata.normalize("NFKD", _valid(text).casefold()) if not unicodedata.combining(c))


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
