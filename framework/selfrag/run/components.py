"""The one place that wires a run's indexes and models into a decoder, behind one cache."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Self

from selfrag.cache import Cache
from selfrag.decoding.beam import Decoder
from selfrag.decoding.facts import RESERVE, Facts
from selfrag.decoding.follow_ups import DEPTH
from selfrag.decoding.protocols import FindEvidence, Generator, Rerank, Retriever
from selfrag.domain.scorer import Scorer
from selfrag.errors import RunError
from selfrag.evaluation.citations import Judge
from selfrag.evaluation.grader import Grader
from selfrag.files import fingerprint
from selfrag.models.loading import identity, pin
from selfrag.patches.switch import set_enabled
from selfrag.run import versions
from selfrag.run.cached import (
    CONFLICT,
    ENTAILMENT,
    EVIDENCE,
    RERANK,
    CachedGenerator,
    CachedRetriever,
    CallCache,
    DiskCache,
    NoCache,
)
from selfrag.run.folder import CANDIDATE_CACHE
from selfrag.run.indexes import Indexes, ranked_hits
from selfrag.run.llm_calls import llm_generator
from selfrag.run.models import Models
from selfrag.run.pins import require_independent_judge
from selfrag.run.spelling import respeller
from selfrag.run.stored_run import StoredRun
from selfrag.search.evidence import find_evidence
from selfrag.search.method import SearchMethod
from selfrag.settings.servers import strategies_server
from selfrag.text.quotes import LONG, SHORT, Limits

if TYPE_CHECKING:
    from selfrag.facts.verifier import Verifier


@dataclass(frozen=True)
class Components:
    """``cache`` is the run's file of results. Calls go through it unless ``behind`` names another ``CallCache``."""

    run: StoredRun
    indexes: Indexes
    models: Models
    cache: Cache
    calls: CallCache

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        set_enabled(run.settings.patches)
        cache = Cache(run.folder / CANDIDATE_CACHE)
        return cls(run, Indexes(run), Models(run), cache, DiskCache(cache))

    def behind(self, calls: CallCache) -> Self:
        """The same indexes and models, behind another cache."""
        return replace(self, calls=calls)

    def uncached(self) -> Self:
        """For timing. A chat server's replies have a cache of their own, which is then off too."""
        if not strategies_server(settings := self.run.settings):
            return self.behind(NoCache())
        settings = settings.model_copy(update={"llm": settings.llm.model_copy(update={"cache": False})})
        run = replace(self.run, task=replace(self.run.task, settings=settings))
        return replace(self, run=run, models=Models(run), calls=NoCache())

    def retriever(self, method: SearchMethod | None = None) -> Retriever:
        """``method`` takes the place of the run's own mode and reranker."""
        run, variant = self._searching(method)
        version, depth = partial(versions.search, run), ranked_hits(run.settings)
        return CachedRetriever(self.calls, version, self.indexes.retriever(method), depth, variant)

    def first_stage(self) -> Retriever:
        """The run's own search, with no reranker."""
        version, retriever = partial(versions.search, self.run), self.indexes.retriever(rerank=False)
        return CachedRetriever(self.calls, version, retriever, DEPTH, " first stage")

    def decoder(self, retriever: Retriever | None = None) -> Decoder:
        """Self-RAG's decoder, on the run's own retriever unless another is given."""
        verify, closed = self.run.task.hooks.get("verify"), self.run.settings.answer.style == "closed"
        generator = self._cached_generator()
        rules = verify and lru_cache(16384)(verify)
        retriever, respell = retriever or self.retriever(), respeller(self.run, self.indexes, self.calls)
        optional = self._facts(), self._find_evidence(), respell, self.first_stage(), self._rerank()
        return Decoder(generator, retriever, closed, rules, *optional, self._quote_limits())

    def with_search(self, decoder: Decoder, method: SearchMethod | None) -> Decoder:
        """The decoder on the search that a preset or a trial chose, if it chose one."""
        if not method:
            return decoder
        return replace(decoder, retriever=self.retriever(method), facts=decoder.facts and self._facts(method))

    def verifier(self) -> "Verifier":
        """Its models load when a text first comes near a fact."""
        from selfrag.facts.verifier import Verifier

        settings = self.run.settings
        return Verifier(self.indexes.facts, settings.facts, settings.device, self.models.critic_probabilities)

    def judge(self) -> Judge:
        """The entailment model that judges citations and answers. It has no part in labelling or training."""
        name = pin(self.run.settings.eval.judge)
        require_independent_judge(name, self.run.settings)

        def entailment(pairs: Sequence[tuple[str, str]]) -> list[float]:
            return self.models.judge(name).probabilities(pairs)

        return self.calls.wrap(
            ENTAILMENT, lambda: fingerprint(identity(name), *versions.rounding(self.run)), entailment
        )

    def grader(self) -> Grader:
        """Its judge loads when an answer is first in doubt. With ``eval.judged`` at 0, words alone decide."""
        settings = self.run.settings
        judge = (lambda pairs: self.judge()(pairs)) if settings.eval.judged else None
        return Grader(Scorer.of(self.run.task), judge, settings.answer.style == "closed")

    def citation_judge(self, questions: int) -> Judge | None:
        """None where nothing is to be judged. A word from a closed set is no claim that a passage could entail."""
        return self.judge() if questions and not self.run.settings.answer.choices else None

    def close(self) -> None:
        self.models.unload(final=True)
        self.indexes.close()

    def _cached_generator(self) -> Generator:
        if self.run.settings.llm.writes:
            return llm_generator(self.run, self.calls, partial(self.models.llm, "llm"), self.models.critiques)
        version = versions.generator(self.run)
        load = partial(self._generator, version) if isinstance(self.calls, DiskCache) else self.models.generator
        return CachedGenerator(self.calls, lambda: version, load)

    def _generator(self, version: str) -> Generator:
        """Candidates of other weights must not be stored under this version."""
        generator = self.models.generator()
        if versions.generator(self.run) != version:
            raise RunError(f"{self.run.folder.path} was retrained meanwhile. Repeat the command.")
        return generator

    def _rerank(self) -> Rerank | None:
        version = partial(versions.evidence, self.run)
        return self.calls.wrap(RERANK, version, self.models.rerank) if self.run.settings.search.reranker else None

    def _find_evidence(self) -> FindEvidence | None:
        """A generator that was trained on gold answers writes them as its domain wants, and is never overruled."""
        settings, generator = self.run.settings, self.run.folder.record("generator")
        is_chat = settings.llm.writes or (generator and generator.metrics.get("format") == "chat")
        if not (is_chat and settings.search.reranker) or settings.answer.style == "closed":
            return None
        find = partial(find_evidence, self.models.rerank, self._quote_limits())
        return self.calls.wrap(EVIDENCE, partial(versions.evidence, self.run), find)

    def _quote_limits(self) -> Limits:
        return LONG if self.run.settings.answer.style == "long" else SHORT

    def _searching(self, method: SearchMethod | None) -> tuple[StoredRun, str]:
        """The run with that method's reranker, and the variant under which its hits are cached."""
        if not method or method == SearchMethod.of(self.run.settings):
            return self.run, ""
        run, search = self.run, self.run.settings.search.model_copy(update={"reranker": method.reranker})
        task = replace(run.task, settings=run.settings.model_copy(update={"search": search}))
        return replace(run, task=task), f" {method.mode} {fingerprint(method.reranker)}"

    def _facts(self, method: SearchMethod | None = None) -> Facts | None:
        from selfrag.facts.search import FactSearch

        if not (digest := self.indexes.facts_digest):
            return None
        run, variant = self._searching(method)
        search = FactSearch(self.indexes.facts, run.settings)
        return Facts(
            self.calls.wrap(CONFLICT, partial(versions.fact_checks, run, digest), self.verifier()),
            CachedRetriever(self.calls, partial(versions.fact_search, run, digest), search, RESERVE, variant),
            bool(run.settings.search.reranker),
            run.settings.facts.answer_score,
        )
