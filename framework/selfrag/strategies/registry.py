"""The strategies by name, with what each needs and the thresholds that dev chooses among."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from selfrag.decoding.beam import Decoded
from selfrag.strategies.adaptive import adaptive, one_step
from selfrag.strategies.conversations import Decode, conversing
from selfrag.strategies.crag import crag, self_crag
from selfrag.strategies.flare import flare
from selfrag.strategies.plans import Episode, Plan, Thresholds, run_plans
from selfrag.strategies.refrag import drafts, refrag
from selfrag.strategies.self_search import self_search

SELF_RAG = "self-rag"


@dataclass(frozen=True)
class Strategy:
    """``needs`` is the stage that must have finished. ``grid`` has the thresholds to try, the default first."""

    decode: Decode
    needs: str = "index"
    reads_probabilities: bool = False
    grid: Sequence[Thresholds] = field(default_factory=lambda: [{}])


def planned(plan: Callable[[Episode, Thresholds], Plan[Decoded]]) -> Decode:
    return conversing(lambda queries, tools, at: run_plans([plan(Episode(tools, q), at) for q in queries], tools))


def _crag_grid(*strips: int) -> list[Thresholds]:
    """The lowest levels are for a critic that is never sure, under which every question would fall back."""
    levels = (0.6, 0.1), (0.9, 0.5), (0.2, 0.05)
    return [{"crag_upper": up, "crag_lower": low, "crag_strips": n} for up, low in levels for n in strips]


STRATEGIES = {
    SELF_RAG: Strategy(lambda queries, tools, _: tools.self_rag(queries), "generator"),
    "one-step": Strategy(planned(one_step)),
    "refrag": Strategy(planned(refrag), reads_probabilities=True, grid=[{"refrag_margin": m} for m in (0.1, 0.0, 0.4)]),
    "refrag-drafts": Strategy(planned(drafts)),
    "crag": Strategy(planned(crag), grid=_crag_grid(2, 1)),
    "self-crag": Strategy(conversing(self_crag), "generator", grid=_crag_grid(1)),
    "flare": Strategy(planned(flare), reads_probabilities=True, grid=[{"flare_below": p} for p in (0.8, 0.4, 1.0)]),
    "adaptive-rag": Strategy(planned(adaptive), grid=[{"router_above": p} for p in (0.5, 0.0, 0.8)]),
    "self-search": Strategy(planned(self_search), "self_search"),
}
