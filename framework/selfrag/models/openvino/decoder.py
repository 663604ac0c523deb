"""Converting a decoder-only model, and running it over the KV caches of a batch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from selfrag import tokens
from selfrag.files import read_json, write_json
from selfrag.models.loading import fetch
from selfrag.models.openvino import runtime
from selfrag.models.tokenizer import Codec

if TYPE_CHECKING:
    from selfrag.models.backbone import Backbone

_FACTS = "decoder.json"
_HIDDEN = np.float32(-1e30)
SLOT_GROWTH = 32


def is_convertible(name: str) -> bool:
    """Whether every layer is full attention with fixed rotary frequencies, and then one SwiGLU block."""
    path = fetch(name) / "config.json"
    config = read_json(path) if path.is_file() else {}
    rotary = config.get("rope_parameters") or config.get("rope_scaling") or {}
    is_hybrid = config.get("model_type") == "granitemoehybrid"
    return (
        (is_hybrid or config.get("model_type") in ("llama", "granite", "qwen2", "qwen3"))
        and set(config.get("layer_types") or ["mamba"] * is_hybrid) <= {"attention", "full_attention"}
        and not (config.get("num_local_experts") or config.get("use_sliding_window"))
        and not config.get("quantization_config")
        and (config.get("position_embedding_type") == "rope" or not is_hybrid)
        and config.get("hidden_act") == "silu"
        and rotary.get("rope_type", rotary.get("type", "default")) in ("default", "llama3", "linear")
    )


class Slots:
    """KV caches side by side, as the graph reads them. ``shape`` has the layers, key-value heads and features.

    One sequence's cache is an array by layer, token, keys or values, head and feature.
    """

    def __init__(self, shape: Sequence[int], rows: int = 0, tokens: int = 1) -> None:
        self._shape, self.lengths = shape, list[int]()
        self._array = self._zeros(rows, tokens)

    @classmethod
    def of(cls, caches: Sequence[np.ndarray]) -> Self:
        layers, _, _, heads, features = caches[0].shape
        slots = cls((layers, heads, features), len(caches), max(1, *(cache.shape[1] for cache in caches)))
        for cache in caches:
            slots.add(cache)
        return slots

    @property
    def tokens(self) -> int:
        """The room in each slot."""
        return self._array.shape[4]

    def inputs(self) -> list[np.ndarray]:
        return [half[: len(self.lengths)] for layer in self._array for half in layer]

    def add(self, cache: np.ndarray) -> None:
        self.lengths.append(0)
        self.extend(len(self.lengths) - 1, cache)

    def extend(self, slot: int, new: np.ndarray) -> None:
        start, end = self.lengths[slot], self.lengths[slot] + new.shape[1]
        if slot >= self._array.shape[2] or end > self.tokens:
            longest, used = max(self.lengths), min(len(self.lengths), self._array.shape[2])
            old, self._array = self._array, self._zeros(len(self.lengths) * 3 // 2 + 2, max(longest, end) + SLOT_GROWTH)
            self._array[:, :, :used, :, :longest] = old[:, :, :used, :, :longest]
        self._array[:, :, slot, :, start:end] = new.transpose(0, 2, 3, 1, 4)
        self.lengths[slot] = end

    def replace_by_last(self, slot: int) -> None:
        length = self.lengths.pop()
        if slot < (last := len(self.lengths)):
            for layer in self._array:
                layer[:, slot, :, :length] = layer[:, last, :, :length]
            self.lengths[slot] = length
        elif not last:
            self._array = self._zeros(0, 1)

    def _zeros(self, rows: int, tokens: int) -> np.ndarray:
        layers, heads, features = self._shape
        return np.zeros((layers, 2, rows, heads, tokens, features), np.float32)


class Decoder:
    """``key`` names the weights that ``load`` gives. It is called only if they have not been converted."""

    def __init__(self, key: Any, load: Callable[[], "Backbone"]) -> None:
        folder = runtime.converted(("decoder", key), lambda target: _convert(load(), target))
        self._request, tokenizer = runtime.load(folder)
        facts = read_json(folder / _FACTS)
        self.codec, self.window = Codec(tokenizer, continuing=facts["continuing"]), facts["window"]
        self._exact, self.shape = facts["exact"], facts["shape"]
        layers, heads, features = self.shape
        self.no_cache = np.zeros((layers, 0, 2, heads, features), np.float32)
        self.bytes_per_token = 2 * layers * heads * features * self.no_cache.itemsize

    def forward(
        self, rows: Sequence[Sequence[int]], slots: Slots, *, last_only: bool = False
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each slot's new tokens: the logits after each or after the last, and their keys and values.

        The keys and values are valid only until the next call.
        """
        counts, cached = np.array(list(map(len, rows))), np.array(slots.lengths)
        ends, places = counts.cumsum(), np.arange(counts.max())
        is_token = places < counts[:, None]
        mask = np.empty((len(rows), len(places), slots.tokens + len(places)), np.float32)
        mask[..., : slots.tokens] = _HIDDEN * (np.arange(slots.tokens) >= cached[:, None, None])
        mask[..., slots.tokens :] = _HIDDEN * (places > places[:, None])
        indices = (
            np.concatenate(rows),
            (cached[:, None] + places)[is_token],
            np.minimum((ends - counts)[:, None] + places, ends[:, None] - 1),
            np.flatnonzero(is_token),
            ends - 1 if last_only else np.arange(ends[-1]),
        )
        inputs = [*(each.astype(np.int32) for each in indices), mask, *slots.inputs()]
        shared, exact, new = runtime.infer(self._request, inputs)
        logits = shared.copy()
        logits[:, self._exact] = exact
        return np.split(logits, len(rows) if last_only else ends[:-1]), np.split(new, ends[:-1], 1)


def _convert(backbone: "Backbone", folder: Path) -> None:
    from selfrag.models.openvino.decoder_graph import decoder_graph

    model, tokenizer = backbone.model, backbone.codec.tokenizer
    known = tokenizer.get_vocab()
    exact = [tokenizer.eos_token_id, *(known[token] for token in tokens.ALL_TOKENS if token in known)]
    runtime.save(decoder_graph(model, exact), tokenizer, folder)
    shape = model.config.num_hidden_layers, model.config.num_key_value_heads, model.model.layers[0].self_attn.head_dim
    facts = {"exact": exact, "shape": shape, "window": model.config.max_position_embeddings}
    write_json(folder / _FACTS, facts | {"continuing": backbone.codec.continuing})
