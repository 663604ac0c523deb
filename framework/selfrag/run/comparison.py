"""A run's systems on a set of questions. What their models write is cached, so no evaluation pays for it twice."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from selfrag.decoding.beam import Decoder
from selfrag.decoding.protocols import Retriever
from selfrag.domain.scorer import Scorer
from selfrag.errors import RunError
from selfrag.evaluation.baselines import Baselines, Recipe
from selfrag.evaluation.compare import System, compare, majority
from selfrag.evaluation.finetuned import finetune
from selfrag.evaluation.graded import GradedAnswers
from selfrag.evaluation.llm_reader import LlmReader
from selfrag.evaluation.plain_rag import CHAT_RAG_PROMPTS, Reader, Reading
from selfrag.evaluation.recall import recall
from selfrag.evaluation.setup_rule import SetupRule
from selfrag.files import fingerprint
from selfrag.inference.factory import open_base_engine
from selfrag.inference.plain import Reply
from selfrag.inference.protocol import Engine
from selfrag.models.loading import load_config, shared_tokenizer
from selfrag.models.prompt_format import prompt_format_for
from selfrag.models.tokenizer import Codec
from selfrag.records import Question
from selfrag.run import versions
from selfrag.run.cached import CallKind
from selfrag.run.components import Components
from selfrag.run.examples import answer_examples
from selfrag.run.folder import FINETUNED
from selfrag.run.integrity import record_baseline, require_intact_baseline
from selfrag.run.llm_calls import for_server
from selfrag.run.presets import Preset
from selfrag.search.method import SearchMethod

_REPLY = CallKind[Reading, Reply](
    "reply",
    Reply,
    64,
    "baseline",
    key=lambda reading: fingerprint(
        reading.system + reading.template, reading.question, [passage.id for passage in reading.passages]
    ),
    sort_key=lambda reading: -sum(len(passage.text) for passage in reading.passages),
)


@dataclass
class Comparison:
    """``components`` give the index, the metric, and the dev questions on which the baselines are set up.

    ``search`` is that of the preset under test, which the baselines then get as well.
    """

    components: Components
    questions: Sequence[Question]
    search: SearchMethod | None = None

    def __post_init__(self) -> None:
        self.systems: dict[str, System] = {}
        self._run = self.components.run
        self._settings, self._scorer = self._run.settings, Scorer.of(self._run.task)
        self._rule = SetupRule(self.components.grader(), self._settings)
        self._recipes: dict[str, Recipe] = {}
        self._on_dev: dict[str, dict[str, float]] = {}

    @cached_property
    def retriever(self) -> Retriever:
        return self.components.retriever(self.search)

    @cached_property
    def _dev(self) -> list[Question]:
        """A run that has only its index may have none."""
        try:
            return self._standalone(self._run.questions("dev", self._settings.tune.questions))
        except RunError:
            if self._run.folder.record("generator"):
                raise
            return []

    def _standalone(self, questions: Sequence[Question]) -> list[Question]:
        """A baseline reads no history, so it is given each follow-up as Self-RAG rewrites it."""
        if not any(question.history for question in questions):
            return list(questions)
        rewritten = self.components.decoder().standalone([q.query for q in questions], self._settings.decoding)
        return [replace(q.after(()), text=each.query.text) for q, each in zip(questions, rewritten, strict=True)]

    @cached_property
    def graded(self) -> GradedAnswers:
        """After the last system is added."""
        return GradedAnswers(self.systems, self.questions, self._rule.grader)

    def add_self_rag(self, name: str, decoder: Decoder, preset: Preset) -> None:
        queries = [question.query for question in self.questions]
        if preset.search or self.search:
            decoder = self.components.with_search(decoder, preset.search or SearchMethod.of(self._settings))
        decoded = decoder.decode(queries, preset.weights, preset.calibration, abstain=False)
        self.systems[name] = System.of(decoded, preset.weights.abstain_below, calibrated=True)

    def baselines_on_dev(self) -> dict[str, float]:
        """The scores of the untrained model's best recipes, with no threshold."""
        baselines, ks = self._baselines("base", None), {"closed-book": (0,), "rag": self._settings.eval.rag_k}
        chosen = {name: baselines.choose(self._dev, ks[name])[0] for name in ks if self._dev}
        return {name: self._rule.score(baselines.predict(each, self._dev), self._dev) for name, each in chosen.items()}

    def add_rag(self) -> None:
        """The one baseline that ``metrics`` needs."""
        self._add("rag", self._baselines("base", None), self._settings.eval.rag_k)

    def add_rag_with_other_prompt(self, name: str) -> None:
        """After ``add_rag`` on an instruct model: it shows how much depends on a choice made on few dev questions."""
        (other,) = set(CHAT_RAG_PROMPTS) - {self._recipes["rag"].prompt}
        self._add(name, self._baselines("base", None), [self._recipes["rag"].k], other)

    def add_baselines(self) -> None:
        baselines = self._baselines("base", None)
        self._add("closed-book", baselines, [0])
        self._add("rag", baselines, self._settings.eval.rag_k)
        if self._settings.answer.style == "closed":
            if self._dev:
                self.systems["majority"] = majority(self._run.questions("train"), self.questions)
            return
        signal, threshold = baselines.top_passage_threshold(self._dev)
        self.systems["top-passage"] = System(baselines.top_passage(self._standalone(self.questions), signal), threshold)

    @property
    def _adapter(self) -> Path:
        folder, template = self._run.folder, self._recipes["rag"].template
        return (
            folder / FINETUNED / fingerprint(folder.finished("generator").output, template, self._settings.eval.rag_k)
        )

    def has_finetuned(self) -> bool:
        return self._adapter.is_dir()

    def add_finetuned(self) -> None:
        """After ``add_baselines``: it takes the prompt that ``rag`` chose. Trained once, and kept in the run."""
        folder, settings, rag = self._run.folder, self._settings, self._recipes["rag"]
        adapter, version = self._adapter, self._adapter.name
        self.components.models.unload()
        require_intact_baseline(folder)
        if not adapter.is_dir():
            with folder.writing():
                examples = answer_examples(
                    self.components, self._run.questions("train", settings.annotate.questions), "annotate"
                )
                workspace = folder.workspace(FINETUNED, version)
                tokens = folder.finished("generator").metrics.get("tokens", 0)
                finetune(self._reader, rag, examples, settings, workspace / version, tokens)
                record_baseline(workspace)
                folder.commit(FINETUNED, workspace)
        self._add(FINETUNED, self._baselines(FINETUNED, adapter), settings.eval.rag_k, rag.prompt)

    def metrics(self) -> dict[str, Any]:
        """They hold no question and no answer, as they are stored where a private export takes them along."""
        settings = self._settings
        results = compare(self.systems, self.questions, self._scorer, settings)
        for name, row in results["systems"].items():
            row |= self.graded.metrics(name, settings.eval.resamples, settings.seed)
            if self._rule.wrong_cost and self.systems[name].calibrated:
                row["calibration_error"] = self.graded.calibration_error(name)
        recalls = recall(self.retriever, self._standalone(self.questions))
        return {
            **results,
            "wrong_cost": self._rule.wrong_cost,
            "baselines": {name: asdict(recipe) for name, recipe in self._recipes.items()},
            "baselines_on_dev": self._on_dev,
            "recall": {level: asdict(result) for level, result in recalls.items()},
        }

    def _add(self, name: str, baselines: Baselines, ks: Sequence[int], prompt: str | None = None) -> None:
        recipe, self._on_dev[name] = baselines.choose(self._dev, ks, prompt)
        self._recipes[name] = recipe = baselines.with_threshold(recipe, self._dev)
        predictions = baselines.predict(recipe, self._standalone(self.questions))
        costs = {"cost": [p.tokens for p in predictions], "searches": [int(p.searched) for p in predictions]}
        self.systems[name] = System(predictions, recipe.threshold, costs=costs, refuses=baselines.refuses)

    def _baselines(self, name: str, adapter: Path | None) -> Baselines:
        if self._settings.llm.writes:
            return self._llm_baselines(self.components, self.retriever)
        engine: Callable[[], Engine] = self.components.models.base_engine
        if adapter:
            engine = cache(partial(open_base_engine, self._settings, adapter))
        read = self.components.calls.wrap(
            replace(_REPLY, name=f"{name} reply"),
            partial(versions.baseline, self._run, adapter.name if adapter else None),
            lambda readings: self._reader.read(engine(), readings),
        )
        return Baselines(read, self._reader, self.retriever, self._rule, finetuned=bool(adapter))

    def _llm_baselines(self, components: Components, retriever: Retriever) -> Baselines:
        """The model that writes Self-RAG's candidates is the baselines' too."""
        settings = self._settings
        reader = LlmReader(components.models.llm("llm").chat, settings.answer.choices, settings.llm.max_tokens)
        return Baselines(for_server(components.calls).wrap(_REPLY, None, reader.read), reader, retriever, self._rule)

    def live(self, name: str) -> Callable[[Question], object]:
        """A baseline with no cache, for timing."""
        retriever = self.components.indexes.retriever(self.search)
        if self._settings.llm.writes:
            baselines = self._llm_baselines(self.components.uncached(), retriever)
        else:
            read = partial(self._reader.read, open_base_engine(self._settings))
            baselines = Baselines(read, self._reader, retriever, self._rule)
        return lambda question: baselines.predict(self._recipes[name], [question])

    @cached_property
    def _reader(self) -> Reader:
        settings, config = self._settings, self._settings.generator
        codec, limits = Codec(shared_tokenizer(config.model)), (config.max_tokens, settings.eval.max_new_tokens)
        return Reader(prompt_format_for(load_config(config.model), codec, *limits), settings.answer.choices)
