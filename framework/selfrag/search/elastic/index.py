"""Our index on Elasticsearch or OpenSearch.

Readers use an alias, which points at one of two indexes. A rebuild fills the other and then moves the alias. The
state lies in the mapping's ``_meta``, and holds no digest while an update is under way, so a killed sync is finished
by the next.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from typing import TypeVar

from filelock import FileLock

from selfrag.errors import SearchError
from selfrag.files import cache_dir, fingerprint
from selfrag.models.embedder import Embedder
from selfrag.records import Hit, Query
from selfrag.search.elastic import mappings
from selfrag.search.elastic.connection import Connection, Json
from selfrag.search.entries import MAX_DEAD_SHARE, Entry, Scan, State, check_filters, restore, text_layout
from selfrag.search.protocol import PassageSource, SyncReport
from selfrag.search.query import Planner, Probe
from selfrag.search.ranking import FUSION_DEPTH, best, search_by_mode, sum_by_passage
from selfrag.settings.schema import IndexSettings

T = TypeVar("T")
_BULK_SIZE = 500


@dataclass(frozen=True, slots=True)
class _Live:
    """The index behind the alias. It has no state if other settings built it."""

    name: str
    state: State | None
    dead: int


class ServerIndex:
    def __init__(self, settings: IndexSettings, name: str, embedder: Embedder) -> None:
        self._settings = settings
        self._server = Connection(settings)
        self._planner = Planner(settings)
        self._embedder = embedder
        self._dense = settings.mode != "bm25"
        self._layout = fingerprint(text_layout(settings, self._planner.analysis), self._dense and embedder.identity)
        safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:100]
        self.alias = settings.prefix + (safe if safe == name else f"{safe}-{fingerprint(name)[:8]}")

    def digest(self) -> str | None:
        live = self._live()
        return live.state.digest if live and live.state else None

    def sync(self, passages: PassageSource, digest: str) -> SyncReport:
        if (live := self._live()) and live.state and live.state.digest == digest:
            return SyncReport(0, 0, live.state.total)
        with FileLock(cache_dir() / "locks" / fingerprint(self._server.url, self.alias)):
            live = self._live()
            if live and live.state:
                index, dead = live.name, live.dead
                self._server.call("POST", f"/{index}/_refresh")  # a killed sync may have left writes unseen
                indexed = {int(hit["_id"]) for hit in self._server.scroll(index, source=False)}
                self._save(index, replace(live.state, digest=None), dead)
            else:
                index, dead, indexed = self._create(live), 0, set()
            scan = Scan(passages(), indexed)
            self._add(index, scan)
            gone = scan.gone()
            dead += len(gone)
            if gone:
                self._save(index, replace(scan.state(self._layout, digest), digest=None), dead)
            for keys in _batches(map(str, gone)):
                self._server.bulk(index, [[{"delete": {"_id": key}}] for key in keys], keys)
            if dead > MAX_DEAD_SHARE * len(scan.seen):
                index, dead = self._compact(index, live), 0
            self._server.call("POST", f"/{index}/_refresh")
            self._save(index, scan.state(self._layout, digest), dead)
            if not live or live.name != index:
                actions = [{"remove": {"index": live.name, "alias": self.alias}}] if live else []
                actions.append({"add": {"index": index, "alias": self.alias}})
                self._server.call("POST", "/_aliases", {"actions": actions})
            self._drop(self._other(index))
        return SyncReport(len(scan.seen - indexed), len(gone), len(scan.seen))

    def search(self, queries: Sequence[Query], k: int, mode: str = "") -> list[list[Hit]]:
        check_filters(queries, self._state().filter_keys)
        return search_by_mode(mode or self._settings.mode, self._bm25, self._nearest, queries, k)

    def has_document(self, doc: str) -> bool:
        self._state()
        return bool(self._server.search(self.alias, [mappings.any_hit(*mappings.exact({"doc": doc}))])[0])

    def holds(self, words: Sequence[str]) -> list[bool]:
        self._state()
        searches = [mappings.any_hit({"multi_match": {"query": word, "fields": ["body", "heading"]}}) for word in words]
        return list(map(bool, self._server.search(self.alias, searches)))

    def probe(self, probes: Sequence[Probe], k: int) -> list[list[Hit]]:
        searches = [mappings.probe_search(probe, self._planner.analysis, k) for probe in probes]
        return [list(map(_hit, hits)) for hits in self._server.search(self.alias, searches)]

    def close(self) -> None:
        self._server.close()

    def _state(self) -> State:
        live = self._live()
        if not live or not live.state:
            raise SearchError(
                f'The index "{self.alias}" at {self._server.url} is missing, unfinished or built with other settings. '
                "Build it again with `selfrag refresh` or `selfrag run`."
            )
        return live.state

    def _bm25(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        groups = []
        for query in queries:
            clauses = self._planner.plan(query.text)
            depth = k if len(clauses) <= mappings.MAX_CLAUSES else max(k, FUSION_DEPTH)
            groups.append(mappings.bm25_searches(clauses, query.filter, depth))
        responses = iter(self._server.search(self.alias, list(chain(*groups))))
        return [best(sum_by_passage(map(_hit, chain(*islice(responses, len(group))))), k) for group in groups]

    def _nearest(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        vectors = self._embedder.embed([query.text for query in queries], queries=True)
        has_knn = self._server.client.has_knn
        searches = [mappings.dense_search(v, q.filter, k, has_knn) for q, v in zip(queries, vectors, strict=True)]
        responses = self._server.search(self.alias, searches)
        return [best((replace(hit, score=2 * hit.score - 1) for hit in map(_hit, hits)), k) for hits in responses]

    def _meta(self, name: str) -> tuple[str, Json] | None:
        """The real name of an index or alias, and our ``_meta`` on it. Refuses one that we did not make."""
        response = self._server.call("GET", f"/{name}/_mapping", missing_ok=True)
        if not response:
            return None
        index, body = next(iter(response.items()))
        meta = body["mappings"].get("_meta", {}).get("selfrag")
        if len(response) > 1 or not meta or index not in (f"{self.alias}.a", f"{self.alias}.b"):
            raise SearchError(
                f'"{name}" at {self._server.url} was not made by selfrag, which will not touch it. '
                "Choose another index.prefix, or read that index through index.existing."
            )
        return index, json.loads(meta)

    def _live(self) -> _Live | None:
        if not (named_meta := self._meta(self.alias)):
            return None
        index, meta = named_meta
        fits = meta.get("state", {}).get("layout") == self._layout
        return _Live(index, State(**meta["state"]) if fits else None, meta.get("dead", 0))

    def _save(self, index: str, state: State, dead: int) -> None:
        self._server.call("PUT", f"/{index}/_mapping", {"_meta": _state_meta(state, dead)})

    def _other(self, index: str | None) -> str:
        return f"{self.alias}.b" if index == f"{self.alias}.a" else f"{self.alias}.a"

    def _drop(self, index: str) -> None:
        if self._meta(index):
            self._server.call("DELETE", f"/{index}", missing_ok=True)

    def _create(self, live: _Live | None) -> str:
        index = self._other(live.name if live else None)
        self._drop(index)
        width = self._embedder.width if self._dense else 0
        meta = _state_meta(State(self._layout), 0)
        body = mappings.index_body(self._planner.analysis, width, self._server.client.has_knn, meta)
        try:
            self._server.call("PUT", f"/{index}", body | {"settings": body["settings"] | mappings.SHARDING})
        except SearchError as error:
            # Only the root page says beforehand that a project is serverless, and an API key may not read it.
            if "serverless mode" not in str(error):
                raise
            self._server.call("PUT", f"/{index}", body)
        return index

    def _add(self, index: str, entries: Iterable[Entry]) -> None:
        analysis, has_knn = self._planner.analysis, self._server.client.has_knn
        for batch in _batches(entries):
            vectors = self._embedder.embed([entry.passage.content for entry in batch]) if self._dense else None
            actions = [
                [
                    {"index": {"_id": str(entry.key)}},
                    mappings.document(
                        entry, self._settings, analysis, None if vectors is None else vectors[i], has_knn
                    ),
                ]
                for i, entry in enumerate(batch)
            ]
            self._server.bulk(index, actions, [f'a passage of "{entry.passage.doc}"' for entry in batch])

    def _compact(self, index: str, live: _Live | None) -> str:
        """Copy the live documents, vectors included. A merge would not do: servers keep deletions for recovery."""
        self._server.call("POST", f"/{index}/_refresh")
        copy = self._create(live)
        for hits in _batches(self._server.scroll(index, source=mappings.FIELDS)):
            actions = [[{"index": {"_id": hit["_id"]}}, hit["_source"]] for hit in hits]
            self._server.bulk(copy, actions, [hit["_source"]["id"] for hit in hits])
        return copy


def _state_meta(state: State, dead: int) -> Json:
    # One string, so that a server can only replace it whole.
    return {"selfrag": json.dumps({"state": asdict(state), "dead": dead})}


def _hit(raw: Json) -> Hit:
    return Hit(restore(raw["_source"]["passage"]), raw["_score"])


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _BULK_SIZE)):
        yield batch
