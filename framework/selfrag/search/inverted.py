"""One tantivy index in a folder: its schema, and BM25 over the passages that it holds now."""

import math
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import tantivy
from tantivy import Occur, Query

from selfrag.files import read_json
from selfrag.records import Filter, Hit, Passage
from selfrag.search.analysis import Analysis
from selfrag.search.entries import Entry, restore, searched_fields, tags
from selfrag.search.query import Clause, Probe
from selfrag.search.ranking import best, settle
from selfrag.search.segment_files import committed_files
from selfrag.settings.schema import IndexSettings

_WRITER_BYTES = 256_000_000


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("body", tokenizer_name="words")
    builder.add_text_field("heading", tokenizer_name="words")
    builder.add_text_field("tags", tokenizer_name="raw", index_option="basic")
    builder.add_integer_field("key", indexed=True, fast=True)
    builder.add_integer_field("id_start", fast=True)
    builder.add_bytes_field("passage", stored=True)
    return builder.build()


SCHEMA = _schema()


def open_writer(folder: Path, analysis: Analysis) -> tantivy.IndexWriter:
    folder.mkdir(exist_ok=True)
    index = tantivy.Index(SCHEMA, str(folder))
    index.config_reader("manual")
    index.register_tokenizer("words", analysis.analyzer)
    # A kill during a commit leaves lists of deletions under the very names that the next commit will want.
    used = committed_files(folder)
    for path in folder.glob("*.del"):
        if path not in used:
            path.unlink()
    # One thread always lays the same passages out in the same way.
    return index.writer(_WRITER_BYTES, num_threads=1)


def document(entry: Entry, settings: IndexSettings, analysis: Analysis) -> tantivy.Document:
    id_start = int.from_bytes(entry.passage.id.encode(errors="replace")[:7].ljust(7, b"\0"))
    values = {"key": entry.key, "id_start": id_start, "passage": entry.stored.encode()}
    return tantivy.Document.from_dict(values | searched_fields(entry.passage, settings, analysis), SCHEMA)


def with_keys(keys: Sequence[int]) -> Query:
    return Query.term_set_query(SCHEMA, "key", keys)


class Reader:
    """A snapshot of the last commit. ``live`` counts its passages, and ``dead`` those deleted but not merged away."""

    def __init__(self, folder: Path, analysis: Analysis) -> None:
        self._analysis = analysis
        try:
            self._searcher = _searcher(folder)
        except ValueError:
            # tantivy writes a lock file even to read. Links in a folder of our own let it read a read-only one.
            with tempfile.TemporaryDirectory() as links:
                for path in folder.resolve().iterdir():
                    if path.suffix != ".lock":
                        Path(links, path.name).symlink_to(path)
                self._searcher = _searcher(Path(links))
        self.live = self._searcher.num_docs
        self.dead = sum(segment["max_doc"] for segment in read_json(folder / "meta.json")["segments"]) - self.live
        self._idfs = lru_cache(maxsize=50_000)(self._count_idfs)

    def keys(self, conditions: Filter | None = None) -> list[int]:
        query = _filtered(Query.all_query(), conditions or {})
        limit = max(self._count(query), 1)
        return [key for key, _ in self._searcher.search(query, limit, count=False, order_by_field="key").hits]

    def passage(self, key: int) -> Passage:
        return self._restore(self._searcher.search(Query.term_query(SCHEMA, "key", key), 1).hits[0][1])

    def has_document(self, doc: str) -> bool:
        return self._has("tags", *tags({"doc": doc}))

    def holds(self, word: str) -> bool:
        return any(self._has(field, self._analysis.term(word)) for field in ("body", "heading"))

    def probe(self, probe: Probe, k: int) -> list[Hit]:
        terms = list({self._analysis.term(words[0]) for words in probe.candidates if len(words) == 1})
        phrases = self._any([Clause("body", words, 1.0) for words in probe.candidates if len(words) > 1])
        required = Query.const_score_query(Query.term_set_query(SCHEMA, "body", terms).or_should_match(phrases), 0.0)
        return self._top(Query.boolean_query([(Occur.Must, required), (Occur.Should, self._any(probe.context))]), k)

    def search(self, clauses: Sequence[Clause], conditions: Filter, k: int) -> list[Hit]:
        return self._top(_filtered(self._any(clauses), conditions), k) if clauses else []

    def _has(self, field: str, term: str) -> bool:
        frequency = self._searcher.doc_freq(field, term)  # which counts deleted passages too
        return frequency > self.dead or bool(frequency and self._count(Query.term_query(SCHEMA, field, term, "basic")))

    def _any(self, clauses: Sequence[Clause]) -> Query:
        return Query.boolean_query([(Occur.Should, self._query(clause)) for clause in clauses])

    def _top(self, query: Query, k: int) -> list[Hit]:
        if not self.live:
            return []
        k = min(k, self.live)
        limit = 2 * k + 16
        while True:  # until every passage that ties with the k-th is fetched
            results = self._searcher.search(query, limit, count=False).hits
            if len(results) < limit or settle(results[-1][0]) < settle(results[k - 1][0]):
                break
            limit *= 16
        if not results:
            return []
        # The start of each id is at hand, so a tie among thousands is cut down before any passage is read.
        starts = self._searcher.fast_field_values("id_start", [address for _, address in results])
        ranks = [(-settle(score), start) for (score, _), start in zip(results, starts, strict=True)]
        last = sorted(ranks)[:k][-1]
        kept = ((rank, address) for rank, (_, address) in zip(ranks, results, strict=True) if rank <= last)
        return best((Hit(self._restore(address), -rank[0]) for rank, address in kept), k)

    def _query(self, clause: Clause) -> Query:
        terms = [(position, term) for position, word in enumerate(clause.words) if (term := self._analysis.term(word))]
        if len(terms) == 1:
            query = Query.term_query(SCHEMA, clause.field, terms[0][1], index_option="freq")
        else:
            query = Query.phrase_query(SCHEMA, clause.field, [*terms])
        weight = clause.weight
        if self.dead:  # tantivy's document frequencies count deleted passages until a merge drops them
            true, skewed = map(sum, zip(*(self._idfs(clause.field, term) for _, term in terms), strict=True))
            weight *= true / skewed
        return Query.boost_query(query, weight)

    def _count_idfs(self, field: str, term: str) -> tuple[float, float]:
        true = _idf(self._count(Query.term_query(SCHEMA, field, term, index_option="basic")), self.live)
        return true, _idf(self._searcher.doc_freq(field, term), self.live + self.dead)

    def _count(self, query: Query) -> int:
        return self._searcher.search(query, 1).count  # type: ignore[attr-defined]

    def _restore(self, address: tantivy.DocAddress) -> Passage:
        return restore(bytes(self._searcher.doc(address)["passage"][0]).decode())


def _searcher(folder: Path) -> tantivy.Searcher:
    index = tantivy.Index.open(str(folder))
    index.config_reader("manual")
    return index.searcher()


def _idf(frequency: int, total: int) -> float:
    return math.log(1 + (max(total - frequency, 0) + 0.5) / (frequency + 0.5))


def _filtered(query: Query, conditions: Filter) -> Query:
    exact = [Query.const_score_query(Query.term_query(SCHEMA, "tags", tag, "basic"), 0.0) for tag in tags(conditions)]
    return Query.boolean_query([(Occur.Must, part) for part in (query, *exact)]) if exact else query
