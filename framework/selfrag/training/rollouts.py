"""GRPO's rollouts on a CPU, where ``generate`` over unmerged adapters would take most of each step."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import torch

from selfrag.inference.local import LocalEngine
from selfrag.inference.protocol import Job, Scores, Script
from selfrag.models.backbone import Backbone
from selfrag.settings.schema import Settings
from selfrag.tokens import PROMPT_CLOSE, PROMPT_OPEN


class Rollouts:
    """TRL's ``rollout_func``. It samples from a second copy of the model, into which each call merges ``policy``."""

    def __init__(self, policy: Any, settings: Settings) -> None:
        config = self._config = settings.self_search
        self._policy, self._engine = policy, settings.engine.model_copy(update={"precision": "float32"})
        self._backbone = Backbone.load(config.model, "cpu", config.max_new_tokens, config.max_new_tokens)

    def __call__(self, prompts: Sequence[str], _: Any = None) -> dict[str, Any]:
        self._merge()
        engine = LocalEngine(self._backbone, self._engine, "cpu")
        encoded = [engine.layout.opening(text.removeprefix(PROMPT_OPEN).removesuffix(PROMPT_CLOSE)) for text in prompts]
        # Drawn from torch, whose state differs among processes and is kept in each checkpoint.
        seeds = torch.randint(2**62, [len(prompts)]).tolist()
        completions = engine.run([Job(p, partial(self._sample, seed)) for p, seed in zip(encoded, seeds, strict=True)])
        return {"prompt_ids": [list(p.target) for p in encoded], "completion_ids": completions, "logprobs": None}

    @torch.no_grad()
    def _merge(self) -> None:
        for name, layer in self._policy.get_base_model().named_modules():
            if hasattr(layer, "lora_A"):
                merged = layer.base_layer.weight + layer.get_delta_weight("default")
                self._backbone.model.get_submodule(name).weight.copy_(merged)

    def _sample(self, seed: int, scores: Scores) -> Script[list[int]]:
        rng, ids = random.Random(seed), list[int]()
        while True:
            ids.append(cast(Any, scores).sample(rng.random(), self._config.temperature))
            if ids[-1] in self._backbone.codec.control or len(ids) == self._config.max_new_tokens:
                return ids
            scores = yield ids[-1]
