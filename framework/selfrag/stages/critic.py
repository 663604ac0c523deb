"""The ``critic`` stage: an adapter for each group of reflection tokens, trained on the teacher's labels."""

from pathlib import Path
from typing import Any

from selfrag import tokens
from selfrag.files import read_json, read_rows, write_json
from selfrag.labeling.cases import labelled_from_row
from selfrag.models.loading import identity
from selfrag.run.components import Components
from selfrag.run.folder import LABELS
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, training_inputs
from selfrag.training.distributed import DistributedState

AGREEMENT = "agreement.json"


def _inputs(components: Components) -> Any:
    settings, config = components.run.settings, components.run.settings.critic
    return stable(settings, "critic"), identity(config.model), identity(config.support_model), training_inputs(settings)


def _train(components: Components, out: Path, distributed: DistributedState) -> Metrics:
    from selfrag.training.critic import train_critic

    run = components.run
    if not run.settings.generator.train:
        return {}
    rows = [labelled_from_row(row) for row in read_rows(run.folder / "label" / LABELS)]
    for group in tokens.GROUPS:
        if not (out / group / AGREEMENT).exists():
            group_rows = [row for row in rows if row.case.group == group]
            write_json(
                out / group / AGREEMENT, distributed.run_on_all(train_critic, group, group_rows, run.settings, out)
            )
    return {group: read_json(out / group / AGREEMENT) for group in tokens.GROUPS}


def _summary(metrics: Metrics) -> str:
    agreements = ", ".join(f"{group} {result['agreement']:.0f}%" for group, result in metrics.items())
    return f"agreement: {agreements}" if metrics else "nothing to train"


STAGE = Stage(
    "critic", _train, _inputs, _summary, after=("label",), salt=2, recipe=("training.critic", "training.trainer")
)
