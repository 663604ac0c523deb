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
from selfrag.search.elastic.mappings import MAX_CLAUSES, MAX_HITS, any_hit, any_of
from selfrag.search.entries import FORMAT, State, check_filters, restore
from selfrag.search.protocol import PassageSource, SyncReport
from selfrag.search.query import HEADING_WEIGHT, Planner, Probe
from selfrag.search.ranking import best, search_by_mode, sum_by_passage
from selfrag.settings.schema import ExistingIndex, IndexSettings
from selfrag.text.analyzer import clean

_WORDS_AT_ONCE = 100  # their analyser may make several terms of each, and a server allows 1,024
_TEXT_TYPES = {"text", "match_only_text", "keyword"}


def scan_existing(settings: IndexSettings) -> Iterator[Passage]:
    """Every passage, in the order of documents' ids, whatever order the server keeps."""
    # An unnamed SQLite database is a temporary file, so the sort needs little memory.
    with closing(_Source(settings)) as source, closing(sqlite3.connect("")) as spool:
        spool.execute("create table passages (id primary key, doc, source_id, place, stored)")
        for hit in source.documents():
            passages = enumerate(to_passages(hit, source.stored))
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

    @cached_property
    def types(self) -> Json:
        """The types of each field. A wrong name is refused here, as a server would just find nothing."""
        capabilities = self.server.call("GET", f"/{self.path}/_field_caps?fields=*", missing_ok=True)
        if not capabilities or not capabilities["indices"]:
            raise SearchError(f'{self.server.url} has no index "{self.fields.name}". Correct index.existing.name.')
        types = capabilities["fields"]
        for name in _names(self.fields):
            if name not in types or {"object", "nested"} & set(types[name]):
                valid = [n for n, kinds in types.items() if n[0] != "_" and not {"object", "nested"} & set(kinds)]
                raise SettingsError(
                    f'index.existing: "{self.fields.name}" has no field "{name}". {suggest(name, valid)}'
                )
        return types

    @cached_property
    def stored(self) -> ExistingIndex:
        """Where each field lies in ``_source``. A multi-field, such as "product.keyword", has its parent's value."""

        def path(name: str) -> str:
            parent = name.rpartition(".")[0]
            has_value = parent in self.types and not {"object", "nested", "flattened", "flat_object"} & set(
                self.types[parent]
            )
            return parent if has_value else name

        paths = {key: path(getattr(self.fields, key)) for key in ("text", "title", "doc", "url")}
        filters = {key: path(name) for key, name in self.fields.filters.items()}
        return self.fields.model_copy(update={**paths, "filters": filters})

    def documents(self) -> Iterator[Json]:
        return self.server.scroll(self.path, [name for name in _names(self.stored) if name in self.types])

    def match(self, field: str, words: str, boost: float = 1.0) -> Json:
        """A field gets a query of its own, as ``multi_match`` cannot search a semantic_text one.

        From 8.18 such a field is reported as text and takes ``match``. Leniency would hide a refusal, so it is kept
        for the types, such as numbers, that words may not parse as.
        """
        kinds = set(self.types[field])
        if "semantic_text" in kinds:
            return {"semantic": {"field": field, "query": words, "boost": boost}}
        return {
            "match": {field: {"query": words, "boost": boost} | ({} if kinds <= _TEXT_TYPES else {"lenient": True})}
        }

    def close(self) -> None:
        self.server.close()


