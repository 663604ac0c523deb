"""Evaluating a finished run in depth: other questions, another domain, ablations, and an independent judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from selfrag.corpus.questions.limits import check_questions
from selfrag.corpus.questions.prepare import prepare_questions
from selfrag.corpus.questions.reader import read_questions
from selfrag.errors import DataError, SettingsError
from selfrag.evaluation.citations import Judge, citation_figures
from selfrag.evaluation.reflection import reflection_figures
from selfrag.pipeline.comparing import Comparison
from selfrag.pipeline.contest import Contest, latency
from selfrag.pipeline.context import Context
from selfrag.pipeline.drafting import drafts_of
from selfrag.pipeline.judging import stored_judge
from selfrag.pipeline.naming import EVERY_PRESET
from selfrag.pipeline.presets import Presets
from selfrag.progress import note, warn
from selfrag.records import Question
from selfrag.reporting.tables import caveats
from selfrag.strategies.registry import SELF_RAG
from selfrag.text.words import normalise

ABLATIONS: dict[str, dict[str, float]] = {
    **{f"{weight}=0": {weight: 0.0} for weight in ("w_rel", "w_sup", "w_use", "w_rank")},
    "always-retrieve": {"threshold": 0.0},
    "never-retrieve": {"threshold": 1.0, "abstain_below": 0.0},
    "never-abstain": {"abstain_below": 0.0},
}
JUDGED = ("closed-book", "rag", "rag-finetuned", "self-rag", "self-rag-tuned")


@dataclass(frozen=True)
class Review:
    questions: Path | None = None
    preset: str | None = None
    finetuned: bool = False
    ablations: bool = False
    reflection: bool = False
    strategies: Sequence[str] = ()


def review(model: Context, host: Context, wanted: Review, kept: Sequence[str]) -> dict[str, Any]:
    """``model`` answers the questions of ``host`` from its index. They are one run, unless domains are crossed."""
    presets = Presets(model, kept, host.settings)
    every = list(presets.params) if wanted.preset == EVERY_PRESET else []
    chosen = presets.default if wanted.preset in (None, EVERY_PRESET) else wanted.preset
    tuned = presets[chosen]
    if host.settings.answer.choices != model.settings.answer.choices:
        raise SettingsError("These two runs differ in answer.choices, so neither can answer the other's questions.")
    if wanted.strategies and host is not model:
        raise SettingsError("Strategies are compared on a run's own index. Leave out --on, or --strategies.")
    trained = bool(model.folder.record("generator"))
    if not trained and (wanted.finetuned or wanted.ablations or wanted.reflection):
        model.folder.finished("generator")
    contest = Contest(model, chosen, kept) if wanted.strategies else None
    strategies = contest.names(wanted.strategies) if contest else []
    test = _own_questions(model, host, wanted.questions) if wanted.questions else host.questions("test")
    judge = stored_judge(model, model.settings.eval.judged)
    comparison = Comparison(host, test)
    comparison.add_baselines()
    if wanted.finetuned:
        comparison.add_finetuned()
    if host is not model:
        comparison.add_self_rag("own-model", host.stored_decoder(comparison.retriever), Presets(host)[None])
        host.free_engine()
    others = {f"preset {name}": presets[name] for name in every}
    if trained:
        paper = Presets(model, (), host.settings)["paper"] if presets.params else tuned
        ablated = {name: tuned.changed(**change) for name, change in ABLATIONS.items() if wanted.ablations}
        decoder = model.stored_decoder(comparison.retriever)
        for name, preset in {"self-rag": paper, "self-rag-tuned": tuned, **others, **ablated}.items():
            comparison.add_self_rag(name, decoder, preset)
        del decoder  # frees the generator before the judge loads
    rows = _add_strategies(contest, strategies, comparison) if contest else {}
    del contest
    results = {**comparison.figures(), "preset": chosen}
    for name, row in rows.items():
        results["systems"][name] |= row
    if rows:
        results["strategies"] = list(rows)
    sample = not wanted.questions and host.task.data.model_written
    overlaps = 0 if wanted.questions else len(host.corpus.report.overlap)
    results["caveats"] = caveats(results, overlaps, model_written=sample, older=False)
    if wanted.reflection:
        drafts, closed = drafts_of(host, test, "reflection"), bool(host.settings.answer.choices)
        grade = model.generator().grades
        results["reflection"] = reflection_figures(drafts, comparison.retriever, grade, closed, model.settings.seed)
    if judge:
        results["judge"] = model.settings.eval.judge
        _add_citations(results["systems"], (*JUDGED, *others, *strategies), comparison, judge, model)
    return results


def _add_strategies(contest: Contest, names: Sequence[str], comparison: Comparison) -> dict[str, dict[str, Any]]:
    """Returns the rows of their table, each with what only it has."""
    settings, live = comparison.context.settings, {"rag": partial(comparison.live, "rag")}
    rows: dict[str, dict[str, Any]] = {name: {} for name in ("rag", "self-rag-tuned") if name in comparison.systems}
    live["self-rag-tuned"] = partial(contest.live, SELF_RAG)
    for name in names:
        comparison.systems[name], rows[name] = contest.system(name, comparison.questions)
        live[name] = partial(contest.live, name)
    sample = comparison.context.capped(list(comparison.questions), "test", settings.eval.timed + 1)
    for name, row in rows.items() if len(sample) > 1 else ():
        note(f"timing {name}")
        row["latency_ms"] = latency(live[name](), sample, settings)
    return rows


def _add_citations(
    rows: dict[str, Any], names: Sequence[str], comparison: Comparison, judge: Judge, model: Context
) -> None:
    """Every system is judged on what it said to the same sample of the answerable questions."""
    own, questions = model.settings.eval, comparison.questions
    sample = {question.id for question in model.capped([q for q in questions if q.answers], "test", own.judged)}
    for name, system in comparison.systems.items():
        said = zip(system.predictions, questions, system.texts, strict=True)
        if name in names and (pairs := [(p, q) for p, q, text in said if text and q.id in sample]):
            predictions, asked = zip(*pairs, strict=True)
            rows[name] |= citation_figures(predictions, asked, judge, own.resamples, model.settings.seed)


def _own_questions(model: Context, host: Context, path: Path) -> list[Question]:
    """Every row of the file is a test question, whatever split it names."""
    settings = host.settings
    read = [replace(question, split="test") for question in read_questions(path, settings.questions)]
    if not any(question.answers for question in read):
        raise DataError(f"{path.name} has no question with an answer, so nothing can be scored. Add answers.")
    check_questions([question.text for question in read])
    prepared = prepare_questions(read, host.corpus.passages, settings)
    if prepared.unresolved:
        warn(f"Evidence was not found for {len(prepared.unresolved)} of the questions. {prepared.unresolved[0]}")
    used = model.questions if model.folder.record("label") else model.corpus.questions
    seen = {normalise(question.text) for split in ("train", "dev") for question in used(split)}
    if repeats := sum(normalise(question.text) in seen for question in read):
        warn(f"{repeats} of these {len(read)} questions were used to train or tune, so the figures may be too high.")
    return list(prepared.questions)
