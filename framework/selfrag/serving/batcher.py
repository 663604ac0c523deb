"""Dynamic batching: each request decodes in its own thread, and one thread runs their model calls in batches.

An engine that batches continuously is called from the requests' own threads instead.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, TypeVar

from selfrag.errors import Damaged, FilterError, SearchError, Unreachable
from selfrag.files import fingerprint
from selfrag.run.cached import CallKind, Version
from selfrag.serving.memory import tidy
from selfrag.strategies.plans import Batch

T = TypeVar("T")
R = TypeVar("R")

CACHE_SIZE = 4096
# An index on a server can change without notice.
CACHE_SECONDS = 900.0
# How long a batch waits for the requests that are between two calls.
BATCH_WAIT_SECONDS = 0.05
# A fault lapses, since a server that reports one may get no further request with which to show that it has recovered.
FAULT_SECONDS = 30.0
STUCK_SECONDS = 600.0
# Freed pages must be mapped again, so memory is tidied in a pause, and without one only after so many results.
IDLE_SECONDS, TIDY_WHEN_IDLE, TIDY_WHEN_BUSY = 0.2, 32, 256


class ClientDisconnected(Exception):
    """The client has disconnected."""


class Crashed(RuntimeError):
    """A model or an index raised what ``except Exception`` lets through, as a panic in a Rust library does."""


@dataclass
class Ticket:
    """One request. ``computed`` counts its cache misses, and ``left`` says that its client has disconnected."""

    left: bool = False
    computed: int = 0


@dataclass(eq=False)
class _Call:
    kind: str
    compute: Callable[[Sequence[Any]], Sequence[Any]]
    items: dict[str, Any]
    ticket: Ticket
    results: dict[str, Any] = field(default_factory=dict)
    error: BaseException | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Batcher:
    """A ``CallCache`` in memory, so a question that is asked again with other weights needs no model."""

    def __init__(self) -> None:
        self._changed, self._local = threading.Condition(), threading.local()
        self._waiting: list[_Call] = []
        self._cache: OrderedDict[str, tuple[float, Any]] = OrderedDict()
        self._active, self._wrappers = 0, count()
        self._worker: threading.Thread | None = None
        self._faults: dict[str, tuple[float, BaseException]] = {}
        self._busy_since: dict[_Call, float] = {}
        self._own_thread: Collection[CallKind[Any, Any]] = ()

    def leave_to_engine(self, *kinds: CallKind[Any, Any]) -> None:
        """Calls of these kinds do not wait for a batch from now on. What computes them must be safe for threads."""
        self._own_thread = kinds

    def fault(self) -> BaseException | None:
        """Why requests cannot be answered now, whatever they ask; None if they can."""
        now = time.monotonic()
        with self._changed:
            if now - (since := min(self._busy_since.values(), default=now)) > STUCK_SECONDS:
                return TimeoutError(f"One batch has been running for {now - since:.0f} seconds.")
            return next((error for at, error in self._faults.values() if now - at < FAULT_SECONDS), None)

    @contextmanager
    def serving(self, ticket: Ticket) -> Iterator[None]:
        """Within this block, calls from this thread belong to the ticket."""
        self._local.ticket = ticket
        with self._changed:
            self._active += 1
        try:
            yield
        finally:
            with self._changed:
                self._active -= 1
                self._changed.notify_all()

    def abandon(self, ticket: Ticket) -> None:
        """Cancel the request's waiting call. One that is in a running batch ends with that batch."""
        with self._changed:
            ticket.left = True
            for call in [call for call in self._waiting if call.ticket is ticket]:
                self._waiting.remove(call)
                call.done.set()

    def forget(self) -> None:
        with self._changed:
            self._cache.clear()
            self._faults.clear()

    def wrap(self, kind: CallKind[T, R], _: Version, compute: Batch[T, R], /) -> Callable[[Sequence[T]], list[R]]:
        """Calls to the same wrapper share their batches."""
        return partial(self._call, kind, f"{kind.name}/{next(self._wrappers)}", compute)

    def _call(self, kind: CallKind[T, R], name: str, compute: Batch[T, R], items: Sequence[T]) -> list[R]:
        keys, ticket = [fingerprint(name, item) for item in items], self._local.ticket
        with self._changed:
            cached = self._lookup(keys)
            call = _Call(
                name, compute, {k: item for k, item in zip(keys, items, strict=True) if k not in cached}, ticket
            )
            is_needed = bool(call.items and not ticket.left)
            ticket.computed += len(call.items) * is_needed
            if waits := is_needed and kind not in self._own_thread:
                self._waiting.append(call)
                self._changed.notify_all()
                if not (self._worker and self._worker.is_alive()):
                    self._worker = threading.Thread(target=self._work, name="selfrag-models", daemon=True)
                    self._worker.start()
        if waits:
            call.done.wait()
        elif is_needed:
            self._execute([call])
        if ticket.left or call.error:
            raise ClientDisconnected if ticket.left or not call.error else call.error
        return [cached[key] if key in cached else call.results[key] for key in keys]

    def _lookup(self, keys: Sequence[str]) -> dict[str, Any]:
        oldest, cached = time.monotonic() - CACHE_SECONDS, {}
        for key in keys:
            if key in self._cache and self._cache[key][0] > oldest:
                self._cache.move_to_end(key)
                cached[key] = self._cache[key][1]
        return cached

    def _work(self) -> None:
        results = 0
        while True:
            results += self._run_next()
            with self._changed:
                is_idle = not self._changed.wait_for(lambda: self._waiting, IDLE_SECONDS)
            if results >= (TIDY_WHEN_IDLE if is_idle else TIDY_WHEN_BUSY):
                tidy()
                results = 0

    def _run_next(self) -> int:
        """Run the oldest call with all others of its kind, and count their items."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            self._changed.wait_for(
                lambda: len(self._waiting) + len(self._busy_since) >= self._active, BATCH_WAIT_SECONDS
            )
            calls = [call for call in self._waiting if call.kind == self._waiting[0].kind]
            self._waiting = [call for call in self._waiting if call not in calls]
        if calls:
            self._execute(calls)
        return sum(len(call.items) for call in calls)

    def _execute(self, calls: list[_Call]) -> None:
        """Each call ends, whatever is raised."""
        with self._changed:
            self._busy_since[calls[0]] = time.monotonic()
            self._changed.notify_all()
        try:
            self._run(calls)
        except BaseException as error:
            crash = Crashed(f"{type(error).__name__}: {error}")
            crash.__cause__ = error
            self._fail(calls, crash)
        finally:
            with self._changed:
                del self._busy_since[calls[0]]
            for call in calls:
                call.done.set()

    def _run(self, calls: list[_Call]) -> None:
        items = {key: item for call in calls for key, item in call.items.items()}
        try:
            results = dict(zip(items, calls[0].compute(list(items.values())), strict=True))
        except Exception as error:
            # One request's fault must not fail the others. An index or a server that is down is down for all.
            if isinstance(error, SearchError | Unreachable | Damaged) and not isinstance(error, FilterError):
                self._fail(calls, error)
            elif len(calls) == 1:
                calls[0].error = error
            else:
                for call in calls:
                    if not call.ticket.left:
                        self._run([call])
            return
        with self._changed:
            self._faults.pop(calls[0].kind, None)
            for key, result in results.items():
                self._cache[key] = time.monotonic(), result
                self._cache.move_to_end(key)
            while len(self._cache) > CACHE_SIZE:
                self._cache.popitem(last=False)
        for call in calls:
            call.results = results

    def _fail(self, calls: list[_Call], error: BaseException) -> None:
        with self._changed:
            self._faults[calls[0].kind] = time.monotonic(), error
        for call in calls:
            call.error = error
