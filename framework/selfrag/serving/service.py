"""Answering for many clients at once: the queue, and what happens when a client leaves."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from selfrag.commands.domain_index import fallback_of
from selfrag.corpus.questions.limits import check_questions
from selfrag.decoding.beam import Decoded
from selfrag.errors import SelfRAGError
from selfrag.files import to_json
from selfrag.records import Query, Turn
from selfrag.reporting.answers import Caveat, caveat
from selfrag.run.answerer import ABSTAIN
from selfrag.run.cached import GATE, SEGMENT
from selfrag.run.components import Components
from selfrag.run.corrected import CorrectedAnswerer
from selfrag.run.folder import RECORD
from selfrag.run.stored_run import StoredRun
from selfrag.serving.batcher import Batcher, ClientDisconnected, Ticket
from selfrag.serving.metrics import Metrics
from selfrag.strategies.registry import SELF_RAG

T = TypeVar("T")


class Full(Exception):
    """As many requests are under way as the queue holds."""


@dataclass(frozen=True)
class Asked:
    question: str
    filter: Mapping[str, str] = field(default_factory=dict)
    preset: str | None = None
    strategy: str | None = None
    weights: Mapping[str, Any] = field(default_factory=dict)
    history: tuple[Turn, ...] = ()


@dataclass(frozen=True)
class Served:
    decoded: Decoded
    caveat: Caveat
    model_calls: int
    seconds: float


class Service:
    def __init__(self, run: StoredRun, overrides: Collection[str], queue: int, strategy: str | None) -> None:
        self.run, self.queue, self.under_way = run, queue, 0
        self._batcher, self._threads = Batcher(), ThreadPoolExecutor(queue, "selfrag-request")
        self.components = components = Components.of(run).behind(self._batcher)
        self._indexes = components.indexes
        self._indexes.require_current()
        self.answerer = CorrectedAnswerer(components, overrides, fallback_of(run))
        self.strategy, self._indexed = self.answerer.checked(strategy), self.index_stamp()
        self.metrics = Metrics(queue, lambda: self.under_way)
        self._overrides, self._crashed = overrides, False

    @property
    def model_servers(self) -> list[str]:
        """The URLs that an answer by the default strategy depends on."""
        settings = self.run.settings
        engine = settings.engine.url if settings.engine.kind == "server" else ""
        writer = settings.llm.url if settings.llm.writes else engine
        return [url for url in dict.fromkeys((writer, settings.strategies.url)) if url]

    def own_threshold(self, strategy: str) -> float | None:
        """The confidence under which a strategy abstains; None if that is the preset's."""
        if strategy in (SELF_RAG, "self-search") or ABSTAIN in self._overrides:
            return None
        return self.answerer.thresholds(strategy).get(ABSTAIN, 0.0)

    def warm_up(self) -> None:
        """Load the models, so that a fault shows now and the first client does not wait."""
        text = next(iter(self.run.corpus.passages())).text
        self.answer_now(Asked(" ".join(text.split()[:12])[:200] or "?", weights={"threshold": 0.0}))
        if self.components.models.batches_continuously():
            self._batcher.leave_to_engine(GATE, SEGMENT)

    def probe_index(self) -> None:
        """Search it, past the cache and with no model."""
        self._indexes.passages.search([Query("health")], 1, "bm25")

    def probe_models(self) -> None:
        """Raise the batcher's fault. After a crash, a question shows whether all would crash or only that one."""
        if fault := self._batcher.fault():
            raise fault
        if self._crashed:
            self._batcher.forget()
            self.warm_up()
            self._crashed = False

    def answer_now(self, asked: Asked) -> Served:
        """For the server's own questions, which are neither queued nor counted. It blocks."""
        return self._answer(asked, Ticket())

    async def answer(self, asked: Asked, gone: Callable[[], Awaitable[None]]) -> Served:
        """``gone`` returns when the client has left. Its place in the queue is free once its thread has ended."""
        check_questions([asked.question])
        served = await self._queued(lambda ticket: self._answer(asked, ticket, logged=not asked.weights), gone)
        strategy = asked.strategy or self.strategy
        self.metrics.count_answer(strategy, served.decoded, served.caveat.doubtful, served.model_calls)
        return served

    async def call(self, work: Callable[[], T], gone: Callable[[], Awaitable[None]]) -> T:
        """Run other work on ``components``, in the same queue and batches as the questions."""

        def served(ticket: Ticket) -> T:
            self._follow_refresh()
            with self._batcher.serving(ticket):
                return work()

        return await self._queued(served, gone)

    async def _queued(self, job: Callable[[Ticket], T], gone: Callable[[], Awaitable[None]]) -> T:
        if self.under_way >= self.queue:
            raise Full
        self.under_way += 1
        ticket = Ticket()
        work = asyncio.get_running_loop().run_in_executor(self._threads, job, ticket)
        work.add_done_callback(self._finished)
        leaving: asyncio.Future[Any] = asyncio.ensure_future(gone())
        try:
            await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            self._batcher.abandon(ticket)
        if not work.done():
            raise ClientDisconnected
        return work.result()

    def _finished(self, work: "asyncio.Future[Any]") -> None:
        self.under_way -= 1
        error = None if work.cancelled() else work.exception()  # this marks it as seen, where no client is left
        if error and not isinstance(error, SelfRAGError | ClientDisconnected):
            self._crashed = True

    def _follow_refresh(self) -> None:
        if (stamp := self.index_stamp()) != self._indexed:  # selfrag refresh has run
            self._indexed = stamp
            self._batcher.forget()
            self._indexes.forget_documents()

    def _answer(self, asked: Asked, ticket: Ticket, *, logged: bool = False) -> Served:
        began = time.perf_counter()
        self._follow_refresh()
        with self._batcher.serving(ticket):
            queries = self._indexes.resolve_filters([Query(asked.question.strip(), dict(asked.filter), asked.history)])
            (decoded,) = self.answerer.answer(queries, asked.preset, asked.strategy or self.strategy, asked.weights)
        if logged:
            self.answerer.log([decoded])
        said = caveat(decoded.answer, self.run.settings, filtered=bool(asked.filter))
        return Served(decoded, said, ticket.computed, time.perf_counter() - began)

    def index_stamp(self) -> str:
        """Changes with each ``selfrag refresh``."""
        paths = self.run.documents / "index" / RECORD, self.run.documents / "facts" / "index.json"
        return to_json([path.stat().st_mtime_ns if path.is_file() else 0 for path in paths])
