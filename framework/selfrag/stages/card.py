"""The ``card`` stage: the model card, from the other stages' records."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfrag.files import read_rows, write_text
from selfrag.models.loading import licence_of
from selfrag.run.components import Components
from selfrag.run.folder import CARD, PREDICTIONS
from selfrag.run.presets import Presets, UserPresets
from selfrag.run.stored_run import StoredRun
from selfrag.settings.fingerprints import stable_fields
from selfrag.stages.stage import Metrics, Stage
from selfrag.training.distributed import DistributedState

if TYPE_CHECKING:
    from selfrag.reporting.card import Summary

_CARD_FIELDS = {"title", "summary", "language", "licence", "intended_use", "limits"}
_DATA_FIELDS = {
    *("manifest", "loader", "documents", "questions", "description"),
    *("licence", "credit", "model_written", "public", "settings"),
}


def _inputs(components: Components) -> Any:
    run, self_search = components.run, components.run.folder.record("self_search")
    return (
        stable_fields(run.task.domain.spec.card, _CARD_FIELDS),
        stable_fields(run.task.data, _DATA_FIELDS),
        run.folder.figures_are_older(),
        run.corpus.digest,
        UserPresets.read(run.folder),
        self_search and self_search.output,
    )


def _write(components: Components, out: Path, _: DistributedState) -> Metrics:
    from selfrag.reporting.card import render_card

    write_text(out / CARD, render_card(components.run.task, summarise(components)))
    return {}


def summarise(components: Components) -> "Summary":
    """All that the card says of a run."""
    from selfrag.reporting.card import Summary
    from selfrag.reporting.licences import licence_warnings

    run = components.run
    records, presets = run.folder.records(), Presets(run)
    records.pop("card", None)
    predictions = run.folder / "eval" / PREDICTIONS
    hardware = [record.hardware for name, record in records.items() if name not in ("corpus", "index")]
    return Summary(
        {name: record.metrics for name, record in records.items()},
        sum(record.seconds for record in records.values()),
        list(dict.fromkeys(filter(None, hardware))),
        records["generator"].libraries,
        run.manifest.command,
        run.folder.figures_are_older(),
        presets.params,
        presets.default,
        licence_warnings(run.task.domain.spec.card.licence, _licences(run)),
        list(read_rows(predictions)) if predictions.is_file() else [],
        bool(components.indexes.facts_digest),
    )


def _licences(run: StoredRun) -> dict[str, str]:
    """A model's licence is looked up once, and then stands in the manifest."""
    task, settings, known = run.task, run.settings, run.manifest.licences
    models = [] if settings.llm.writes else [settings.generator.model]
    models += [settings.critic.model, settings.critic.support_model] * settings.generator.train
    models += [settings.self_search.model] * settings.self_search.enabled
    licences = {}
    for pinned in filter(None, models):
        name = Path(pinned).name if Path(pinned).is_absolute() else pinned.partition("@")[0]
        licences[f"the base model {name}"] = known[name] = known.get(name) or licence_of(pinned)
    licences[f"the data set {task.data_name}"] = task.data.licence
    for name in run.folder.finished("label").metrics.get("people", ()):
        if labels := task.domain.spec.labels.get(name):
            licences[f"the labels {name}"] = labels.licence
    return licences


STAGE = Stage(
    "card", _write, _inputs, lambda _: CARD, after=("critic", "generator", "tune", "eval"), salt=2, revision=2
)
