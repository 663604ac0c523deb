"""Run many generator coroutines side by side, so that their model calls share batches."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

R = TypeVar("R")
BatchFunction = Callable[[Sequence[Any]], Sequence[Any]]
# Yields a function with some inputs, and is sent one output for each input.
Coroutine = Generator[tuple[BatchFunction, Sequence[Any]], Sequence[Any], R]


def run_batched(coroutines: Sequence[Coroutine[R]], deferred: Sequence[BatchFunction] = ()) -> list[R]:
    """Run every coroutine to its end, and return their results in order.

    Each step calls one function on the inputs of all coroutines that wait for it, in the order of ``coroutines``.
    A ``deferred`` function is called only when nothing waits for any other, or for one earlier in ``deferred``, so that
    its batch is as full as it can be.
    """
    results: dict[int, R] = {}
    waiting: dict[int, tuple[BatchFunction, Sequence[Any]]] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(coroutines)))
    while True:
        for index, reply in replies.items():
            try:
                waiting[index] = coroutines[index].send(reply)
            except StopIteration as stop:
                results[index] = stop.value
        if not waiting:
            return [results[index] for index in range(len(coroutines))]
        function = min((f for f, _ in waiting.values()), key=lambda f: deferred.index(f) if f in deferred else -1)
        inputs = {index: waiting.pop(index)[1] for index in sorted(waiting) if waiting[index][0] == function}
        outputs = iter(function([item for items in inputs.values() for item in items]))
        replies = {index: [next(outputs) for _ in items] for index, items in inputs.items()}
