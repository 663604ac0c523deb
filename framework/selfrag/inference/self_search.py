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

# Confidence is taken over the least likely tokens: most others spell labels or copy a step, and are always certain.
LEAST_LIKELY_TOKENS = 10


class SelfSearchModel:
    """``folder`` holds the adapter. It always runs in this process."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        config = self._config = settings.self_search
        backbone = Backbone.load(config.model, "cpu", config.max_new_tokens, config.max_new_tokens)
        backbone.model = merged(backbone.model, folder)
        self._engine, self._codec = LocalEngine(backbone, settings.engine, settings.device), backbone.codec

    def __call__(self, requests: Sequence[SelfSearchRequest]) -> list[SelfSearchOutput]:
        jobs = []
        for each in requests:
            prompt = Prompt((), (*self._engine.layout.opening(each.instruction).target, *self._codec.encode(each.lead)))
            jobs.append(Job(prompt, partial(self._write, each, len(prompt))))
        return self._engine.run(jobs)

    def _write(self, request: SelfSearchRequest, prompt_tokens: int, scores: Scores) -> Script[SelfSearchOutput]:
        rng, ids, log_probs = random.Random(fingerprint(request)), list[int](), list[float]()
        for _ in range(self._config.max_new_tokens - len(self._codec.encode(request.lead))):
            if request.seed is None:
                token = scores.best_word()
            else:
                token = cast(Any, scores).sample(rng.random(), self._config.temperature)
            if token in self._codec.control or scores.stopping() > scores.of([scores.best_word()])[0]:
                break
            ids.append(token)
            log_probs.append(float(scores.of([token])[0]))
            scores = yield token
        text = f"{request.lead} {self._codec.decode(ids, request.instruction)}".strip()
        return SelfSearchOutput(
            text,
            math.exp(fmean(sorted(log_probs)[:LEAST_LIKELY_TOKENS])) if log_probs else 0.0,
            prompt_tokens + len(ids),
        )
