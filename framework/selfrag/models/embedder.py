"""Sentence vectors for dense retrieval."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from selfrag.errors import ModelError
from selfrag.models.loading import load_model, load_tokenizer

MAX_TOKENS = 512
BATCH_SIZE = 32


class Embedder:
    """Mean-pooled, L2-normalised hidden states of an encoder. The model is loaded on first use."""

    def __init__(self, name: str, device: str) -> None:
        self.name = name
        self._device = device

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        tokenizer, model = load_tokenizer(self.name), load_model(self.name, "AutoModel", self._device)
        if model.config.is_encoder_decoder or tokenizer.pad_token is None:
            raise ModelError(f'"{self.name}" is not a text encoder. Set index.embedder to a sentence-embedding model.')
        return tokenizer, model

    @property
    def width(self) -> int:
        return int(self._loaded[1].config.hidden_size)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A float32 row for each text. What lies past the model's window is not read."""
        import torch

        tokenizer, model = self._loaded
        window = min(MAX_TOKENS, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512))
        vectors = np.empty((len(texts), self.width), np.float32)
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))  # texts of one length need little padding
        for start in range(0, len(order), BATCH_SIZE):
            indices = order[start : start + BATCH_SIZE]
            batch = [texts[i].encode(errors="replace").decode() for i in indices]
            inputs = tokenizer(batch, padding=True, truncation=True, max_length=window, return_tensors="pt")
            with torch.inference_mode():
                states = model(**inputs.to(model.device)).last_hidden_state
                sums = (states * inputs["attention_mask"].unsqueeze(-1)).sum(dim=1)
                vectors[indices] = torch.nn.functional.normalize(sums, dim=-1).cpu().numpy()
        return vectors
