"""The ``card`` stage, and keeping a run's card true as the run changes."""

from contextlib import closing
from pathlib import Path
from typing import Any

from selfrag.files import write_text
from selfrag.pipeline.context import Context
from selfrag.pipeline.folder import CARD, RunFolder
from selfrag.pipeline.opening import open_run
from selfrag.pipeline.presets import Presets
from selfrag.pipeline.runner import publish_card, run_stage
from selfrag.pipeline.stages import stage_named
from selfrag.reporting.card import Facts, render_card


def card(context: Context, out: Path) -> dict[str, Any]:
    records, presets = context.folder.records(), Presets(context)
    metrics = {name: record.metrics for name, record in records.items()}
    seconds = sum(record.seconds for name, record in records.items() if name != "card")
    facts = Facts(
        metrics,
        seconds,
        records["generator"].libraries,
        context.manifest["command"],
        context.folder.figures_are_older(),
        presets.params,
        presets.default,
    )
    write_text(out / CARD, render_card(context.task, facts))
    return {}


def update_card(context: Context) -> None:
    """Rewrite it, with no new measurement, if the run has test figures. The caller holds the lock."""
    if context.folder.is_evaluated():
        run_stage(stage_named("card"), context, announce=False)
        publish_card(context)


def write_card(folder: RunFolder, trusted: bool) -> Path:
    """Measure the default preset on test unless that is done, and write the card."""
    folder.manifest()
    with folder.writing(), closing(open_run(folder, trusted, {})) as context:
        context.check_index()
        for name in ("eval", "card") if folder.is_tuned() else ("tune", "eval", "card"):
            run_stage(stage_named(name), context)
        publish_card(context)
    return folder / CARD
