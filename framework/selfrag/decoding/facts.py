"""Verified facts in retrieval and in decoding. A ``Conflicts`` function decides what contradicts which fact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from selfrag.decoding.protocols import Check, Conflicts, Retriever
from selfrag.files import fingerprint
from selfrag.records import Conflict, Hit, Passage, Query
from selfrag.settings.schema import DecodingSettings
from selfrag.text.highlight import supporting_spans
from selfrag.text.sentences import sentence_around
from selfrag.text.words import keywords, terms, words

# How far down a search may look for passages to take the place of those that contradict a fact.
RESERVE = 8
LIKELY = 0.5
FACT_TITLE = "Verified fact"
SHORT_WORDS = 12
CLEAR_LEAD = 2.0  # in the reranker's logits


@dataclass(frozen=True)
class Facts:
    """``search`` retrieves the facts related to a question. If ``reranked``, they score on the passages' scale.

    From a score of ``answer_score``, a fact may be the answer to a question. With 0, none is.
    """

    conflicts: Conflicts
    search: Retriever | None = None
    reranked: bool = False
    answer_score: float = 0.0


def as_evidence(fact: str, source: str) -> Passage:
    return Passage(fingerprint(fact), source, FACT_TITLE, fact)


@dataclass(frozen=True)
class VerifiedRetriever:
    """Ranks by α · similarity + β · verification, where verification is 1 - P(the passage contradicts a fact).

    The ``rank_score`` of a hit is that sum less β, so it is unchanged for a passage that contradicts nothing. Facts
    related to the question are ranked among the passages. A fact that a passage likely contradicts ranks at least where
    that passage did, since there may be no newer passage to read. A fact that answers the question is returned
    without the passages, so that nothing outscores it.
    """

    retriever: Retriever
    facts: Facts
    w: DecodingSettings

    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        return [hits for hits, _ in self.retrieve_with_demoted(queries, k)]

    def retrieve_with_demoted(self, queries: Sequence[Query], k: int) -> list[tuple[list[Hit], list[Hit]]]:
        """For each query, the top k hits and the hits that were demoted for likely contradicting a fact.

        A check can only lower a passage. So only the top k are checked, until no unchecked passage is among them.
        """
        pools, checked = self.retriever.retrieve(queries, max(k, RESERVE)), dict[Check, Conflict | None]()
        related = self.facts.search.retrieve(queries, RESERVE) if self.facts.search else [[] for _ in queries]
        fact_hits = [
            [self._as_ranked_hit(fact, pool) for fact in facts] for facts, pool in zip(related, pools, strict=True)
        ]
        while True:
            ranked = [self._ranked(q.text, p, s, checked) for q, p, s in zip(queries, pools, fact_hits, strict=True)]
            top_hits = ((query.text, h.passage) for query, hits in zip(queries, ranked, strict=True) for h in hits[:k])
            unchecked = list(
                {(q, p.text): 0 for q, p in top_hits if (q, p.text) not in checked and p.title != FACT_TITLE}
            )
            if not unchecked:
                break
            checked.update(zip(unchecked, self.facts.conflicts(unchecked), strict=True))
        return [
            (
                ([fact for fact in facts if self._answers(query.text, fact, pool)] or hits)[:k],
                [hit for hit in hits if hit.conflict and hit.conflict.chance >= LIKELY],
            )
            for query, pool, facts, hits in zip(queries, pools, fact_hits, ranked, strict=True)
        ]

    def _answers(self, question: str, fact: Hit, pool: Sequence[Hit]) -> bool:
        """It leads the passages clearly, or scores high and has each of the question's terms that the best one has."""
        if not (self.facts.reranked and self.facts.answer_score):
            return False
        if fact.score >= max(pool[0].score if pool else 0.0, 0.0) + CLEAR_LEAD:
            return True
        lacked = terms(" ".join(keywords(question))) - terms(fact.passage.text)
        return fact.score >= self.facts.answer_score and not (pool and lacked & terms(pool[0].passage.text))

    def _as_ranked_hit(self, fact: Hit, pool: Sequence[Hit]) -> Hit:
        """Give a fact the score and the similarity that it would have had as a passage in ``pool``."""
        if not self.facts.reranked:
            return Hit(fact.passage, pool[0].score if pool else fact.score, self.w.alpha * fact.score)
        if not pool or fact.score >= pool[0].score:
            return Hit(fact.passage, fact.score, self.w.alpha)
        best, last = pool[0], pool[-1]
        slope = (best.rank_score - last.rank_score) / (best.score - last.score) if best.score > last.score else math.inf
        return Hit(fact.passage, fact.score, self.w.alpha * max(best.rank_score - slope * (best.score - fact.score), 0))

    def _ranked(
        self, question: str, pool: Sequence[Hit], fact_hits: Sequence[Hit], checked: dict[Check, Conflict | None]
    ) -> list[Hit]:
        hits, facts = list[Hit](), {hit.passage.text: hit for hit in fact_hits}
        for hit in pool:
            conflict, similarity = checked.get((question, hit.passage.text)), self.w.alpha * hit.rank_score
            hits.append(
                Hit(hit.passage, hit.score, similarity - self.w.beta * (conflict.chance if conflict else 0), conflict)
            )
            if conflict and conflict.chance >= LIKELY:
                raised = Hit(as_evidence(conflict.fact, conflict.source), hit.score, similarity)
                facts[conflict.fact] = max(facts.get(conflict.fact, raised), raised, key=lambda each: each.rank_score)
        return sorted([*facts.values(), *hits], key=lambda hit: -hit.rank_score)


@lru_cache(maxsize=16384)
def claim_of(question: str, text: str, passage: str) -> str:
    """The claim to verify for a candidate. A short answer is expanded to the sentence that it quotes."""
    spans = supporting_spans(text, passage)
    if len(spans) == 1 and words(passage[slice(*spans[0])]) == words(text):
        return sentence_around(passage, *spans[0])
    return f"{question} {text}" if len(words(text)) < SHORT_WORDS else text
