"""A run's models. Each loads on first use, and stays loaded until ``unload``."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import tanh
from typing import TYPE_CHECKING, Any, TypeVar

from selfrag.files import fingerprint
from selfrag.inference.llm_generator import LlmGenerator
from selfrag.models.device import release_memory
from selfrag.records import Case
from selfrag.run import versions
from selfrag.run.llm_calls import open_writer
from selfrag.run.pins import learns_from_own_answers
from selfrag.run.server_trust import require_own_server
from selfrag.run.stored_run import StoredRun
from selfrag.segments import Generation, GenerationRequest, Probs
from selfrag.strategies.plans import Batch

if TYPE_CHECKING:
    from selfrag.inference.chat_generator import ChatGenerator
    from selfrag.inference.generator import ReflectiveGenerator
    from selfrag.inference.protocol import Engine
    from selfrag.inference.self_search import SelfSearchModel
    from selfrag.models.critic import Critic
    from selfrag.models.pair_models import Entailment

M = TypeVar("M")
# What holds each large model's weights.
_LARGE = {"engine": "trained", "generator": "trained", "word level": "trained", "base": "base", "judge": "judge"}


class Models:
    def __init__(self, run: StoredRun) -> None:
        self._run, self._settings = run, run.settings
        self._loaded: dict[str, Any] = {}
        self.llm = cache(partial(open_writer, run))  # by the table that names its server

    def engine(self) -> "Engine":
        """The trained generator, on the engine that the settings name."""
        return self._once("engine", self._open_engine)

    def generator(self) -> "ReflectiveGenerator | ChatGenerator | LlmGenerator":
        if self._settings.llm.writes:
            return LlmGenerator(self.llm("llm"), self.critiques)
        return self._once("generator", self._open_generator)

    def batches_continuously(self) -> bool:
        """Whether the generator is loaded, on an engine that any number of threads may call."""
        from selfrag.inference.continuous import ContinuousEngine

        return "generator" in self._loaded and isinstance(self._loaded.get("engine"), ContinuousEngine)

    def base_engine(self) -> "Engine":
        """The untrained generator, for the baselines."""
        from selfrag.inference.factory import open_base_engine

        return self._once("base", lambda: open_base_engine(self._settings))

    def critic(self) -> "Critic | None":
        """None where none was trained."""
        return self._once("critic", self._open_critic)

    def critic_probabilities(self, cases: Sequence[Case]) -> list[Probs] | None:
        return critic.probabilities(cases) if (critic := self.critic()) else None

    def critiques(self, cases: Sequence[Case]) -> list[Probs]:
        """The critic's probabilities. Where none was trained, those of the models that it would start from."""
        from selfrag.models.untrained_critic import UntrainedCritic

        return (self.critic() or self._once("untrained", lambda: UntrainedCritic(self._settings))).probabilities(cases)

    def judge(self, name: str) -> "Entailment":
        from selfrag.models.pair_models import Entailment

        device, precision = self._settings.device, self._settings.engine.precision
        return self._once("judge", lambda: Entailment(name, device, "eval.judge", quick=True, precision=precision))

    def generate(self, requests: Sequence[GenerationRequest]) -> Sequence[Generation]:
        """Plain answers, word by word, for the strategies."""
        return self._once("word level", self._open_word_level)(requests)

    def relevance(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """P(Relevant) of each (question, text): the critic's IsRel, or the reranker's where no critic was trained."""
        if critic := self.critic():
            return [p[1] for p in critic.probabilities([Case("relevance", *pair) for pair in pairs])]
        return [(1 + tanh(logit / 2)) / 2 for logit in self.rerank(pairs)]

    def rerank(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        from selfrag.models.pair_models import Reranker

        name = self._settings.search.reranker or self._settings.teacher.reranker
        device, precision = self._settings.device, self._settings.engine.precision
        return self._once("reranker", lambda: Reranker.shared(name, device, precision)).scores(pairs)

    def self_search(self) -> "SelfSearchModel":
        from selfrag.inference.self_search import SelfSearchModel

        return self._once("self-search", lambda: SelfSearchModel(self._run.folder / "self_search", self._settings))

    def unload(self, *, final: bool = False) -> None:
        """Free their memory. vLLM holds its share of the device for good, so it stays unless this is ``final``."""
        keeps_engine = self._settings.engine.kind == "vllm" and not final
        self._loaded = {name: model for name, model in self._loaded.items() if name == "engine" and keeps_engine}

    def _once(self, name: str, load: Callable[[], M]) -> M:
        if name not in self._loaded:
            self._make_room(name)
            self._loaded[name] = load()
        return self._loaded[name]

    def _make_room(self, name: str) -> None:
        """The base model makes way for the trained one. A laptop has no room for an instruct model beside the judge."""
        held = {other for other in self._loaded if name in _LARGE and _LARGE.get(other) not in (None, _LARGE[name])}
        if held and (self._settings.engine.kind == "vllm" or not learns_from_own_answers(self._settings)):
            held &= set() if name == "judge" else {"base"}
        for other in held:
            del self._loaded[other]
        if held:
            release_memory()

    def _open_engine(self) -> "Engine":
        from selfrag.inference.factory import open_engine

        if self._settings.engine.kind == "server":
            require_own_server(self._run, "engine")
        return open_engine(self._run.folder / "generator", self._settings, fingerprint(*versions.weights(self._run)))

    def _open_generator(self) -> "ReflectiveGenerator | ChatGenerator":
        from selfrag.inference.chat_generator import ChatGenerator
        from selfrag.inference.generator import ReflectiveGenerator
        from selfrag.models.chat_format import ChatFormat

        engine, choices = self.engine(), self._settings.answer.choices
        if isinstance(engine.layout, ChatFormat):
            return ChatGenerator(engine, engine.layout, choices, self._settings.engine.write_above)
        return ReflectiveGenerator(engine, choices)

    def _open_critic(self) -> "Critic | None":
        from selfrag.models.critic import Critic

        record, settings = self._run.folder.record("critic"), self._settings
        if not (record and record.metrics):
            return None
        config = record.parsed_settings().critic
        return Critic(self._run.folder / "critic", config, settings.device, settings.engine.precision)

    def _open_word_level(self) -> Batch[GenerationRequest, Generation]:
        from selfrag.evaluation.plain_rag import Reader, reading_of
        from selfrag.inference.word_level import WordWriter, reflective_prompt

        settings, choices = self._settings, self._settings.answer.choices
        reading = partial(reading_of, long=settings.answer.style == "long")
        if self._run.folder.record("generator"):
            return WordWriter(self.engine(), partial(reflective_prompt, self.engine().layout), choices)
        from selfrag.inference.factory import open_base_engine

        engine = open_base_engine(settings)
        reader = Reader(engine.layout, choices)
        return WordWriter(engine, lambda request: engine.layout.plain(reader.prompt(reading(request))), choices)
