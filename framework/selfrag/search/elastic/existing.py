"""A team's own index as corpus and retriever. Only searches and field look-ups are ever sent to it."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from urllib.parse import quote

from selfrag.errors import SearchError, SettingsError, suggest
from selfrag.files import fingerprint, read_json, to_json, write_json
from selfrag.records import Hit, Passage, Query
from selfrag.search.elastic.connection import Connection, Json
from selfrag.search.elastic.existing_documents import filter_values, to_passages
from selfrag.search.elastic.mappings import MAX_HITS, any_of
from selfrag.search.entries import FORMAT, State, check_filters, restore
from selfrag.search.protocol import PassageSource, SyncReport
from selfrag.search.query import HEADING_WEIGHT, Planner
from selfrag.search.ranking import best, search_by_mode, sum_by_passage
from selfrag.settings.schema import IndexSettings
from selfrag.text.analyzer import clean

_WORDS_AT_ONCE = 100  # their analyser may make several terms of each, and a server allows 1,024


def scan_existing(settings: IndexSettings) -> Iterator[Passage]:
    """Every passage, in the order of documents' ids, whatever order the server keeps."""
    # An unnamed SQLite database is a temporary file, so the sort needs little memory.
    with closing(_Source(settings)) as source, closing(sqlite3.connect("")) as spool:
        spool.execute("create table passages (id primary key, doc, source_id, place, stored)")
        for hit in source.documents():
            passages = enumerate(to_passages(hit, source.fields))
            rows = [(p.id, p.doc, hit["_id"], position, to_json(p)) for position, p in passages]
            spool.executemany("insert or ignore into passages values (?, ?, ?, ?, ?)", rows)
        for (stored,) in spool.execute("select stored from passages order by doc, source_id, place, id"):
            yield restore(stored)


def existing_fingerprint(settings: IndexSettings) -> str:
    """Changes with the field mapping and with the mapped fields' content, all of which it reads."""
    with closing(_Source(settings)) as source:
        content = sum(int(fingerprint(hit["_id"], hit.get("_source")), 16) for hit in source.documents())
        return fingerprint(1, source.fields, content)  # not the index format: that must not rebuild a corpus


class _Source:
    def __init__(self, settings: IndexSettings) -> None:
        if not settings.existing or not settings.url:
            raise SettingsError("index.existing names an index on a server. Set it together with index.url.")
        self.fields = fields = settings.existing
        self.server = Connection(settings)
        self.path = quote(fields.name, safe="*,")
        self.mapped_fields = sorted(
            {fields.text, fields.title, fields.doc, fields.url, *fields.filters.values()} - {""}
        )

    @cached_property
    def types(self) -> Json:
        """The types of each field. A wrong name is refused here, as a server would just find nothing."""
        capabilities = self.server.call("GET", f"/{self.path}/_field_caps?fields=*", missing_ok=True)
        if not capabilities or not capabilities["indices"]:
            raise SearchError(f'{self.server.url} has no index "{self.fields.name}". Correct index.existing.name.')
        types = capabilities["fields"]
        for name in self.mapped_fields:
            if name not in types or {"object", "nested"} & set(types[name]):
                valid = [n for n, kinds in types.items() if n[0] != "_" and not {"object", "nested"} & set(kinds)]
                raise SettingsError(
                    f'index.existing: "{self.fields.name}" has no field "{name}". {suggest(name, valid)}'
                )
        return types

    def documents(self) -> Iterator[Json]:
        return self.server.scroll(self.path, [name for name in self.mapped_fields if name in self.types])

    def close(self) -> None:
        self.server.close()


