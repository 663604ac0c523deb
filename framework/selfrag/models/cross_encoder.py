"""Models that read two texts at once and give a few logits: rerankers, NLI models and critics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import torch

from selfrag.errors import ModelError
from selfrag.models.batching import map_batches, pad
from selfrag.models.device import flush_denormals, has_bfloat16
from selfrag.models.loading import Weights, load_model, load_tokenizer
from selfrag.models.tokenizer import Codec
from selfrag.patches.cross_encoders import keep_first_token, trim_relative_positions
from selfrag.patches.packed_weights import pack_weights

Pair = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Encoded:
    ids: list[int]
    types: list[int]

    def __len__(self) -> int:
        return len(self.ids)


@dataclass
class CrossEncoder:
    model: Any
    codec: Codec
    max_tokens: int

    @classmethod
    def load(cls, name: str, device: str, max_tokens: int, weights: Weights = "float32") -> Self:
        model = load_model(name, "AutoModelForSequenceClassification", device, weights)
        keep_first_token(model)
        trim_relative_positions(model)
        return cls(
            model,
            Codec(load_tokenizer(name)),
            min(max_tokens, getattr(model.config, "max_position_embeddings", max_tokens + 2) - 2),
        )

    @cached_property
    def _template(self) -> list[tuple[int | None, int, int]]:
        """The tokenizer's template for a pair, as (which text or None for a special token, id, token type)."""
        encoding = self.codec.tokenizer("a", "a", return_token_type_ids=True)
        return list(zip(encoding.sequence_ids(), encoding["input_ids"], encoding["token_type_ids"], strict=True))

    def encode(self, pair: Pair) -> Encoded:
        """Tokenise a pair, truncating the longer text first."""
        texts = [self.codec.encode(text) for text in pair]
        room = self.max_tokens - sum(which is None for which, _, _ in self._template)
        texts[0] = texts[0][: max(room - len(texts[1]), room // 2)]
        texts[1] = texts[1][: room - len(texts[0])]
        ids: list[int] = []
        types: list[int] = []
        for which, index, kind in self._template:
            part, filled = ([index], None) if which is None else (texts[which], which)
            ids += part
            types += [kind] * len(part)
            if filled is not None:
                texts[filled] = []
        return Encoded(ids, types)

    def forward(self, batch: Sequence[Encoded]) -> torch.Tensor:
        config = self.model.config
        ids, mask = pad([row.ids for row in batch], self.model.device)
        if config.pad_token_id is None:
            # A decoder-only reranker finds each row's last token by this id.
            config.pad_token_id = self.codec.tokenizer.eos_token_id
        inputs = {"input_ids": ids.masked_fill(mask == 0, config.pad_token_id), "attention_mask": mask}
        if getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = pad([row.types for row in batch], self.model.device)[0]
        return self.model(**inputs).logits.float()

    @torch.inference_mode()
    @flush_denormals()
    def logits(self, pairs: Sequence[Pair], label: str = "") -> list[torch.Tensor]:
        size = 8 if self.model.device.type == "cpu" else 64
        return map_batches(
            lambda batch: list(self.forward(batch).cpu()), list(map(self.encode, pairs)), len, size, label
        )


class Reranker:
    _in_use: ClassVar[WeakValueDictionary[tuple[str, str], "Reranker"]] = WeakValueDictionary()

    def __init__(self, name: str, device: str) -> None:
        self._encoder = CrossEncoder.load(name, device, 256)
        pack_weights(self._encoder.model)

    @classmethod
    def shared(cls, name: str, device: str) -> "Reranker":
        """The one that is already in use, if any: the search, the quotes and the facts all ask for it."""
        return cls._in_use.get((name, device)) or cls._in_use.setdefault((name, device), cls(name, device))

    def scores(self, pairs: Sequence[Pair]) -> list[float]:
        """A relevance logit for each (query, passage)."""
        return [float(row[-1] - row[:-1].sum()) for row in self._encoder.logits(pairs)]


def nli_columns(config: Any) -> dict[str, int]:
    """The logit index of each of an NLI model's three classes; empty for any other model."""
    columns = {str(label).lower(): int(index) for index, label in config.id2label.items()}
    return columns if set(columns) == {"entailment", "neutral", "contradiction"} else {}


class Entailment:
    """An NLI model. ``quick`` uses bfloat16 where the device has it, which moves a probability by some hundredths."""

    def __init__(self, name: str, device: str, setting: str = "teacher.nli", *, quick: bool = False) -> None:
        self._encoder = CrossEncoder.load(name, device, 256)
        if quick and has_bfloat16(self._encoder.model.device):
            self._encoder.model.to(torch.bfloat16)
        self._columns = nli_columns(self._encoder.model.config)
        if not self._columns:
            raise ModelError(f'"{name}" is no NLI model. Set {setting} to one with an "entailment" class.')

    def probabilities(self, pairs: Sequence[Pair], label: str = "", of: str = "entailment") -> list[float]:
        """The probability of the class ``of`` for each (premise, claim)."""
        return [float(row.softmax(0)[self._columns[of]]) for row in self._encoder.logits(pairs, label)]
