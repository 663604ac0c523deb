"""Incremental corpus builds: the passages of unchanged documents are copied from the previous build.

The build log, ``ledger.jsonl``, has a header, then a line for each document and one after each source that was read
without error. Look-ups go to a scratch SQLite file, so memory does not grow with the corpus.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from json import loads
from pathlib import Path
from typing import NamedTuple

from pydantic_core import from_json

from selfrag.corpus.chunking.chunker import Chunker
from selfrag.corpus.snapshot import PASSAGES, SUMMARY
from selfrag.files import file_sha256, fingerprint, read_json, to_json
from selfrag.records import Document, Passage

LEDGER = "ledger.jsonl"
_FIELDS = tuple(field.name for field in fields(Passage))


class _Entry(NamedTuple):
    id: str
    source: str
    content: str
    size: int  # of its lines in the passages file
    passages: int
    glossary: str  # as JSON; empty for none


class IncrementalBuild:
    """Writes the passages file and the build log, and counts ``documents``, ``passages`` and ``changed`` documents."""

    def __init__(self, folder: Path, previous: Path | None, recipe: str, chunker: Chunker, stack: ExitStack) -> None:
        """Write into ``folder``, reusing ``previous`` if it was built with the same ``recipe``.

        ``recipe`` fingerprints all that passages depend on besides their document. ``stack`` closes the open files.
        """
        self.documents = self.passages = self.changed = 0
        self._chunker = chunker
        self._definitions: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._db = sqlite3.connect(folder / "scratch.sqlite")
        stack.callback(self._db.close)
        self._db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -100000;"
            "CREATE TABLE new (id TEXT PRIMARY KEY, content TEXT, copies INTEGER) WITHOUT ROWID;"
            "CREATE TABLE old (id TEXT PRIMARY KEY, source TEXT, content TEXT, size, passages, glossary TEXT, start);"
            "CREATE INDEX by_source ON old (source);"
        )
        self._passages = stack.enter_context((folder / PASSAGES).open("wb"))
        self._log = stack.enter_context((folder / LEDGER).open("w", encoding="utf-8", newline="\n"))
        self._log.write(to_json({"recipe": recipe}) + "\n")
        self._old_sources: dict[str, str] = {}
        self._reusable = False
        if previous and _is_intact(previous):
            self._reusable = self._load(previous) == recipe
            self._old = stack.enter_context((previous / PASSAGES).open("rb"))

    def _load(self, previous: Path) -> str:
        with (previous / LEDGER).open("rb") as lines:
            recipe = loads(next(lines))["recipe"]
            self._db.executemany("INSERT INTO old VALUES (?, ?, ?, ?, ?, ?, ?)", self._entries(lines))
        return recipe

    def _entries(self, lines: Iterable[bytes]) -> Iterator[tuple[object, ...]]:
        start = 0
        for row in map(from_json, lines):
            if isinstance(row, dict):
                self._old_sources[row["source"]] = row["digest"]
            else:
                yield *row, start
                start += _Entry(*row).size

    def copy_source(self, source: str, digest: str) -> bool:
        """Copy the documents of a source that has not changed, unless one's id has been taken since."""
        if not self._reusable or self._old_sources.get(source) != digest:
            return False
        if self._db.execute("SELECT 1 FROM old JOIN new USING (id) WHERE source = ? LIMIT 1", (source,)).fetchone():
            return False
        for *row, start in self._db.execute("SELECT * FROM old WHERE source = ? ORDER BY rowid", (source,)):
            self._copy(_Entry(*row), start)
        self.record_source(source, digest)
        return True

    def record_source(self, source: str, digest: str) -> None:
        """Record that a source with this digest gives exactly the documents just added."""
        self._log.write(to_json({"source": source, "digest": digest}) + "\n")

    def add(self, document: Document, source: str) -> bool:
        """Add a document and return whether its id was free. If not, an exact copy is dropped; any other gets "~2"."""
        content = fingerprint(document.text, document.title, document.url, document.meta)
        requested_id = document.id
        while taken := self._db.execute("SELECT content, copies FROM new WHERE id = ?", (document.id,)).fetchone():
            if taken[0] == content:
                return False
            self._db.execute("UPDATE new SET copies = copies + 1 WHERE id = ?", (document.id,))
            document = replace(document, id=f"{document.id}~{taken[1] + 1}")
        query = "SELECT size, passages, glossary, start FROM old WHERE id = ? AND content = ?"
        if (old := self._db.execute(query, (document.id, content)).fetchone()) and self._reusable:
            self._copy(_Entry(document.id, source, content, *old[:3]), old[3])
        else:
            lines = [_line(passage) for passage in self._chunker.passages(document)]
            glossary = self._chunker.glossary(document)
            entry = _Entry(
                document.id, source, content, sum(map(len, lines)), len(lines), to_json(glossary) if glossary else ""
            )
            self._record(entry, b"".join(lines))
            self.changed += not old
        return document.id == requested_id

    def add_passages(self, passages: Iterable[Passage]) -> None:
        """Add passages that were chunked elsewhere. They have no lines in the build log, and all count as changed."""
        for passage in passages:
            self._passages.write(_line(passage))
            self.passages += 1
            self.documents += self._db.execute("INSERT OR IGNORE INTO new VALUES (?, '', 1)", (passage.doc,)).rowcount
        self.changed = self.documents

    def _copy(self, entry: _Entry, start: int) -> None:
        self._old.seek(start)
        self._record(entry, self._old.read(entry.size))

    def _record(self, entry: _Entry, lines: bytes) -> None:
        self._db.execute("INSERT INTO new VALUES (?, ?, 1)", (entry.id, entry.content))
        self._passages.write(lines)
        self._log.write(to_json(entry) + "\n")
        self.documents += bool(entry.passages)
        self.passages += entry.passages
        for term, definition in loads(entry.glossary).items() if entry.glossary else ():
            self._definitions[term][definition] += 1

    def removed(self) -> int:
        """How many documents of the previous build are not in this one."""
        return self._db.execute("SELECT count(*) FROM old WHERE id NOT IN (SELECT id FROM new)").fetchone()[0]

    def glossary(self) -> dict[str, str]:
        """The most frequent definition of each term; ties go to the first in the alphabet."""
        return {term: max(sorted(counts), key=counts.__getitem__) for term, counts in sorted(self._definitions.items())}


def _line(passage: Passage) -> bytes:
    # dataclasses.asdict copies deeply, which would be most of the time that a large build takes.
    return (to_json({name: getattr(passage, name) for name in _FIELDS}) + "\n").encode(errors="replace")


def _is_intact(folder: Path) -> bool:
    """An unfinished or damaged build is not copied from."""
    try:
        summary = read_json(folder / SUMMARY)
        return (summary["digest"], summary["ledger"]) == (digest_of(folder / PASSAGES), digest_of(folder / LEDGER))
    except (OSError, ValueError, KeyError, TypeError):
        return False


def digest_of(path: Path) -> str:
    return file_sha256(path)[:16]
