"""The verified facts that may answer a question themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from selfrag.decoding.facts import as_evidence
from selfrag.facts.prefilter import bears_on, shard
from selfrag.records import Hit, Query
from selfrag.search.protocol import Index
from selfrag.settings.schema import Settings

if TYPE_CHECKING:
    from selfrag.models.cross_encoder import Reranker


@dataclass(frozen=True)
class FactSearch:
    """A hit's score is the reranker's, as a passage's is. With no reranker it is the share of the question's words."""

    facts: Index
    settings: Settings

    @cached_property
    def _reranker(self) -> "Reranker":
        from selfrag.models.cross_encoder import Reranker

        return Reranker(self.settings.search.reranker, self.settings.device)

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        own = self.settings.facts
        nearest = self.facts.search([replace(query, filter={}) for query in queries], own.nearest)
        found = [
            [
                hit.passage
                for hit in hits
                # Nothing but its source says where a fact belongs, so no other filter can hold of it.
                if query.filter in ({}, {"doc": hit.passage.doc})
                and bears_on(hit.passage.text, query.text, own.overlap)
            ]
            for query, hits in zip(queries, nearest, strict=True)
        ]
        pairs = [(query.text, fact.text) for query, facts in zip(queries, found, strict=True) for fact in facts]
        reranks = pairs and self.settings.search.reranker
        scores = iter(self._reranker.scores(pairs) if reranks else [shard(*pair) for pair in pairs])
        scored = ([Hit(as_evidence(fact.text, fact.doc), next(scores)) for fact in facts] for facts in found)
        return [sorted(hits, key=lambda hit: -hit.score)[:k] for hits in scored]
