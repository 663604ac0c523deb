"""Adapting a run's search: the lists that its IsRel critic trains on, and whether that critic then reranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from statistics import fmean
from typing import TYPE_CHECKING

from selfrag.decoding.protocols import Retriever
from selfrag.labeling.rankings import Ranking, ranking_of, reciprocal_rank
from selfrag.records import Case, Hit, Query, Question
from selfrag.run.stored_run import StoredRun
from selfrag.search.critic_reranker import CriticReranker
from selfrag.segments import Probs

if TYPE_CHECKING:
    from selfrag.models.critic import Critic

RERANKING = "reranking"  # its key among the metrics of the relevance critic
DEV_LISTS = 100
FIRST_STAGE_WEIGHTS = (4.0, 2.0, 8.0, 16.0, 0.0)  # the one that it was trained with wins a tie


@dataclass(frozen=True)
class RerankingChoice:
    """Mean reciprocal ranks, from 0 to 100, over ``n`` dev questions whose evidence the first stage finds.

    ``before`` is that of ``search.reranker``, or of the first stage where there is none.
    """

    lists: int
    n: int
    first_stage: float
    before: float
    critic: float
    first_stage_weight: float
    reranks: bool


def adapts_search(run: StoredRun) -> bool:
    """Synthetic questions echo their passage, so they cannot show whether a reranker serves real ones better."""
    adapt = run.settings.search.adapt
    return run.settings.generator.train and (
        adapt == "always" or (adapt == "auto" and bool(run.corpus.report.questions["dev"]))
    )


def rankings(run: StoredRun, first_stage: Retriever, questions: Sequence[Question]) -> list[Ranking]:
    results = first_stage.retrieve([Query(q.text, q.filter) for q in questions], run.settings.search.depth)
    closed = run.settings.answer.style == "closed"
    return [each for q, hits in zip(questions, results, strict=True) if (each := ranking_of(q, hits, closed))]


def choose_reranker(
    dev: Sequence[Ranking],
    trained_on: int,
    critic: Callable[[Sequence[Case]], Sequence[Probs]],
    pretrained: Callable[[Sequence[tuple[str, str]]], list[float]] | None,
) -> RerankingChoice:
    """The critic reranks only if it orders the hits of dev better than the search does without it."""
    dev = [ranking for ranking in dev if any(ranking.relevant)][:DEV_LISTS]
    hits = [(ranking.question, hit) for ranking in dev for hit in ranking.hits]

    def mean_reciprocal_rank(scores: Sequence[float]) -> float:
        remaining = iter(scores)
        return 100 * fmean([reciprocal_rank(each, list(islice(remaining, len(each.hits)))) for each in dev] or [0])

    first_stage = before = mean_reciprocal_rank([hit.rank_score for _, hit in hits])
    if pretrained:
        before = mean_reciprocal_rank(pretrained([(query, hit.passage.content) for query, hit in hits]))
    graded = cache(critic)
    by_weight = {
        weight: mean_reciprocal_rank(CriticReranker(lambda cases: graded(tuple(cases)), weight)(hits))
        for weight in FIRST_STAGE_WEIGHTS
    }
    weight, best = max(by_weight.items(), key=lambda item: item[1])
    return RerankingChoice(trained_on, len(dev), first_stage, before, best, weight, best > before)


def reranking_choice(run: StoredRun) -> RerankingChoice | None:
    """None unless the run's critic reranks. A reranker that the caller names takes its place."""
    if run.settings.search.adapt == "never" or "search.reranker" in run.overridden:
        return None
    record = run.folder.record("critic")
    stored = record.metrics.get("relevance", {}).get(RERANKING) if record else None
    return RerankingChoice(**stored) if stored and stored["reranks"] else None


def critic_reranker(run: StoredRun) -> Callable[[Sequence[tuple[str, Hit]]], list[float]] | None:
    """Its model loads on the first search."""

    @cache
    def critic() -> "Critic":
        from selfrag.models.critic import Critic

        config = run.folder.finished("critic").parsed_settings().critic
        return Critic(run.folder / "critic", config, run.settings.device, run.settings.engine.precision, quiet=True)

    choice = reranking_choice(run)
    return CriticReranker(lambda cases: critic().probabilities(cases), choice.first_stage_weight) if choice else None
