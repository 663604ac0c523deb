"""Our index in a server's language: mappings, analysers, documents and queries. Only vectors differ by server."""

from collections.abc import Sequence

import numpy as np

from selfrag.records import Filter
from selfrag.search.analysis import Analysis
from selfrag.search.elastic.connection import Json
from selfrag.search.entries import Entry, searched_fields, tags
from selfrag.search.query import Clause, Probe
from selfrag.settings.schema import IndexSettings
from selfrag.text.analyzer import MAX_WORD_BYTES

FIELDS = ["id", "tags", "heading", "body", "passage", "vector"]
MAX_HITS = 10_000  # a server's default result window
MAX_CLAUSES = 500  # a server allows 1,024 by default
# One shard, as BM25's statistics are per shard. Elastic's serverless projects manage both, and refuse them.
SHARDING = {"number_of_shards": 1, "auto_expand_replicas": "0-1"}

# Without a vector type, a vector is a field of many numbers, which a script sees in ascending order. Adding 4 i to
# component i of a unit vector makes that order the right one.
_STRIDE = 4
_COSINE = f"""
def stored = doc['vector']; double sum = 0;
for (int i = 0; i < stored.size(); i++) {{
  sum += ((double) stored.get(i) - {_STRIDE} * i) * (double) params.query.get(i);
}}
return Math.max(0.0, (1 + sum) / 2);
"""


def index_body(analysis: Analysis, width: int, has_knn: bool, meta: Json) -> Json:
    """``width`` is the embedding dimension; 0 for none."""
    filters: Json = {"short": {"type": "length", "max": MAX_WORD_BYTES}}
    if analysis.stopwords:
        filters["stopwords"] = {"type": "stop", "stopwords": analysis.stopwords}
    if analysis.stemmer != "none":
        filters["stems"] = {"type": "snowball", "language": analysis.stemmer.capitalize()}
    analyzer = {"type": "custom", "tokenizer": "words", "filter": ["lowercase", "asciifolding", *filters]}
    fields: Json = {
        "id": {"type": "keyword"},
        "tags": {"type": "keyword", "doc_values": False},
        "heading": {"type": "text", "analyzer": "words"},
        "body": {"type": "text", "analyzer": "words"},
        "passage": {"type": "keyword", "index": False, "doc_values": False},
    }
    if width and has_knn:
        graph = {"type": "hnsw", "m": 16, "ef_construction": 100}  # named, as newer defaults quantise
        fields["vector"] = {
            "type": "dense_vector",
            "dims": width,
            "index": True,
            "similarity": "cosine",
            "index_options": graph,
        }
    elif width:
        fields["vector"] = {"type": "double", "index": False}
    return {
        "settings": {
            "analysis": {
                "tokenizer": {"words": {"type": "pattern", "pattern": r"[\p{IsAlphabetic}\p{N}]+", "group": 0}},
                "filter": filters,
                "analyzer": {"words": analyzer},
            },
        },
        "mappings": {"dynamic": "strict", "_meta": meta, "properties": fields},
    }


def document(
    entry: Entry, settings: IndexSettings, analysis: Analysis, vector: np.ndarray | None, has_knn: bool
) -> Json:
    fields = {"id": entry.passage.id, "passage": entry.stored, **searched_fields(entry.passage, settings, analysis)}
    if vector is not None:
        offsets = 0 if has_knn else _STRIDE * np.arange(len(vector))
        fields["vector"] = (vector.astype(np.float64) + offsets).round(8).tolist()
    return fields


def bm25_searches(clauses: Sequence[Clause], conditions: Filter, k: int) -> list[Json]:
    """Searches whose scores add up. Only a query of hundreds of words needs more than one."""
    return [_search(query, k) for query in any_of(_phrases(clauses), exact(conditions), MAX_CLAUSES)]


def probe_search(probe: Probe, analysis: Analysis, k: int) -> Json:
    context = _phrases(probe.context[:MAX_CLAUSES])
    if not probe.candidates:
        return _search({"bool": {"should": context}} if context else {"match_none": {}}, 1)
    terms = sorted({analysis.term(words[0]) for words in probe.candidates if len(words) == 1})
    phrases = _phrases([Clause("body", words, 1.0) for words in probe.candidates if len(words) > 1])
    required = {"bool": {"should": [{"terms": {"body": terms}}, *phrases]}}
    return _search({"bool": {"filter": required, "should": context}}, k)


def any_hit(query: Json) -> Json:
    """A search that stops at its first hit, and fetches nothing."""
    return {"query": {"bool": {"filter": query}}, "size": 1, "_source": False, "track_total_hits": False}


def _phrases(clauses: Sequence[Clause]) -> list[Json]:
    return [{"match_phrase": {c.field: {"query": " ".join(c.words), "boost": c.weight}}} for c in clauses]


def any_of(parts: Sequence[Json], filters: list[Json], at_once: int) -> list[Json]:
    groups = (parts[start : start + at_once] for start in range(0, len(parts), at_once))
    return [{"bool": {"should": group, "minimum_should_match": 1, "filter": filters}} for group in groups]


def dense_search(vector: np.ndarray, conditions: Filter, k: int, has_knn: bool) -> Json:
    """Both kinds score a hit as (1 + cosine) / 2."""
    allowed = {"bool": {"filter": [{"match_all": {}}, *exact(conditions)]}}
    if not has_knn:
        script = {"source": _COSINE, "params": {"query": vector.tolist()}}
        return _search({"script_score": {"query": allowed, "script": script}}, k)
    k = min(k, MAX_HITS)
    knn: Json = {"field": "vector", "query_vector": vector.tolist(), "k": k, "filter": allowed}
    return {"knn": knn | {"num_candidates": min(max(10 * k, 200), MAX_HITS)}, "size": k, "_source": ["passage"]}


def exact(conditions: Filter) -> list[Json]:
    return [{"term": {"tags": tag}} for tag in tags(conditions)]


def _search(query: Json, k: int) -> Json:
    order = [{"_score": "desc"}, {"id": "asc"}]
    return {"query": query, "size": min(k, MAX_HITS), "sort": order, "_source": ["passage"], "track_total_hits": False}
