"""Whether a question could be answered now."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import httpx

from selfrag.progress import warn
from selfrag.serving.service import Service

WAIT_SECONDS = 3.0
# The route needs no key, so calling it often must not load the servers behind it.
FRESH_SECONDS = 1.0


class _Check:
    """Runs in its own thread, and never twice at once. One that ``may_be_slow`` keeps its last result meanwhile."""

    def __init__(self, name: str, probe: Callable[[], object], *, may_be_slow: bool = False) -> None:
        self.name, self._probe, self._may_be_slow = name, probe, may_be_slow
        self._thread = ThreadPoolExecutor(1, "selfrag-health")
        self._running: Future[None] | None = None
        self._began, self._ended, self._passed = 0.0, 0.0, True

    async def passes(self) -> bool:
        if not self._running or (self._running.done() and time.monotonic() - self._ended >= FRESH_SECONDS):
            self._began, self._running = time.monotonic(), self._thread.submit(self._run)
        left = max(self._began + WAIT_SECONDS - time.monotonic(), 0.0)
        await asyncio.wait([asyncio.wrap_future(running := self._running)], timeout=left)
        return self._passed and (running.done() or self._may_be_slow)

    def _run(self) -> None:
        try:
            self._probe()
            self._passed = True
        except BaseException as error:  # a panic in the index's library is no Exception
            if self._passed:
                warn(f"/health fails on {self.name}: {error}")
            self._passed = False
        self._ended = time.monotonic()


class Monitor:
    def __init__(self, service: Service) -> None:
        self._checks = [
            _Check("the index", service.probe_index),
            _Check("the models", service.probe_models, may_be_slow=True),
            *(_Check("a model's server", partial(_reach, url)) for url in service.model_servers),
        ]

    async def failing(self) -> list[str]:
        """The parts that do not work. Their causes go to the log, as they name the team's servers and folders."""
        results = await asyncio.gather(*(check.passes() for check in self._checks))
        return [check.name for check, passed in zip(self._checks, results, strict=True) if not passed]


def _reach(url: str) -> None:
    """No key is sent, so a refusal shows as well as a list does that the server is up."""
    reply = httpx.get(f"{url.rstrip('/')}/models", timeout=WAIT_SECONDS)
    if reply.is_server_error:
        reply.raise_for_status()
