"""Evaluating a run in depth: other questions, another domain, ablations, and an independent judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from selfrag.commands.presets import EVERY_PRESET
from selfrag.commands.question_file import read_question_file, with_evidence
from selfrag.commands.strategy_evaluation import StrategyEvaluation, latency
from selfrag.decoding.protocols import Retriever
from selfrag.errors import SettingsError
from selfrag.evaluation.ablations import ABLATIONS
from selfrag.evaluation.candidates import Choice, choices
from selfrag.evaluation.citations import Judge, citation_metrics
from selfrag.evaluation.reflection import reflection_metrics
from selfrag.evaluation.reranking import reranking_gain
from selfrag.evaluation.selection import selection_metrics
from selfrag.progress import note, warn
from selfrag.records import Question
from selfrag.reporting.tables import caveats
from selfrag.run.comparison import Comparison
from selfrag.run.components import Components
from selfrag.run.examples import answer_examples
from selfrag.run.llm_tuning import warn_of_servers
from selfrag.run.presets import Presets
from selfrag.run.reranking import reranking_choice
from selfrag.run.spelling import respeller
from selfrag.run.stored_run import StoredRun
from selfrag.strategies.registry import SELF_RAG
from selfrag.text.words import normalise

JUDGED = ("closed-book", "rag", "rag-finetuned", "self-rag", "self-rag-tuned")


@dataclass(frozen=True)
class EvalOptions:
    questions: Path | None = None
    preset: str | None = None
    finetuned: bool = False
    ablations: bool = False
    reflection: bool = False
    strategies: Sequence[str] = ()


def evaluate_run(model: Components, host: Components, options: EvalOptions, overrides: Sequence[str]) -> dict[str, Any]:
    """``model`` answers the questions of ``host`` from its index. They are one run, unless domains are crossed."""
    presets = Presets(model.run, overrides, host.run.settings)
    every = list(presets.params) if options.preset == EVERY_PRESET else []
    chosen = presets.default if options.preset in (None, EVERY_PRESET) else options.preset
    tuned = presets[chosen]
    if host.run.settings.answer.choices != model.run.settings.answer.choices:
        raise SettingsError("These two runs differ in answer.choices, so neither can answer the other's questions.")
    if options.strategies and host is not model:
        raise SettingsError("Strategies are compared on a run's own index. Leave out --on, or --strategies.")
    warn_of_servers(model.run)
    if options.finetuned and host.run.settings.llm.writes:
        raise SettingsError("A chat server's model cannot be fine-tuned here. Leave out --baselines all.")
    trained = bool(model.run.folder.record("generator")) or model.run.settings.llm.writes
    if not trained and (options.finetuned or options.ablations or options.reflection):
        model.run.folder.finished("generator")
    strategy_eval = StrategyEvaluation(model, chosen, overrides) if options.strategies else None
    strategies = strategy_eval.names(options.strategies) if strategy_eval else []
    test = _file_questions(model.run, host.run, options.questions) if options.questions else host.run.questions("test")
    judge = model.citation_judge(model.run.settings.eval.judged)
    comparison = Comparison(host, test, tuned.search)
    comparison.add_baselines()
    if options.finetuned:
        comparison.add_finetuned()
    if host is not model:
        comparison.add_self_rag("own-model", host.decoder(comparison.retriever), Presets(host.run)[None])
        host.models.unload(final=True)
    others = {f"preset {name}": presets[name] for name in every}
    answerable, chosen_among = [question for question in test if question.answers], list[Choice]()
    if trained:
        paper = Presets(model.run, (), host.run.settings)["paper"] if presets.params else tuned
        ablated = {name: tuned.changed(**change) for name, change in ABLATIONS.items() if options.ablations}
        decoder = replace(model.decoder(comparison.retriever), respell=respeller(host.run, host.indexes, host.calls))
        decoder = replace(decoder, first_stage=host.first_stage())
        for name, preset in {"self-rag": paper, "self-rag-tuned": tuned, **others, **ablated}.items():
            comparison.add_self_rag(name, decoder, preset)
        if options.ablations or options.reflection:
            chosen_among = choices(decoder, [q.query for q in answerable], tuned.weights)
    rows = _add_strategies(strategy_eval, strategies, comparison) if strategy_eval else {}
    reflection: dict[str, Any] = {"reflection": _reflection(model, host, comparison)} if options.reflection else {}
    if options.reflection and not tuned.search and reranking_choice(host.run):
        bootstrap = host.run.settings.eval.resamples, host.run.settings.seed
        reflection["reranking"] = reranking_gain(comparison.retriever, _without_critic(host), test, *bootstrap)
    model.models.unload()  # frees the generator before the judge loads
    results = {**comparison.metrics(), "preset": chosen, **reflection}
    if chosen_among:
        bootstrap = host.run.settings.eval.resamples, host.run.settings.seed
        results["selection"] = selection_metrics(chosen_among, answerable, host.grader(), tuned.weights, *bootstrap)
    for name, row in rows.items():
        results["systems"][name] |= row
    if rows:
        results["strategies"] = list(rows)
    sample = not options.questions and host.run.task.data.model_written
    overlaps = 0 if options.questions else len(host.run.corpus.report.overlap)
    results |= {} if options.questions else host.run.test_origin()
    results["caveats"] = caveats(results, overlaps, model_written=sample, older=False)
    if judge:
        results["judge"] = model.run.settings.eval.judge
        _add_citations(results["systems"], (*JUDGED, *others, *strategies), comparison, judge, model.run)
    return results | {"answers": comparison.graded.rows()}


def _reflection(model: Components, host: Components, comparison: Comparison) -> dict[str, Any]:
    examples = answer_examples(host, list(comparison.questions), "reflection")
    grade, closed = model.models.generator().grades, bool(host.run.settings.answer.choices)
    critic = model.models.critic()
    return reflection_metrics(
        examples, comparison.retriever, grade, closed, model.run.settings.seed, critic.probabilities if critic else None
    )


def _without_critic(host: Components) -> Retriever:
    """To a run, a reranker that its caller names takes the critic's place."""
    return Components.of(replace(host.run, overridden=host.run.overridden | {"search.reranker"})).retriever()


