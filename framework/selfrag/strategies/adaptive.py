"""Adaptive-RAG (Jeong et al. 2024): a router picks no retrieval, one step of it, or several."""

from collections.abc import Callable

from selfrag.decoding.beam import Decoded
from selfrag.records import Passage
from selfrag.strategies.plans import Attempt, Plan, Thresholds, cited
from selfrag.strategies.refrag import drafts

MOST_STEPS = 3


def one_step(attempt: Attempt, _: Thresholds) -> Plan[Decoded]:
    """Plain RAG on the best passage."""
    return (yield from _in_steps(attempt, 1))


def multi_step(attempt: Attempt, _: Thresholds) -> Plan[Decoded]:
    return (yield from _in_steps(attempt, MOST_STEPS))


# Cheapest first, in the order of the router's classes.
ROUTES: dict[str, Callable[[Attempt, Thresholds], Plan[Decoded]]] = {
    "no retrieval": drafts,
    "one step": one_step,
    "several steps": multi_step,
}
USUAL_ROUTE = 1


def adaptive(attempt: Attempt, thresholds: Thresholds) -> Plan[Decoded]:
    """Another route than one step is taken only if the router gives it more than ``router_above``."""
    chances = yield from attempt.call(attempt.tools.route, attempt.query.text)
    best = max(range(len(ROUTES)), key=chances.__getitem__)
    name, route = list(ROUTES.items())[best if chances[best] > thresholds["router_above"] else USUAL_ROUTE]
    attempt.tell(
        "route",
        f"Took {name}. The router gave {', '.join(f'{r} {p:.2f}' for r, p in zip(ROUTES, chances, strict=True))}.",
    )
    return (yield from route(attempt, thresholds))


def _in_steps(attempt: Attempt, most: int) -> Plan[Decoded]:
    """Each further step searches with the last answer, adds the best new passage, and answers from all of them."""
    read, written = list[Passage](), None
    for _ in range(most):
        hits = yield from attempt.search(written.text if written else "")
        if not (new := [hit.passage for hit in hits if hit.passage not in read][:1]):
            break
        read, last = read + new, written
        written = yield from attempt.write(read)
        attempt.tell("answer", f'From {len(read)} passage{"s" * (len(read) > 1)}: "{written.text}"')
        if last and last.text == written.text:
            break
    if written is None:
        return attempt.conclude((), ())
    return attempt.conclude([cited(written.text, read)], written.probabilities)
