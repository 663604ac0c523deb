"""Decoding a padded batch with the model's own forward pass and KV cache. It suits any architecture and device."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from transformers.modeling_outputs import BaseModelOutput

from selfrag.inference.protocol import Job, Scores, Script
from selfrag.models.backbone import Backbone
from selfrag.models.batching import pad
from selfrag.models.prompt_format import Prompt

R = TypeVar("R")

# Dropping rows copies the KV cache, which pays only once this share has finished.
DROP_SHARE = 0.25


def with_equal_targets(jobs: Sequence[Job[R]]) -> list[Job[R]]:
    """An encoder-decoder's jobs, with their targets cut to the shortest. Each script first writes the rest of its own.

    Padding would shift the decoder's positions, which most of these models take no ids for.
    """
    shortest = min(len(job.prompt.target) for job in jobs)

    def script(job: Job[R], scores: Scores) -> Script[R]:
        for token in job.prompt.target[shortest:]:
            scores = yield token
        return (yield from job.script(scores))

    return [Job(Prompt(job.prompt.source, job.prompt.target[:shortest]), partial(script, job)) for job in jobs]


class PaddedBatch:
    """A row is named by its prompt's index. ``prefill`` and ``decode`` return each row's next-token logits."""

    can_roll_back = False

    def __init__(self, backbone: Backbone, prompts: Sequence[Prompt]) -> None:
        self._model = backbone.model
        self._cache: Any = None
        self._states = None
        self._rows = list(range(len(prompts)))
        self._first, self._mask = pad([prompt.target for prompt in prompts], self._model.device, left=True)
        if backbone.has_encoder:
            # ``with_equal_targets`` left the decoder no padding, so the one mask is the encoder's.
            self._states, self._mask = backbone.encode([prompt.source for prompt in prompts])

    def prefill(self) -> dict[int, torch.Tensor]:
        return self._forward(self._first)

    def decode(self, rows: Mapping[int, Sequence[int]]) -> dict[int, torch.Tensor]:
        if len(rows) <= len(self._rows) * (1 - DROP_SHARE):
            self._keep([index for index, row in enumerate(self._rows) if row in rows])
        ids = torch.tensor([rows.get(row, [0]) for row in self._rows], device=self._model.device)
        if self._states is None:
            self._mask = torch.cat([self._mask, torch.ones_like(ids)], dim=1)
        return self._forward(ids)

    def roll_back(self, row: int, count: int) -> None:
        """There are no draft tokens here, so there is nothing to roll back."""

    def finish(self, row: int) -> None:
        """Finished rows are dropped together, in ``decode``."""

    def _keep(self, indices: Sequence[int]) -> None:
        index = torch.tensor(indices, device=self._model.device)
        self._cache.reorder_cache(index)  # the caches of recurrent and convolutional layers have no other way
        self._mask, self._rows = self._mask[index], [self._rows[index] for index in indices]
        if self._states is not None:
            self._states = self._states[index]

    def _forward(self, ids: torch.Tensor) -> dict[int, torch.Tensor]:
        if self._states is None:
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            inputs = {"input_ids": ids, "position_ids": positions, "logits_to_keep": 1}
        else:
            inputs = {"decoder_input_ids": ids, "encoder_outputs": BaseModelOutput(self._states)}
        output = self._model(**inputs, attention_mask=self._mask, cache=self._cache, use_cache=True)
        self._cache = output.cache
        return dict(zip(self._rows, output.logits[:, -1:].float().cpu(), strict=True))