def _add_strategies(
    strategy_eval: StrategyEvaluation, names: Sequence[str], comparison: Comparison
) -> dict[str, dict[str, Any]]:
    """Returns the rows of their table, each with what only it has."""
    settings, live = comparison.components.run.settings, {"rag": partial(comparison.live, "rag")}
    rows: dict[str, dict[str, Any]] = {name: {} for name in ("rag", "self-rag-tuned") if name in comparison.systems}
    live["self-rag-tuned"] = partial(strategy_eval.live, SELF_RAG)
    for name in names:
        comparison.systems[name], rows[name] = strategy_eval.system(name, comparison.questions)
        live[name] = partial(strategy_eval.live, name)
    sample = comparison.components.run.sample(list(comparison.questions), "test", settings.eval.timed + 1)
    for name, row in rows.items() if len(sample) > 1 else ():
        note(f"timing {name}")
        row["latency_ms"] = latency(live[name](), sample, settings)
    return rows


def _add_citations(
    rows: dict[str, Any], names: Sequence[str], comparison: Comparison, judge: Judge, model: StoredRun
) -> None:
    """Every system is judged on its answers to the same sample of the answerable questions."""
    config, questions = model.settings.eval, comparison.questions
    sample = {question.id for question in model.sample([q for q in questions if q.answers], "test", config.judged)}
    for name, system in comparison.systems.items():
        answers = zip(system.predictions, questions, system.texts, strict=True)
        if name in names and (pairs := [(p, q) for p, q, text in answers if text and q.id in sample]):
            predictions, asked = zip(*pairs, strict=True)
            rows[name] |= citation_metrics(predictions, asked, judge, config.resamples, model.settings.seed)


def _file_questions(model: StoredRun, host: StoredRun, path: Path) -> list[Question]:
    """Every row of the file is a test question, whatever split it names."""
    read = with_evidence([replace(question, split="test") for question in read_question_file(path, host)], host)
    used = model.questions if model.folder.record("label") else model.corpus.questions
    seen = {normalise(question.text) for split in ("train", "dev") for question in used(split)}
    if repeats := sum(normalise(question.text) in seen for question in read):
        warn(f"{repeats} of these {len(read)} questions were used to train or tune, so the scores may be too high.")
    return read