def _names(fields: ExistingIndex) -> list[str]:
    return sorted({fields.text, fields.title, fields.doc, fields.url, *fields.filters.values()} - {""})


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

    def has_document(self, doc: str) -> bool:
        return False

    def holds(self, words: Sequence[str]) -> list[bool]:
        if not set(self._source.types[self._fields.text]) <= _TEXT_TYPES:
            return [True] * len(words)  # a semantic field has no words to compare with
        searches = [any_hit(self._match(word)) for word in words]
        return list(map(bool, self._source.server.search(self._source.path, searches)))

    def probe(self, probes: Sequence[Probe], k: int) -> list[list[Hit]]:
        """Their terms are unknown to us, so the server's fuzzy matching finds the documents to read."""
        searches, text, stored = [], self._fields.text, self._source.stored
        for probe in probes:
            words = dict.fromkeys(word for clause in probe.context[:MAX_CLAUSES] for word in clause.words)
            query: Json = self._match(" ".join(list(words)[:_WORDS_AT_ONCE])) if words else {"match_none": {}}
            if probe.candidates:
                near: list[Json] = [{"match": {text: {"query": probe.word, "fuzziness": 1}}}]
                halves = (" ".join(candidate) for candidate in probe.candidates if len(candidate) > 1)
                near += [{"match": {text: {"query": pair, "operator": "and"}}} for pair in halves]
                query = {"bool": {"filter": {"bool": {"should": near}}, "should": query}}
            searches.append({"query": query, "size": k if probe.candidates else 1, "_source": _names(stored)})
        results = self._source.server.search(self._source.path, searches)
        return [[Hit(p, hit["_score"]) for hit in hits for p in to_passages(hit, stored)] for hits in results]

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
        common = {"size": min(2 * k + 32, MAX_HITS), "_source": _names(self._source.stored), "track_total_hits": False}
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
        clauses = [clause for clause in self._planner.plan(text) if not clause.whole]
        planned = [word for clause in clauses for word in clause.words if analysis.term(word)]
        terms = set(map(analysis.term, planned))
        typed = [
            run[i : i + 64] for run in text.encode(errors="replace").decode().split() for i in range(0, len(run), 64)
        ]
        kept = [run for run in typed if terms & self._terms(run)]
        covered = self._terms(" ".join(kept))
        return list(dict.fromkeys(kept + [word for word in planned if analysis.term(word) not in covered]))

    def _terms(self, text: str) -> set[str]:
        return set(map(self._planner.analysis.term, self._planner.analysis.words(text))) - {""}

    def _match(self, words: str) -> Json:
        weights = [(self._fields.text, 1.0), (self._fields.title, self._title_weight)]
        return {"bool": {"should": [self._source.match(field, words, weight) for field, weight in weights if weight]}}

    def _queries(self, words: list[str], query: Query) -> list[Json]:
        types, stored = self._source.types, self._source.stored
        groups: list[list[str]] = []
        size = _WORDS_AT_ONCE
        for word in words:
            if size >= _WORDS_AT_ONCE:
                groups.append([])
                size = 0
            groups[-1].append(word)
            size += len(self._planner.analysis.words(word))
        exact: list[Json] = [{"exists": {"field": self._fields.text}}]
        for key, value in query.filter.items():
            field = self._fields.doc if key == "doc" else self._fields.filters[key]
            ways: list[Json] = [{"ids": {"values": [value]}}] if value and (key == "doc" or field == "_id") else []
            if field and field != "_id":
                whole = f"{field}.keyword" if f"{field}.keyword" in types else field
                if len(value) > 256:  # which a keyword made by dynamic mapping does not index
                    whole = stored.doc if key == "doc" else stored.filters[key]
                ways.append({"match": {whole: {"query": value, "operator": "and", "lenient": True}}})
            exact.append({"bool": {"should": ways or [{"match_none": {}}]}})
        return any_of([self._match(" ".join(group)) for group in groups], exact, 1)

    def _hits(self, document: Json, query: Query, terms: set[str]) -> list[Hit]:
        stored = self._source.stored
        passages = to_passages(document, stored)
        if not passages or any(v not in filter_values(document, stored, k) for k, v in query.filter.items()):
            return []
        analyze = self._planner.analysis.analyzer.analyze
        matched = [sorted(terms.intersection(analyze(clean(passage.text)))) for passage in passages]
        frequencies = Counter(chain(*matched))
        weights = [sum(frequencies[term] ** -0.5 for term in passage_terms) for passage_terms in matched]
        if not (top := max(weights)):  # found by its title, or by a term that only their analyser makes
            return [Hit(passages[0], document["_score"])]
        return [Hit(p, document["_score"] * (w / top)) for p, w in zip(passages, weights, strict=True) if w]
