"""A model that reads two texts at once and gives a few logits, in torch: a reranker, an NLI model or a critic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from selfrag.models.batching import map_batches, pad
from selfrag.models.device import flush_denormals
from selfrag.models.loading import Weights, load_model, shared_tokenizer
from selfrag.models.pairs import Encoded, Pair, PairFormat
from selfrag.models.tokenizer import Codec
from selfrag.patches.cross_encoders import keep_first_token, trim_relative_positions


@dataclass
class CrossEncoder:
    model: Any
    format: PairFormat

    @classmethod
    def load(cls, name: str, device: str, max_tokens: int, weights: Weights = "float32") -> Self:
        model = load_model(name, "AutoModelForSequenceClassification", device, weights)
        keep_first_token(model)
        trim_relative_positions(model)
        limit = min(max_tokens, getattr(model.config, "max_position_embeddings", max_tokens + 2) - 2)
        return cls(model, PairFormat(Codec(shared_tokenizer(name)), limit))

    @property
    def labels(self) -> list[str]:
        return [str(label) for _, label in sorted(self.model.config.id2label.items())]

    def forward(self, batch: Sequence[Encoded]) -> torch.Tensor:
        config = self.model.config
        ids, mask = pad([row.ids for row in batch], self.model.device)
        if config.pad_token_id is None:
            # A decoder-only reranker finds each row's last token by this id.
            config.pad_token_id = self.format.codec.tokenizer.eos_token_id
        inputs = {"input_ids": ids.masked_fill(mask == 0, config.pad_token_id), "attention_mask": mask}
        if getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = pad([row.types for row in batch], self.model.device)[0]
        return self.model(**inputs).logits.float()

    @torch.inference_mode()
    @flush_denormals()
    def logits(self, pairs: Sequence[Pair], label: str = "") -> list[np.ndarray]:
        size = 8 if self.model.device.type == "cpu" else 64
        rows = list(map(self.format.encode, pairs))
        return map_batches(lambda batch: list(self.forward(batch).cpu().numpy()), rows, len, size, label)
