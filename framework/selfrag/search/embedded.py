"""The back end that needs no server.

Its folder holds ``index.json``, which names the one folder of terms in use, and a file of vectors where the mode needs
them. A rebuild fills another folder and then names it; an update is one tantivy commit. So a kill at any point leaves
a whole index, and ``index.json`` holds a digest only when everything matches it.

Files are checked when the index is opened and when they change. A damaged index has no digest, so a sync rebuilds it.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from selfrag.errors import SearchError
from selfrag.files import fingerprint, read_json, write_json
from selfrag.models.embedder import Embedder
from selfrag.records import Hit, Query
from selfrag.search.entries import FORMAT, MAX_DEAD_SHARE, Scan, State, check_filters, text_layout
from selfrag.search.inverted import Reader, document, open_writer, with_keys
from selfrag.search.protocol import PassageSource, SyncReport
from selfrag.search.query import Planner, Probe
from selfrag.search.ranking import best, search_by_mode, settle
from selfrag.search.segment_files import Stamp, Verifier, stamp
from selfrag.search.vectors import Vectors
from selfrag.settings.schema import IndexSettings


@dataclass(frozen=True, slots=True)
class _Opened:
    saved: dict[str, Any]
    vectors: Stamp | None
    reader: Reader


class EmbeddedIndex:
    def __init__(self, settings: IndexSettings, folder: Path, embedder: Embedder) -> None:
        self._settings = settings
        self._folder = folder
        self._embedder = embedder
        self._planner = Planner(settings)
        self._layout = text_layout(settings, self._planner.analysis)
        self._vectors_name = "" if settings.mode == "bm25" else f"vectors-{fingerprint(FORMAT, embedder.identity)}"
        self._vectors = Vectors(folder / self._vectors_name)
        self._verifier = Verifier()
        self._opened: _Opened | None = None

    def digest(self) -> str | None:
        try:
            return self._open()[0].digest
        except SearchError:
            return None

    def sync(self, passages: PassageSource, digest: str) -> SyncReport:
        if self.digest() == digest:
            return SyncReport(0, 0, self._open()[0].total)
        with self._writing(), self._reading():
            self.close()
            terms = self._saved().get("terms", "")
            old = self._intact(terms)
            held, kept = (set(old.keys()), terms) if old else (set(), None)
            del old  # Windows cannot delete the files that it maps
            scan = Scan(passages(), held)
            terms = self._write(scan, kept)
            report = SyncReport(len(scan.seen - held), len(held - scan.seen), len(scan.seen))
            reader = Reader(self._folder / terms, self._planner.analysis)
            if reader.dead > MAX_DEAD_SHARE * reader.live:
                terms = self._write(Scan(passages(), set()), None)
                reader = Reader(self._folder / terms, self._planner.analysis)
            if self._vectors_name:
                embed = self._embedder.embed
                self._vectors.sync(reader.keys(), lambda keys: embed([reader.passage(key).content for key in keys]))
            self._save(scan.state(self._layout, digest), terms, self._vectors_name)
            self._sweep(terms)
        return report

    def search(self, queries: Sequence[Query], k: int, mode: str = "") -> list[list[Hit]]:
        state, reader = self._open()
        check_filters(queries, state.filter_keys)

        def bm25(batch: Sequence[Query], k: int) -> list[list[Hit]]:
            return [reader.search(self._planner.plan(query.text), query.filter, k) for query in batch]

        def dense(batch: Sequence[Query], k: int) -> list[list[Hit]]:
            results = []
            vectors = self._embedder.embed([query.text for query in batch], queries=True)
            for query, vector in zip(batch, vectors, strict=True):
                near = self._vectors.nearest(vector, k, reader.keys(query.filter) if query.filter else None)
                results.append(best((Hit(reader.passage(key), settle(score)) for key, score in near), k))
            return results

        with self._reading():
            return search_by_mode(mode or self._settings.mode, bm25, dense, queries, k)

    def holds(self, words: Sequence[str]) -> list[bool]:
        with self._reading():
            return list(map(self._open()[1].holds, words))

    def probe(self, probes: Sequence[Probe], k: int) -> list[list[Hit]]:
        with self._reading():
            reader = self._open()[1]
            return [reader.probe(p, k) if p.candidates else reader.search(p.context, {}, 1) for p in probes]

    def has_document(self, doc: str) -> bool:
        with self._reading():
            return self._open()[1].has_document(doc)

    def close(self) -> None:
        self._opened = None

    def _saved(self) -> dict[str, Any]:
        """``index.json``, if it is readable and was written for this format and analysis."""
        try:
            saved = read_json(self._folder / "index.json")
            state = State(**saved["state"])
            return saved if (state.format, state.layout) == (FORMAT, self._layout) else {}
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def _save(self, state: State, terms: str, vectors: str) -> None:
        write_json(self._folder / "index.json", {"state": asdict(state), "terms": terms, "vectors": vectors})

    def _intact(self, terms: str) -> Reader | None:
        folder = self._folder / terms
        while terms:
            commit = stamp(folder / "meta.json")
            with suppress(OSError, ValueError, KeyError, TypeError, SearchError), self._reading():
                self._verifier.verify(folder)
                return Reader(folder, self._planner.analysis)
            if stamp(folder / "meta.json") == commit:  # or else another process's commit removed a file meanwhile
                break
        return None

    def _open(self) -> tuple[State, Reader]:
        """Follows a sync by another process, and notices a file that has changed under it."""
        saved, opened = self._saved(), self._opened
        vectors = stamp(self._folder / self._vectors_name) if self._vectors_name else None
        if not opened or (opened.saved, opened.vectors) != (saved, vectors) or not self._verifier.is_current():
            self._opened = None
            reader = self._intact(saved.get("terms", ""))
            if reader is None or (self._vectors_name and not self._has_vectors(saved, reader)):
                raise self._unusable()
            self._opened = opened = _Opened(saved, vectors, reader)
        return State(**saved["state"]), opened.reader

    def _has_vectors(self, saved: dict[str, Any], reader: Reader) -> bool:
        is_named = saved.get("vectors") == self._vectors_name
        return is_named and np.array_equal(np.sort(self._vectors.keys()), np.sort(reader.keys()))

    def _unusable(self) -> SearchError:
        return SearchError(
            f"The index in {self._folder} is missing, unfinished, damaged or built with other settings. "
            "Build it again with `selfrag refresh` or `selfrag run`."
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """A panic in tantivy would pass ``except Exception``. Its class cannot be imported."""
        try:
            yield
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            self._opened, self._verifier = None, Verifier()
            raise self._unusable() from error

    def _write(self, scan: Scan, terms: str | None) -> str:
        """Apply a scan to a folder of terms, or to a new one, and return its name."""
        saved = self._saved()
        if terms is None:
            terms = "terms-b" if self._in_use() == "terms-a" else "terms-a"
            shutil.rmtree(self._folder / terms, ignore_errors=True)
        unfinished = replace(State(**saved["state"]), digest=None) if saved else State(self._layout)
        writer = open_writer(self._folder / terms, self._planner.analysis)
        try:
            for entry in scan:
                writer.add_document(document(entry, self._settings, self._planner.analysis))
            if gone := scan.gone():
                writer.delete_documents_by_query(with_keys(gone))
            if saved.get("terms") == terms:
                self._save(unfinished, terms, "")
            writer.commit()
        finally:
            writer.wait_merging_threads()  # also drops the writer's lock, and anything not committed
        self._save(unfinished, terms, "")
        for name in ("meta.json", ".managed.json"):  # tantivy lets only their owner read these
            shutil.copymode(self._folder / "index.json", self._folder / terms / name)
        return terms

    def _in_use(self) -> str | None:
        """The folder of terms that readers use, whatever their settings."""
        try:
            return str(read_json(self._folder / "index.json")["terms"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _sweep(self, terms: str) -> None:
        for path in self._folder.glob("terms-[ab]"):
            if path.name != terms:
                shutil.rmtree(path)
        for path in (*self._folder.glob("vectors-*"), *self._folder.glob(".vectors-*.tmp")):
            if path.name != self._vectors_name:
                path.unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "sync.lock"):
                yield
        except OSError as error:
            raise SearchError(
                f"Cannot update the index in {self._folder}: {error}. Check that it is writable and has room."
            ) from error
