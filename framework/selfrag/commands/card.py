"""``selfrag card``, and keeping a run's card true as other commands change the run."""

from contextlib import closing
from pathlib import Path

from selfrag.run.components import Components
from selfrag.run.folder import CARD, RunFolder
from selfrag.run.open import open_run
from selfrag.stages.runner import publish_card, run_stage


def write_card(folder: RunFolder, trusted: bool) -> Path:
    """Measure the default preset on test unless that is done, and write the card. An export's is final."""
    if folder.manifest().export:
        return folder / CARD
    with folder.writing(), closing(Components.of(open_run(folder, trusted, {}))) as components:
        components.indexes.require_current()
        for name in ("eval", "card") if folder.is_tuned() else ("tune", "eval", "card"):
            run_stage(name, components, upgrade=name == "card")
        publish_card(folder)
    return folder / CARD


def update_card(components: Components) -> None:
    """Rewrite it, with no new measurement, if the run has test metrics. The caller holds the lock."""
    if components.run.folder.is_evaluated():
        run_stage("card", components, announce=False)
        publish_card(components.run.folder)
