"""A run's components, as the strategies call them."""

from collections.abc import Sequence
from functools import cache, cached_property, partial

from selfrag.decoding.beam import Decoder
from selfrag.decoding.facts import VerifiedRetriever
from selfrag.decoding.protocols import Retriever
from selfrag.errors import FilterError, SelfRAGError
from selfrag.inference.llm_generator import critique
from selfrag.records import Hit, Passage, Query
from selfrag.run import versions
from selfrag.run.cached import GENERATION, HITS, RELEVANCE, SELF_SEARCH
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.indexes import Indexes, ranked_hits
from selfrag.run.llm_calls import cached_critic, for_server
from selfrag.run.open import with_documents
from selfrag.run.presets import Preset
from selfrag.search.method import SearchMethod
from selfrag.segments import Probs
from selfrag.settings.servers import strategies_server
from selfrag.strategies.plans import Batch, Tools

HITS_READ = 5
# The run that holds the index of ``strategies.fallback``; or why there is none, for a strategy that needs it to raise.
Fallback = RunFolder | SelfRAGError | None


class StrategyTools:
    def __init__(self, components: Components, fallback: Fallback) -> None:
        run, models, wrap = components.run, components.models, components.calls.wrap
        self._components, self._fallback = components, fallback
        self.decoder = components.decoder()
        self._critique: Batch[tuple[str, Passage, str], tuple[Probs, Probs, Probs]] | None = None
        if table := strategies_server(run.settings):
            self._generate = for_server(components.calls).wrap(
                GENERATION, None, lambda r: models.llm(table).generate(r)
            )
            self._critique = partial(critique, cached_critic(run, components.calls, models.critiques))
        else:
            self._generate = wrap(GENERATION, partial(versions.generations, run), models.generate)
        self._grade = wrap(RELEVANCE, partial(versions.relevance_grades, run), models.relevance)
        self._self_search = wrap(SELF_SEARCH, partial(versions.self_search, run), lambda r: models.self_search()(r))
        self._searching = cache(self._with_search)
        self._search_fallback = wrap(HITS, None, lambda queries: list(map(self._fallback_hits, queries)))

    def current(self) -> "StrategyTools":
        """These tools; or new ones, if a refresh has since added the run's first facts or removed its last."""
        components = self._components
        has_folder = (components.run.documents / "facts").is_dir()
        changed = not has_folder if self.decoder.facts else has_folder and components.indexes.facts.digest()
        return StrategyTools(components, self._fallback) if changed else self

    def for_preset(self, preset: Preset, route: Batch[str, Probs]) -> Tools:
        (decoder, first_stage), run = self._searching(preset.search), self._components.run
        self_search = run.folder.record("self_search")

        def search(queries: Sequence[Query]) -> list[tuple[list[Hit], list[Hit]]]:
            if decoder.facts and preset.weights.beta:
                verified = VerifiedRetriever(decoder.retriever, decoder.facts, preset.weights)
                return verified.retrieve_with_demoted(queries, HITS_READ)
            return [(hits, []) for hits in decoder.retriever.retrieve(queries, HITS_READ)]

        return Tools(
            self._generate,
            search,
            first_stage,
            self._search_fallback if self._fallback else lambda queries: [hits for hits, _ in search(queries)],
            self._grade,
            route,
            self._self_search,
            decoder,
            preset.weights,
            preset.calibration,
            None if decoder.closed else decoder.verify,
            run.settings.self_search,
            self_search.metrics["confidence"] if self_search else "",
            self._critique,
        )

    def _with_search(self, method: SearchMethod | None) -> tuple[Decoder, Batch[Query, list[Hit]]]:
        """The decoder, and the search with no reranker."""
        components = self._components
        retriever, depth = components.indexes.retriever(method, rerank=False), ranked_hits(components.run.settings)
        first_stage = components.calls.wrap(HITS, None, partial(retriever.retrieve, k=depth))
        return components.with_search(self.decoder, method), first_stage

    @cached_property
    def _fallback_retriever(self) -> Retriever:
        if not isinstance(self._fallback, RunFolder):
            raise self._fallback or ValueError("There is no fallback index.")
        indexes = Indexes(with_documents(self._components.run, self._fallback))
        indexes.require_current()
        return indexes.retriever()

    def _fallback_hits(self, query: Query) -> list[Hit]:
        """A filter holds there too, so one that this index does not know finds nothing."""
        retriever = self._fallback_retriever
        try:
            return retriever.retrieve([query], HITS_READ)[0]
        except FilterError:
            return []
