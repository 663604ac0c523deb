"""The ``card`` stage."""

from pathlib import Path
from typing import Any

from selfrag.files import write_text
from selfrag.pipeline.context import Context
from selfrag.reporting.card import Facts, render_card

CARD = "README.md"


def card(context: Context, out: Path) -> dict[str, Any]:
    records = context.folder.records()
    metrics = {name: record.metrics for name, record in records.items()}
    seconds = sum(record.seconds for name, record in records.items() if name != "card")
    facts = Facts(
        metrics,
        seconds,
        records["generator"].libraries,
        context.manifest["command"],
        context.folder.figures_are_older(),
    )
    write_text(out / CARD, render_card(context.task, facts))
    return {}


def publish_card(context: Context) -> None:
    """Copy the card to the top of the run, where the Hub and people look for it."""
    source = context.folder / "card" / CARD
    if source.is_file():
        write_text(context.folder / CARD, source.read_text(encoding="utf-8"))