class ExistingSearch:
    """The team's analysers score documents. A long one's score goes to its best passage, and less to the others."""

    def __init__(self, settings: IndexSettings, folder: Path) -> None:
        if settings.mode != "bm25":
            raise SettingsError(
                'An existing index is never written to, so it gets no vectors. Set index.mode = "bm25".'
            )
        self._source = _Source(settings)
        self._fields = self._source.fields
        self._planner = Planner(settings)
        self._title_weight = HEADING_WEIGHT * settings.title_boost if self._fields.title else 0
        self._path = folder / "existing.json"
        self._layout = fingerprint(FORMAT, self._fields)

    def digest(self) -> str | None:
        return self._state().digest

    def sync(self, passages: PassageSource, digest: str) -> SyncReport:
        """Only notes, in the local folder, which corpus was read from the index."""
        if self.digest() != digest:
            write_json(self._path, asdict(State(self._layout, digest, sum(1 for _ in passages()))))
        return SyncReport(0, 0, self._state().total)

    def search(self, queries: Sequence[Query], k: int, mode: str = "") -> list[list[Hit]]:
        check_filters(queries, sorted({"doc", *self._fields.filters}))
        return search_by_mode("bm25", self._bm25, self._bm25, queries, k)

    def close(self) -> None:
        self._source.close()

    def _state(self) -> State:
        try:
            state = State(**read_json(self._path))
        except (OSError, ValueError, TypeError):
            return State(self._layout)
        return state if state.layout == self._layout else State(self._layout)

    def _bm25(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        # The margin is for ties, for blank documents, and for filters that an analysed field matches too widely.
        common = {"size": min(2 * k + 32, MAX_HITS), "_source": self._source.mapped_fields, "track_total_hits": False}
        words = [self._words(query.text) for query in queries]
        groups = [self._queries(query_words, query) for query_words, query in zip(words, queries, strict=True)]
        raw = iter(self._source.server.search(self._source.path, [{"query": q, **common} for q in chain(*groups)]))
        results = []
        for query, query_words, group in zip(queries, words, groups, strict=True):
            terms = self._terms(" ".join(query_words))
            hits = [hit for document in chain(*islice(raw, len(group))) for hit in self._hits(document, query, terms)]
            results.append(best(sum_by_passage(hits), k))
        return results

    def _words(self, text: str) -> list[str]:
        """What the planner would search for, spelled as typed: their analyser may keep "3.5" or "a_b" whole."""
        analysis = self._planner.analysis
        planned = [word for clause in self._planner.plan(text) for word in clause.words if analysis.term(word)]
        terms = set(map(analysis.term, planned))
        typed = [
            run[i : i + 64] for run in text.encode(errors="replace").decode().split() for i in range(0, len(run), 64)
        ]
        kept = [run for run in typed if terms & self._terms(run)]
        covered = self._terms(" ".join(kept))
        return list(dict.fromkeys(kept + [word for word in planned if analysis.term(word) not in covered]))

    def _terms(self, text: str) -> set[str]:
        return set(map(self._planner.analysis.term, self._planner.analysis.words(text))) - {""}

    def _queries(self, words: list[str], query: Query) -> list[Json]:
        types = self._source.types
        fields = [self._fields.text] + [f"{self._fields.title}^{self._title_weight}"] * bool(self._title_weight)
        groups: list[list[str]] = []
        size = _WORDS_AT_ONCE
        for word in words:
            if size >= _WORDS_AT_ONCE:
                groups.append([])
                size = 0
            groups[-1].append(word)
            size += len(self._planner.analysis.words(word))
        options = {"fields": fields, "type": "most_fields", "lenient": True}
        exact: list[Json] = [{"exists": {"field": self._fields.text}}]
        for key, value in query.filter.items():
            field = self._fields.doc if key == "doc" else self._fields.filters[key]
            ways: list[Json] = [{"ids": {"values": [value]}}] if value and (key == "doc" or field == "_id") else []
            if field and field != "_id":
                whole = f"{field}.keyword" if f"{field}.keyword" in types and len(value) <= 256 else field
                ways.append({"match": {whole: {"query": value, "operator": "and", "lenient": True}}})
            exact.append({"bool": {"should": ways or [{"match_none": {}}]}})
        return any_of([{"multi_match": {"query": " ".join(group), **options}} for group in groups], exact, 1)

    def _hits(self, document: Json, query: Query, terms: set[str]) -> list[Hit]:
        passages = to_passages(document, self._fields)
        if not passages or any(v not in filter_values(document, self._fields, k) for k, v in query.filter.items()):
            return []
        analyze = self._planner.analysis.analyzer.analyze
        matched = [sorted(terms.intersection(analyze(clean(passage.text)))) for passage in passages]
        frequencies = Counter(chain(*matched))
        weights = [sum(frequencies[term] ** -0.5 for term in passage_terms) for passage_terms in matched]
        if not (top := max(weights)):  # found by its title, or by a term that only their analyser makes
            return [Hit(passages[0], document["_score"])]
        return [Hit(p, document["_score"] * (w / top)) for p, w in zip(passages, weights, strict=True) if w]
