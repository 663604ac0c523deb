"""The model card, written from a run's own metrics."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from selfrag.domain.plugin import Task
from selfrag.evaluation.scoring import CORRECT
from selfrag.metrics import token_f1
from selfrag.reporting.card_metadata import with_metadata
from selfrag.reporting.study_tables import presets_table, selection_note, settings_table
from selfrag.reporting.tables import (
    METRIC_NAMES,
    caveats,
    markdown,
    results_table,
    trust_notes,
    trust_table,
    weak_critics,
)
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
    escaped = re.sub(r"([\\`*_\[\]|#{}~$])", r"\\\1", " ".join(str(text).split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def model_name(pinned: str) -> str:
    """A Hub model with its short revision, or a local one without its path."""
    name, _, revision = pinned.partition("@")
    return plain(Path(pinned).name if Path(pinned).is_absolute() else name + (f" ({revision[:8]})" if revision else ""))


def render_card(task: Task, summary: Summary) -> str:
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters.update(plain=plain, model=model_name, short=_short, nearest=_nearest, literal=_literal)
    metrics = summary.metrics
    results = metrics["eval"]
    body = environment.from_string(files(__package__).joinpath("card.md.jinja").read_text(encoding="utf-8")).render(
        metrics,
        run=summary,
        task=task,
        card=task.domain.spec.card,
        settings=task.settings,
        trained=task.settings.generator.train,
        here=HERE,
        metric=METRIC_NAMES[results["metric"]],
        table=markdown(results_table(results)),
        trust=markdown(trust_table(results)),
        presets=markdown(settings_table(summary.presets)),
        on_dev=markdown(presets_table(metrics["tune"], metrics["tune"]["dev"])),
        selection_note=selection_note(metrics["tune"]),
        outdated=results["params"] != summary.presets[summary.default],
        weak=weak_critics(metrics["critic"], metrics["critic"]),
        trust_notes=trust_notes(results),
        examples=examples(summary.predictions),
        caveats=caveats(
            results, metrics["corpus"]["overlap"], model_written=task.data.model_written, older=summary.older
        ),
    )
    return with_metadata(body, task, results)


def examples(predictions: Sequence[Mapping[str, Any]]) -> list[tuple[str, Mapping[str, Any]]]:
    """Chosen by rule, so that nobody picks the flattering ones."""
    rows = sorted((row for row in predictions if "score" in row), key=lambda row: -row["confidence"])
    answered = [row for row in rows if row["answers"]["self-rag-tuned"]]
    # Half the metric is too little to call an answer right: "70 euros" earns that against "45 euros".
    right, grade = [row for row in answered if row["score"] >= RIGHT], "Right"
    if not right:
        right, grade = [row for row in answered if row["score"] >= CORRECT], "Near the gold answer"
    kinds = {
        f"{grade}, of median confidence": right[len(right) // 2 :],
        f"{grade}, and most confident": right[: len(right) // 2],
        "Wrong, and most confident": [row for row in answered if not row["score"]]
        or [row for row in answered if row["score"] < CORRECT],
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
