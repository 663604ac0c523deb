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
    from selfrag.models.cross_encoder import Reranker


@dataclass(frozen=True)
class FactSearch:
    """A retriever over facts. Scores are the reranker's, as for passages, or with no reranker the term overlap."""

    facts: Index
    settings: Settings

    @cached_property
    def _reranker(self) -> "Reranker":
        from selfrag.models.cross_encoder import Reranker

        return Reranker.shared(self.settings.search.reranker, self.settings.device)

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        config = self.settings.facts
        nearest = self.facts.search([replace(query, filter={}) for query in queries], config.nearest)
        candidates = [
            [
                hit.passage
                for hit in hits
                # A fact has a source and no metadata, so it can match no other filter.
                if query.filter in ({}, {"doc": hit.passage.doc})
                and is_on_topic(hit.passage.text, query.text, config.overlap)
            ]
            for query, hits in zip(queries, nearest, strict=True)
        ]
        pairs = [(query.text, fact.text) for query, facts in zip(queries, candidates, strict=True) for fact in facts]
        reranks = pairs and self.settings.search.reranker
        scores = iter(self._reranker.scores(pairs) if reranks else [question_overlap(*pair) for pair in pairs])
        scored = ([Hit(as_evidence(fact.text, fact.doc), next(scores)) for fact in facts] for facts in candidates)
        return [sorted(hits, key=lambda hit: -hit.score)[:k] for hits in scored]
