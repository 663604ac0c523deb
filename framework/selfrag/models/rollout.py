"""A batch of prompts, continued over a key-value cache."""

from collections.abc import Sequence
from typing import Any

import torch

from selfrag.models.backbone import Backbone
from selfrag.models.batching import pad
from selfrag.models.layouts import Prompt


class Rollout:
    """``log_probs[row, place]`` is for the token after each of those last appended, or after the prompt."""

    def __init__(self, backbone: Backbone, prompts: Sequence[Prompt]) -> None:
        self._model = backbone.model
        self._cache: Any = None
        self._states = None
        ids, self._mask = pad([prompt.target for prompt in prompts], self._model.device, left=True)
        if backbone.has_encoder:
            # Every target of a batch is equally long here, so the one mask is the encoder's.
            self._states, self._mask = backbone.encode([prompt.source for prompt in prompts])
        self.log_probs = self._forward(ids, 1)

    @property
    def can_undo(self) -> bool:
        return bool(self._cache.is_croppable) and not any(self._cache.is_sliding)

    def advance(self, rows: Sequence[Sequence[int]]) -> None:
        """Append equally many tokens to each row."""
        ids = torch.tensor(rows, device=self._model.device)
        if self._states is None:
            self._mask = torch.cat([self._mask, torch.ones_like(ids)], dim=1)
        self.log_probs = self._forward(ids, ids.shape[1])

    def undo(self, count: int) -> None:
        """Take back each row's last tokens."""
        if count:
            self._cache.crop(-count)
            if self._states is None:
                self._mask = self._mask[:, :-count]

    def keep(self, rows: Sequence[int]) -> None:
        index = torch.tensor(rows, device=self._model.device)
        self._cache.batch_select_indices(index)
        self._mask = self._mask[index]
        if self._states is not None:
            self._states = self._states[index]

    def _forward(self, ids: torch.Tensor, places: int) -> torch.Tensor:
        if self._states is None:
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            inputs = {"input_ids": ids, "position_ids": positions, "logits_to_keep": places}
        else:
            inputs = {"decoder_input_ids": ids, "encoder_outputs": (self._states,)}
        output = self._model(**inputs, attention_mask=self._mask, cache=self._cache, use_cache=True)
        self._cache = output.cache
        return output.logits[:, -places:].float().log_softmax(-1)
