"""A self-search model writing out its five steps."""

import math
import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from selfrag.files import fingerprint
from selfrag.inference.local import LocalEngine
from selfrag.inference.protocol import Job, Scores, Script
from selfrag.models.adapter import merged
from selfrag.models.backbone import Backbone
from selfrag.models.prompt_format import Prompt
from selfrag.segments import SelfSearchOutput, SelfSearchRequest
from selfrag.settings.schema import Settings

# Most tokens spell labels or copy an earlier step, and are sure whatever the model knows.
DOUBTED_TOKENS = 10


class SelfSearchModel:
    """``folder`` holds the adapter. It always runs in this process."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        own = self._own = settings.self_search
        backbone = Backbone.load(own.model, "cpu", own.max_new_tokens, own.max_new_tokens)
        backbone.model = merged(backbone.model, folder)
        self._engine, self._codec = LocalEngine(backbone, settings.engine, settings.device), backbone.codec

    def __call__(self, reminders: Sequence[SelfSearchRequest]) -> list[SelfSearchOutput]:
        jobs = []
        for each in reminders:
            prompt = Prompt((), (*self._engine.layout.opening(each.instruction).target, *self._codec.encode(each.lead)))
            jobs.append(Job(prompt, partial(self._write, each, len(prompt))))
        return self._engine.run(jobs)

    def _write(self, reminder: SelfSearchRequest, read: int, scores: Scores) -> Script[SelfSearchOutput]:
        rng, ids, logs = random.Random(fingerprint(reminder)), list[int](), list[float]()
        for _ in range(self._own.max_new_tokens - len(self._codec.encode(reminder.lead))):
            if reminder.seed is None:
                token = scores.best_word()
            else:
                token = cast(Any, scores).drawn(rng.random(), self._own.temperature)
            if token in self._codec.control or scores.stopping() > scores.of([scores.best_word()])[0]:
                break
            ids.append(token)
            logs.append(float(scores.of([token])[0]))
            scores = yield token
        text = f"{reminder.lead} {self._codec.decode(ids, reminder.instruction)}".strip()
        return SelfSearchOutput(text, math.exp(fmean(sorted(logs)[:DOUBTED_TOKENS])) if logs else 0.0, read + len(ids))
