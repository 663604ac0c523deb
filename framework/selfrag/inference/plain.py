"""The base model answering ordinary prompts, on the same engine as the adapted one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from selfrag.inference.protocol import Engine, Job, Scores, Script, TextWriter


@dataclass(frozen=True)
class Reply:
    text: str
    probability: float


def reply(engine: Engine, prompts: Sequence[str], choices: Sequence[str], label: str, system: str = "") -> list[Reply]:
    """Each prompt's greedy answer, with the geometric mean of its token probabilities. ``choices`` constrains it."""
    writer = TextWriter(engine.layout, choices)

    def script(prompt: str, scores: Scores) -> Script[Reply]:
        text = yield from writer.write(scores)
        return Reply(writer.spell(text, prompt), math.exp(text.log_prob))

    return engine.run([Job(engine.layout.plain(prompt, system), partial(script, prompt)) for prompt in prompts], label)
