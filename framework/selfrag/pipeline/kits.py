"""A run's models and indexes as the strategies use them. Each model loads when it is first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import tanh
from typing import TYPE_CHECKING, Any

from selfrag.decoding.beam import Decoder
from selfrag.decoding.facts import RESERVE, Facts, VerifiedRetriever
from selfrag.decoding.protocols import Retriever
from selfrag.errors import FilterError
from selfrag.files import fingerprint
from selfrag.models.loading import identity
from selfrag.pipeline.context import Context
from selfrag.pipeline.opening import open_documents
from selfrag.pipeline.presets import Preset
from selfrag.pipeline.relays import Relay, RelayedGenerator, RelayedRetriever
from selfrag.records import Case, Hit, Query
from selfrag.segments import Generation, GenerationRequest, Probs
from selfrag.strategies.plans import Batch, Tools

if TYPE_CHECKING:
    from selfrag.inference.generator import ReflectiveGenerator

HITS = 5


@dataclass
class Kits:
    """Every call passes through ``relay``. ``stored`` is the Self-RAG decoder to use, if not a live one."""

    context: Context
    relay: Relay
    stored: Decoder | None = None

    def __post_init__(self) -> None:
        self._settings = self.context.settings
        self._engine = cache(self.context.engine)

    @property
    def writer_version(self) -> str:
        """Names the model that writes for the strategies: a server's, the trained generator, or else its base."""
        own, record = self._settings.strategies, self.context.folder.record("generator")
        return fingerprint(
            (own.url, own.model) if own.url else record.output if record else identity(self._settings.generator.model)
        )

    @cached_property
    def decoder(self) -> Decoder:
        if self.stored:
            return self.stored
        context = self.context
        retriever = RelayedRetriever(self.relay, "search", context.retriever(), context.ranked_hits)
        return context.decoder(RelayedGenerator(self.relay, self.generator), retriever, self._facts())

    def _facts(self) -> Facts | None:
        if not self.context.facts_digest:
            return None
        search = RelayedRetriever(self.relay, "facts", self.context.fact_search(), RESERVE)
        conflicts = partial(self.relay, "conflict", self.context.verifier())
        return Facts(conflicts, search, bool(self._settings.search.reranker))

    def generator(self) -> "ReflectiveGenerator":
        from selfrag.inference.generator import ReflectiveGenerator

        return ReflectiveGenerator(self._engine(), self._settings.answer.choices)

    def tools(self, preset: Preset, route: Batch[str, Probs]) -> Tools:
        decoder, recalling = self.decoder, self.context.folder.record("self_search")

        def search(queries: Sequence[Query]) -> list[tuple[list[Hit], list[Hit]]]:
            if decoder.facts and preset.weights.beta:
                verified = VerifiedRetriever(decoder.retriever, decoder.facts, preset.weights)
                return verified.retrieve_and_tell(queries, HITS)
            return [(hits, []) for hits in decoder.retriever.retrieve(queries, HITS)]

        own_index = not self._settings.strategies.fallback
        return Tools(
            self._relayed("write", "_writer"),
            search,
            self._relayed("glance", "_glance"),
            (lambda queries: [hits for hits, _ in search(queries)])
            if own_index
            else self._relayed("fallback", "_fallback"),
            self._relayed("grade", "_grader"),
            route,
            self._relayed("recall", "_recaller"),
            decoder,
            preset.weights,
            preset.calibration,
            None if decoder.closed else decoder.verify,
            self._settings.self_search,
            recalling.metrics["confidence"] if recalling else "",
        )

    def _relayed(self, kind: str, part: str) -> Batch[Any, Any]:
        return partial(self.relay, kind, lambda items: getattr(self, part)(items))

    @cached_property
    def _writer(self) -> Batch[GenerationRequest, Generation]:
        from selfrag.evaluation.plain_rag import Reader, reading_of
        from selfrag.inference.word_level import WordWriter, chat_words, reflective_prompt

        settings, own = self._settings, self._settings.strategies
        choices, limit = settings.answer.choices, settings.eval.max_new_tokens
        reading = partial(reading_of, long=settings.answer.style == "long")
        if own.url:
            from selfrag.models.chat import RemoteChat

            chat = RemoteChat(own.model, own.url, "strategies")
            return partial(chat_words, chat, lambda cue: reading(cue).prompt(choices), limit)
        if self.context.folder.record("generator"):
            return WordWriter(self._engine(), partial(reflective_prompt, self._engine().layout), choices)
        from selfrag.inference.local import LocalEngine
        from selfrag.models.backbone import Backbone

        backbone = Backbone.load(settings.generator.model, "cpu", settings.generator.max_tokens, limit)
        engine = LocalEngine(backbone, settings.engine, settings.device)
        reader = Reader(engine.layout, choices)
        return WordWriter(engine, lambda cue: engine.layout.plain(reader.prompt(reading(cue))), choices)

    @cached_property
    def _glance(self) -> Batch[Query, list[Hit]]:
        return partial(self.context.retriever(rerank=False).retrieve, k=self.context.ranked_hits)

    @cached_property
    def _fallback(self) -> Batch[Query, list[Hit]]:
        """A filter holds there too, so one that this index does not know finds nothing."""
        retriever: Retriever = open_documents(self._settings.strategies.fallback, self.context).retriever()

        def search(query: Query) -> list[Hit]:
            try:
                return retriever.retrieve([query], HITS)[0]
            except FilterError:
                return []

        return lambda queries: list(map(search, queries))

    @cached_property
    def _grader(self) -> Batch[tuple[str, str], float]:
        """The critic's IsRel, or the reranker where no critic was trained."""
        if critic := self.context.critic:
            return lambda pairs: [p[1] for p in critic.probabilities([Case("relevance", *pair) for pair in pairs])]
        from selfrag.models.cross_encoder import Reranker

        reranker = Reranker(self._settings.search.reranker or self._settings.teacher.reranker, self._settings.device)
        return lambda pairs: [(1 + tanh(logit / 2)) / 2 for logit in reranker.scores(pairs)]

    @cached_property
    def _recaller(self) -> Callable[..., Any]:
        from selfrag.inference.self_search import SelfSearchModel

        return SelfSearchModel(self.context.folder / "self_search", self._settings)
