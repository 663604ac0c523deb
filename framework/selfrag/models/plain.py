"""The base model answering ordinary prompts, on the same engine as the adapted one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from selfrag.models.backbone import Backbone
from selfrag.models.greedy import Job, LogProbs, Script, TextWriter, run_jobs


@dataclass(frozen=True)
class Reply:
    text: str
    probability: float


def reply(backbone: Backbone, prompts: Sequence[str], choices: Sequence[str], label: str) -> list[Reply]:
    writer = TextWriter(backbone, choices)

    def script(prompt: str, log_probs: LogProbs) -> Script[Reply]:
        text = yield from writer.write(log_probs)
        return Reply(writer.spell(text, prompt), math.exp(text.log_prob))

    layout = backbone.layout
    return run_jobs(backbone, [Job(layout.plain(prompt), partial(script, prompt)) for prompt in prompts], label)
