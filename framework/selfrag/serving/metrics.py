"""What the server reports to Prometheus. No label holds a client's text."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from fastapi.routing import APIRoute
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from selfrag.decoding.beam import Decoded

_SECONDS = (0.01, 0.05, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)
_TENTHS = tuple(tenth / 10 for tenth in range(1, 11))


class Metrics:
    """Each application has a registry of its own, so that one process can serve several runs."""

    def __init__(self, queue: int, under_way: Callable[[], float]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("selfrag_queue_size", "The most questions that may be under way.", registry=registry).set(queue)
        Gauge("selfrag_under_way", "The questions that are under way.", registry=registry).set_function(under_way)
        self._requests = Counter("selfrag_requests", "HTTP requests.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "selfrag_request_seconds", "The time to reply.", ["route"], buckets=_SECONDS, registry=registry
        )
        self._answers = Counter("selfrag_answers", "Questions, by outcome.", ["strategy", "outcome"], registry=registry)
        self._confidence = Histogram(
            "selfrag_confidence", "The confidence of the answers that were given.", buckets=_TENTHS, registry=registry
        )
        self._tokens = Counter("selfrag_tokens", "The tokens of all candidates, cached or not.", registry=registry)
        self._model_calls = Counter("selfrag_model_calls", "Results that were not cached.", registry=registry)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def count_answer(self, strategy: str, decoded: Decoded, doubtful: bool, model_calls: int) -> None:
        answer = decoded.answer
        self._answers.labels(
            strategy, "abstained" if answer.abstained else "doubtful" if doubtful else "answered"
        ).inc()
        if not answer.abstained:
            self._confidence.observe(answer.confidence)
        self._tokens.inc(decoded.tokens)
        self._model_calls.inc(model_calls)


@dataclass
class CountRequests:
    """ASGI middleware. A request that reaches no route of the API, as one with a wrong key, counts as "other"."""

    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status = time.perf_counter(), 499

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, noting_status)
        except Exception:
            status = 500
            raise
        finally:
            route = scope.get("route")
            name = route.path_format if isinstance(route, APIRoute) else "other"
            self.metrics.count_request(name, status, time.perf_counter() - began)
