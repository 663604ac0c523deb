"""Adaptive-RAG (Jeong et al. 2024): a router picks no retrieval, one step of it, or several."""

from collections.abc import Callable

from selfrag.decoding.beam import Decoded
from selfrag.records import Passage
from selfrag.strategies.plans import Episode, Plan, Thresholds, cited
from selfrag.strategies.refrag import drafts

MAX_STEPS = 3


def one_step(episode: Episode, _: Thresholds) -> Plan[Decoded]:
    """Plain RAG on the best passage."""
    return (yield from _iterative(episode, 1))


def multi_step(episode: Episode, _: Thresholds) -> Plan[Decoded]:
    return (yield from _iterative(episode, MAX_STEPS))


# Cheapest first, in the order of the router's classes.
ROUTES: dict[str, Callable[[Episode, Thresholds], Plan[Decoded]]] = {
    "no retrieval": drafts,
    "one step": one_step,
    "several steps": multi_step,
}
USUAL_ROUTE = 1


def adaptive(episode: Episode, thresholds: Thresholds) -> Plan[Decoded]:
    """Another route than one step is taken only if the router gives it more than ``router_above``."""
    probabilities = yield from episode.call(episode.tools.route, episode.query.text)
    best = max(range(len(ROUTES)), key=probabilities.__getitem__)
    name, route = list(ROUTES.items())[best if probabilities[best] > thresholds["router_above"] else USUAL_ROUTE]
    shown = ", ".join(f"{r} {p:.2f}" for r, p in zip(ROUTES, probabilities, strict=True))
    episode.log("route", f"Took {name}. The router gave {shown}.")
    return (yield from route(episode, thresholds))


def _iterative(episode: Episode, max_steps: int) -> Plan[Decoded]:
    """Each further step searches with the last answer, adds the best new passage, and answers from all of them."""
    passages, generation = list[Passage](), None
    for _ in range(max_steps):
        hits = yield from episode.search(generation.text if generation else "")
        if not (new := [hit.passage for hit in hits if hit.passage not in passages][:1]):
            break
        passages, last = passages + new, generation
        generation = yield from episode.write(passages)
        episode.log("answer", f'From {len(passages)} passage{"s" * (len(passages) > 1)}: "{generation.text}"')
        if last and last.text == generation.text:
            break
    if generation is None:
        return (yield from episode.finish((), ()))
    return (yield from episode.finish([cited(generation.text, passages)], generation.probabilities))
