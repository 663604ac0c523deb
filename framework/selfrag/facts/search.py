"""Retrieve verified facts as evidence for a question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from selfrag.decoding.facts import as_evidence
from selfrag.facts.prefilter import is_on_topic, question_overlap
from selfrag.records import Hit, Query
from selfrag.search.protocol import Index
from selfrag.settings.schema import Settings

if TYPE_CHECKING:
    from selfrag.models.pair_models import Reranker


@dataclass(frozen=True)
class FactSearch:
    """A retriever over facts. Scores are the reranker's, as for passages, or with no reranker the term overlap."""

    facts: Index
    settings: Settings

    @cached_property
    def _reranker(self) -> "Reranker":
        from selfrag.models.pair_models import Reranker

        return Reranker.shared(self.settings.search.reranker, self.settings.device, self.settings.engine.precision)

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        config = self.settings.facts
        nearest = self.facts.search([replace(query, filter={}) for query in queries], config.nearest)
        # A fact in other words than the question's may still answer it, which only the reranker can tell.
        any_topic = bool(self.settings.search.reranker and config.answer_score)
        candidates = [
            [
                (hit.passage, on_topic)
                for hit in hits
                # A fact has a source and no metadata, so it can match no other filter.
                if query.filter in ({}, {"doc": hit.passage.doc})
                and ((on_topic := is_on_topic(hit.passage.text, query.text, config.overlap)) or any_topic)
            ]
            for query, hits in zip(queries, nearest, strict=True)
        ]
        pairs = [(query.text, fact.text) for query, facts in zip(queries, candidates, strict=True) for fact, _ in facts]
        reranks = pairs and self.settings.search.reranker
        scores = iter(self._reranker.scores(pairs) if reranks else [question_overlap(*pair) for pair in pairs])
        results = []
        for facts in candidates:
            scored = [(Hit(as_evidence(fact.text, fact.doc), next(scores)), on_topic) for fact, on_topic in facts]
            kept = [hit for hit, on_topic in scored if on_topic or hit.score >= config.answer_score]
            results.append(sorted(kept, key=lambda hit: -hit.score)[:k])
        return results
