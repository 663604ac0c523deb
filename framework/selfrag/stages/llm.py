"""The stages that train a generator, in a run whose answers a chat server's model writes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from selfrag.run.components import Components
from selfrag.run.llm_tuning import graded_by
from selfrag.stages.stage import Metrics, Stage
from selfrag.training.distributed import DistributedState


def unless_llm_writes(stage: Stage) -> Stage:
    """The same stage, which trains nothing in such a run. Its record then names the model and the critic.

    Presets belong to the ``generator`` stage's output, and so are chosen anew when either of those changes.
    """

    def writer(components: Components) -> Metrics:
        run = components.run
        return {"llm": run.settings.llm.model, **graded_by(run)} if run.settings.llm.writes else {}

    def inputs(components: Components) -> Any:
        return writer(components) or stage.inputs(components)

    def work(components: Components, out: Path, distributed: DistributedState) -> Metrics:
        return writer(components) or stage.work(components, out, distributed)

    def summary(metrics: Metrics) -> str:
        return f"nothing to train: {metrics['llm']} writes" if "llm" in metrics else stage.summary(metrics)

    return replace(stage, work=work, inputs=inputs, summary=summary)
