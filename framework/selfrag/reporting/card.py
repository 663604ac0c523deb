"""The model card, written from a run's own metrics."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from selfrag.domain.plugin import Task
from selfrag.evaluation.scoring import CORRECT
from selfrag.metrics import token_f1
from selfrag.records import HIDDEN, user_filter
from selfrag.reporting.card_metadata import with_metadata
from selfrag.reporting.study_tables import cost_note, legend, presets_table, selection_note, settings_table
from selfrag.reporting.tables import (
    METRIC_NAMES,
    answerability_table,
    caveats,
    is_graded,
    loss_warning,
    markdown,
    metric_table,
    results_table,
    trust_notes,
    trust_table,
    weak_critics,
)
from selfrag.text.control import printable
from selfrag.text.sentences import shortened

RIGHT = 0.9
EXAMPLE_WORDS = 45
# Where the usage snippet loads the model from. An upload puts its Hub id here.
HERE = 'from_pretrained("."'


@dataclass(frozen=True)
class Summary:
    """What a card tells of a run. ``predictions`` is empty where the card may not quote the data."""

    metrics: Mapping[str, Any]  # by stage
    seconds: float
    hardware: Sequence[str]
    libraries: Mapping[str, str]
    command: str
    older: bool
    presets: Mapping[str, Mapping[str, Any]]
    default: str
    licence_warnings: Sequence[str]
    predictions: Sequence[Mapping[str, Any]]
    has_facts: bool
    has_index: bool = True


def plain(text: object) -> str:
    """Users' text, on one line and with nothing that Markdown or HTML would act on."""
    escaped = re.sub(r"([\\`*_\[\]|#{}~$])", r"\\\1", printable(" ".join(str(text).split())))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def model_name(pinned: str) -> str:
    """A Hub model with its short revision, or a local one without its path."""
    name, _, revision = pinned.partition("@")
    return plain(Path(pinned).name if Path(pinned).is_absolute() else name + (f" ({revision[:8]})" if revision else ""))


def render_card(task: Task, summary: Summary) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(plain=plain, model=model_name, short=_short, nearest=_nearest, literal=_literal)
    environment.filters.update(user_filter=user_filter)
    metrics, preset = summary.metrics, summary.presets[summary.default]
    results, tune = metrics["eval"], metrics["tune"]
    sample = task.data.model_written and not results.get("users_questions")
    real, in_sample = not (results["synthetic"] or sample), bool(results.get("in_sample"))
    results = results if real else _without_baselines(results)
    body = environment.get_template("card.md.jinja").render(
        metrics,
        run=summary,
        task=task,
        card=task.domain.spec.card,
        settings=task.settings,
        trained=task.settings.generator.train,
        here=HERE,
        metric=METRIC_NAMES[results["metric"]],
        real=real,
        in_sample=in_sample,
        split="dev" if in_sample else "test",
        graded=is_graded(results),
        chat=metrics["generator"].get("format") == "chat",
        hidden=HIDDEN,
        loss=real and loss_warning(results),
        headline=real and _headline(results),
        cost_note=cost_note(tune),
        threshold=preset["abstain_below"],
        tables=_tables(results),
        trust=_filled(trust_table(results)),
        presets=markdown(settings_table(summary.presets, tune)),
        on_dev=markdown(presets_table(tune, tune["dev"])),
        legend=legend(tune),
        selection_note=selection_note(tune),
        outdated=results["params"] != preset and results.get("tuned_on") == tune.get("tuned_on"),
        retuned=results.get("tuned_on") != tune.get("tuned_on"),
        weak=weak_critics(metrics["critic"], metrics["critic"]),
        trust_notes=trust_notes(results),
        examples=examples(summary.predictions),
        caveats=caveats(results, metrics["corpus"]["overlap"], model_written=sample, older=summary.older),
    )
    return with_metadata(body, task, results if real and not in_sample else None)


def _without_baselines(results: Mapping[str, Any]) -> dict[str, Any]:
    """A gain on questions that a model wrote has turned into a loss on real ones, so a card shows none."""
    systems = {
        name: {key: value for key, value in results["systems"][name].items() if "versus" not in key}
        for name in ("self-rag", "self-rag-tuned")
    }
    return {**results, "systems": systems}


def _headline(results: Mapping[str, Any]) -> str:
    graded, metric = is_graded(results), METRIC_NAMES[results["metric"]]
    figures = "{right:.0f}% right, {wrong:.0f}% wrong and {refused:.0f}% refused" if graded else metric + " {score:.1f}"
    ours, theirs = (figures.format_map(results["systems"][name]) for name in ("self-rag-tuned", "rag"))
    count = results["n"] + results["unanswerable"] * graded
    questions = f"{count} real test questions"
    if results.get("in_sample"):
        questions = f"the {count} real dev questions that it was tuned on, and so in-sample"
    return f"**On {questions}: {ours}.** Plain RAG with its base model: {theirs}."


def _tables(results: Mapping[str, Any]) -> list[str]:
    """Right, wrong and refused come first, where they were measured."""
    tables = [results_table(results), answerability_table(results)] * is_graded(results) + [metric_table(results)]
    return [_filled(table) for table in tables if table]


def _filled(table: Sequence[Sequence[str]]) -> str:
    """The table in Markdown, less any column with no value."""
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    return markdown(list(zip(*columns, strict=True)))


def examples(predictions: Sequence[Mapping[str, Any]]) -> list[tuple[str, Mapping[str, Any]]]:
    """Chosen by rule, so that nobody picks the flattering ones."""
    rows = sorted((row for row in predictions if "score" in row), key=lambda row: -row["confidence"])
    answered = [row for row in rows if row["answers"]["self-rag-tuned"]]
    # Half the metric is too little to call an answer right: "70 euros" earns that against "45 euros".
    right, grade = [row for row in answered if row["score"] >= RIGHT], "Right"
    if not right:
        right, grade = [row for row in answered if row["score"] >= CORRECT], "Near the gold answer"
    wrong = [row for row in answered if not row["score"]] or [row for row in answered if row["score"] < CORRECT]
    if all("grades" in row for row in rows):
        grade = "Right"
        right, wrong = ([r for r in answered if r["grades"]["self-rag-tuned"] == each] for each in ("right", "wrong"))
    kinds = {
        f"{grade}, of median confidence": right[len(right) // 2 :],
        f"{grade}, and most confident": right[: len(right) // 2],
        "Wrong, and most confident": wrong,
        "Abstained": [row for row in reversed(rows) if not row["answers"]["self-rag-tuned"]],
    }
    return [(kind, matches[0]) for kind, matches in kinds.items() if matches]


def _nearest(gold: Sequence[str], answer: str) -> str:
    """Of several gold answers, the one that the score rests on."""
    return max(gold, key=lambda each: token_f1(answer, each))


def _short(text: str) -> str:
    return plain(shortened(text, EXAMPLE_WORDS))


def _literal(value: object) -> str:
    """Python source on one line, which cannot close its code block or open a tag."""
    return json.dumps(value, ensure_ascii=False).replace("`", "\\x60").replace("<", "\\x3c")
