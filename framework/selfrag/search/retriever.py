"""From questions to ranked passages: query expansion, the index, the reranker."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from selfrag.domain.plugin import Task
from selfrag.errors import SettingsError
from selfrag.records import HIDDEN, Hit, Query
from selfrag.search.method import SearchMethod
from selfrag.search.protocol import Index
from selfrag.search.ranking import best
from selfrag.search.typos import Speller

if TYPE_CHECKING:
    from selfrag.models.pair_models import Reranker

# How far down to look for distinct texts, where the top is full of copies.
_MAX_FETCH = 2000
# New scores for hits of the first stage, each with its query.
Rescore = Callable[[Sequence[tuple[str, Hit]]], list[float]]


class Retriever:
    def __init__(
        self,
        index: Index,
        task: Task,
        glossary: Mapping[str, str],
        *,
        rerank: bool = True,
        pool: int = 0,
        adapted: Rescore | None = None,
    ) -> None:
        """At least ``pool`` hits are ranked for a query. ``adapted`` takes the place of ``search.reranker``."""
        self._adapted = adapted if rerank else None
        self.index = index
        self._task = task
        self._glossary = glossary
        self._speller = Speller(task.settings.index, index)
        self._depth = max(pool, task.settings.search.depth)
        self._mode, self._reranker_name = "", task.settings.search.reranker if rerank else ""
        self._reranker: Reranker | None = None

    def using(self, method: SearchMethod) -> Self:
        """The same retriever with another mode and reranker."""
        other = copy(self)
        other._mode, other._reranker_name, other._reranker = method.mode, method.reranker, None
        other._adapted = self._adapted if method.reranker == self._reranker_name else None
        return other

    def _rerank(self, hits: Sequence[tuple[str, Hit]]) -> list[float]:
        from selfrag.models.pair_models import Reranker

        device, precision = self._task.settings.device, self._task.settings.engine.precision
        self._reranker = self._reranker or Reranker.shared(self._reranker_name, device, precision)
        return self._reranker.scores([(query, hit.passage.content) for query, hit in hits])

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        """Up to ``k`` passages of distinct text for each query. Up to ``search.depth``, a larger k only adds hits."""
        queries = self._speller.correct(queries)  # first, as a typo misleads the hook and the reranker too
        rankings = self._distinct([self._expanded(query) for query in queries], max(k, self._depth))
        if (self._adapted or self._reranker_name) and any(rankings):
            pairs = [(q.text, h) for q, hits in zip(queries, rankings, strict=True) for h in _with_rank_scores(hits)]
            scores = iter((self._adapted or self._rerank)(pairs))
            rankings = [best([self._rescored(hit, next(scores)) for hit in hits], len(hits)) for hits in rankings]
        return [_with_rank_scores(hits)[: max(k, 0)] for hits in rankings]

    def _rescored(self, hit: Hit, score: float) -> Hit:
        """The critic learnt to order one question's hits, so the first stage still says best whether any is good."""
        return Hit(hit.passage, score, first_stage_score=hit.score if self._adapted else None)

    def _expanded(self, query: Query) -> Query:
        expand = self._task.hooks.get("expand_query") if self._task.settings.index.hooks else None
        text = expand(query.text, self._glossary) if expand else query.text
        if not isinstance(text, str):
            raise SettingsError(
                f"{self._task.hooks.path}: expand_query returned {type(text).__name__}. Return the words as one string."
            )
        return replace(query, text=text)

    def _distinct(self, queries: Sequence[Query], depth: int) -> list[list[Hit]]:
        rankings: list[list[Hit]] = [[] for _ in queries]
        hidden = [set(query.filter.get(HIDDEN, "").split()) for query in queries]
        queries = [replace(q, filter={key: value for key, value in q.filter.items() if key != HIDDEN}) for q in queries]
        pending, fetch = list(range(len(queries))), depth
        while pending:
            found = self.index.search([queries[i] for i in pending], fetch, self._mode)
            results = dict(zip(pending, found, strict=True))
            for i, hits in results.items():
                firsts: dict[str, Hit] = {}
                for hit in (hit for hit in hits if hit.passage.id not in hidden[i]):
                    firsts.setdefault(" ".join(hit.passage.text.split()), hit)
                rankings[i] = list(firsts.values())[:depth]
            pending = [i for i in pending if len(rankings[i]) < depth and len(results[i]) == fetch < _MAX_FETCH]
            fetch = min(4 * fetch, _MAX_FETCH)
        return rankings


def _with_rank_scores(hits: list[Hit]) -> list[Hit]:
    """Set ``rank_score`` to the min-max normalised score. ``hits`` come best first."""
    if not hits:
        return []
    high, low = hits[0].score, hits[-1].score
    return [replace(hit, rank_score=(hit.score - low) / (high - low) if high > low else 1.0) for hit in hits]
