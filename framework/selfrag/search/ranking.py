"""The order of hits, and reciprocal rank fusion."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from selfrag.records import Hit, Query

Search = Callable[[Sequence[Query], int], list[list[Hit]]]
RRF_K = 60
FUSION_DEPTH = 100


def settle(score: float) -> float:
    """Drop the last digits, which depend on the order of a float32 sum, so that equal passages tie."""
    return float(f"{score:.5g}")


def best(hits: Iterable[Hit], k: int) -> list[Hit]:
    """The top ``k`` hits, with ties in the order of their passage ids."""
    return sorted(hits, key=lambda hit: (-hit.score, hit.passage.id))[:k]


def sum_by_passage(hits: Iterable[Hit]) -> list[Hit]:
    """One hit for each passage, with the sum of its scores."""
    sums: dict[str, Hit] = {}
    for hit in hits:
        earlier = sums.get(hit.passage.id)
        sums[hit.passage.id] = replace(hit, score=hit.score + earlier.score) if earlier else hit
    return list(sums.values())


def fuse(rankings: Iterable[Sequence[Hit]], k: int) -> list[Hit]:
    """The top ``k`` hits by reciprocal rank fusion."""
    votes = (Hit(hit.passage, 1 / (RRF_K + rank)) for hits in rankings for rank, hit in enumerate(hits, 1))
    return best(sum_by_passage(votes), k)


def search_by_mode(mode: str, bm25: Search, dense: Search, queries: Sequence[Query], k: int) -> list[list[Hit]]:
    """Search by BM25, by embeddings, or in "hybrid" mode by both. A query with no letter or digit has no hits."""
    searchable = {i: query for i, query in enumerate(queries) if k > 0 and any(map(str.isalnum, query.text))}
    batch = list(searchable.values())
    if not batch:
        results = []
    elif mode == "hybrid":
        depth = max(k, FUSION_DEPTH)
        results = [fuse(pair, k) for pair in zip(bm25(batch, depth), dense(batch, depth), strict=True)]
    else:
        results = (dense if mode == "dense" else bm25)(batch, k)
    by_position = dict(zip(searchable, results, strict=True))
    return [by_position.get(i, []) for i in range(len(queries))]
