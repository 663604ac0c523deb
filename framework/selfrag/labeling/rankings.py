"""The lists on which the IsRel critic learns to rerank: a question, and the hits of the first-stage search."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrag.labeling.examples import COPIED, SHARED
from selfrag.records import Hit, Question
from selfrag.text.words import coverage

HARD_NEGATIVES, UNANSWERABLE_NEGATIVES = 4, 3


@dataclass(frozen=True)
class Ranking:
    """``hits`` are in the first stage's order. ``relevant`` says of each whether it holds the evidence."""

    question: str
    hits: tuple[Hit, ...]
    relevant: tuple[bool, ...]

    def only(self, places: Sequence[int]) -> "Ranking":
        return replace(self, hits=tuple(self.hits[i] for i in places), relevant=tuple(self.relevant[i] for i in places))


def ranking_of(question: Question, hits: Sequence[Hit], closed: bool) -> Ranking | None:
    """None if the search missed the evidence, as no order of these hits is then better than another.

    A hit that repeats the answer and is not marked as evidence may be a false negative, and is left out.
    """
    kept = []
    for hit in hits:
        held = max((coverage(answer, hit.passage.text) for answer in question.answers if not closed), default=0.0)
        is_evidence = hit.passage.id in question.gold if question.gold else held >= COPIED
        if is_evidence or held < SHARED:
            kept.append((hit, is_evidence))
    relevant = tuple(is_evidence for _, is_evidence in kept)
    if not kept or (question.answers and not any(relevant)):
        return None
    return Ranking(question.text, tuple(hit for hit, _ in kept), relevant)


def for_training(ranking: Ranking, rng: random.Random) -> Ranking:
    """The best hit with evidence, the hardest negatives and one of the rest. A whole list would cost twice as much."""
    negatives = [place for place, is_evidence in enumerate(ranking.relevant) if not is_evidence]
    if not any(ranking.relevant):
        return ranking.only(negatives[:UNANSWERABLE_NEGATIVES])
    hard, rest = negatives[: HARD_NEGATIVES - 1], negatives[HARD_NEGATIVES - 1 :]
    return ranking.only(sorted([ranking.relevant.index(True), *hard, *rng.sample(rest, min(len(rest), 1))]))


def reciprocal_rank(ranking: Ranking, scores: Sequence[float]) -> float:
    """One over the place of the first evidence, when the hits are sorted by ``scores``."""
    order = sorted(range(len(scores)), key=lambda place: -scores[place])
    return next((1 / place for place, index in enumerate(order, 1) if ranking.relevant[index]), 0.0)
