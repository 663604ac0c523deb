"""Forward passes over packed sequences, with no padding, for T5, Granite and the Llama family on a CPU.

The tokens of all sequences lie end to end, so that each layer is a few large matrix products, and attention runs
sequence by sequence. The model's own modules do the arithmetic, adapters included. A GPU is better served by padding,
since it pays for each kernel launch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch.nn.functional import scaled_dot_product_attention

LLAMA_FAMILY = ("llama", "mistral", "qwen2", "qwen3")
# For so many new tokens, two matrix products are quicker than torch's fused attention.
PLAIN_ATTENTION = range(48, 384)

# A source's cross-attention keys and values, for each decoder layer.
CrossAttentionKV = list[tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class PackedSequence:
    """The new tokens of one sequence in a packed batch.

    ``positions`` are the position ids of its cached tokens and then of ``ids``. ``attention_mask[i, j]`` lets new token
    i attend to the j-th of those. ``cache`` is the KV cache, with a slot for each of them; the forward pass fills those
    of ``ids``.
    """

    ids: Sequence[int]
    positions: torch.Tensor
    attention_mask: torch.Tensor
    cross_kv: CrossAttentionKV | None = None
    cache: torch.Tensor | None = None


class PackedModel(Protocol):
    def encode(self, sources: Sequence[Sequence[int]]) -> Sequence[CrossAttentionKV | None]:
        """Run the encoder, and return each source's cross-attention keys and values. None for a decoder-only model."""

    def states(self, sequences: Sequence[PackedSequence]) -> torch.Tensor:
        """The last hidden state of each new token, packed in the order of ``sequences``."""

    def logits(self, states: torch.Tensor) -> torch.Tensor: ...

    def empty_cache(self, tokens: int) -> torch.Tensor:
        """An unfilled KV cache, indexed by layer, token, head (keys, then values) and feature."""


def packed_network(model: Any) -> PackedModel | None:
    """The packed forward pass of ``model``. None where its architecture or device needs the model's own padded pass."""
    config = model.config
    if model.device.type != "cpu":
        return None
    if config.model_type == "t5":
        return _T5(model)
    # Rotary scaling of the dynamic kinds depends on the longest sequence in the batch.
    if config.model_type in LLAMA_FAMILY and model.model.rotary_emb.rope_type in ("default", "llama3", "linear"):
        return None if getattr(config, "sliding_window", None) else PackedDecoder(model)
    if config.model_type == "granitemoehybrid" and config.position_embedding_type == "rope":
        dense = all(block.mamba is None and not block.has_experts for block in model.model.layers)
        return PackedDecoder(model) if dense and model.model.rotary_emb.rope_type == "default" else None
    return None


def _unpack(tokens: torch.Tensor, counts: list[int]) -> Sequence[torch.Tensor]:
    """From [token, head, feature] to one [1, head, token, feature] for each sequence."""
    return [part.transpose(1, 2) for part in tokens[None].split(counts, 1)]


def _attend(
    queries: torch.Tensor, counts: list[int], keys_and_values: Sequence[Any], masks: Sequence[Any], scale: float
) -> torch.Tensor:
    parts = [
        _attention(q, k, v, mask, scale).transpose(1, 2)
        for q, (k, v), mask in zip(_unpack(queries, counts), keys_and_values, masks, strict=True)
    ]
    return torch.cat(parts, 1).view(len(queries), -1)


def _attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: Any, scale: float) -> torch.Tensor:
    if torch.is_autocast_enabled("cpu"):
        # In bfloat16 oneDNN compiles a kernel for each sequence's length, which takes longer than attending does.
        with torch.autocast("cpu", enabled=False):
            return _attention(q.float(), k.float(), v.float(), None if mask is None else mask.float(), scale)
    group = q.shape[1] // k.shape[1]
    if mask is None or q.shape[2] not in PLAIN_ATTENTION or q.dtype != torch.float32:
        return scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=group > 1)
    keys, values = (each[0].repeat_interleave(group, 0) if group > 1 else each[0] for each in (k, v))
    scores = torch.baddbmm(mask.squeeze(0), q[0], keys.transpose(1, 2), alpha=scale)
    return torch.bmm(scores.softmax(-1), values)[None]


class _SelfAttention:
    """Self-attention for one forward pass. The views of the KV caches are made once, for all layers."""

    def __init__(self, sequences: Sequence[PackedSequence], masks: Sequence[torch.Tensor], scale: float) -> None:
        self.counts = [len(sequence.ids) for sequence in sequences]
        self._masks, self._scale = masks, scale
        caches = [(sequence.cache, len(sequence.ids)) for sequence in sequences if sequence.cache is not None]
        self._slots = [cache[:, -count:].unbind() for cache, count in caches]
        self._cached = [list(zip(*cache[:, None].transpose(2, 3).chunk(2, 2), strict=True)) for cache, _ in caches]

    def __call__(self, layer: int, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        if self._slots:
            for slots, new in zip(self._slots, torch.cat([keys, values], 1).split(self.counts), strict=True):
                slots[layer].copy_(new)
            pairs = [cached[layer] for cached in self._cached]
        else:
            pairs = list(zip(_unpack(keys, self.counts), _unpack(values, self.counts), strict=True))
        return _attend(queries, self.counts, pairs, self._masks, self._scale)


def _cast_once(x: torch.Tensor) -> torch.Tensor:
    """Autocast would cast it again for each projection and each adapter that reads it."""
    return x.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else x


def _pack(rows: Sequence[Sequence[int]]) -> torch.Tensor:
    return torch.tensor([token for row in rows for token in row])


class _T5:
    def __init__(self, model: Any) -> None:
        self._model, self._shape = model, (-1, model.config.num_heads, model.config.d_kv)

    def encode(self, sources: Sequence[Sequence[int]]) -> Sequence[CrossAttentionKV]:
        encoder, counts = self._model.encoder, list(map(len, sources))
        bias = encoder.block[0].layer[0].SelfAttention.compute_bias(max(counts), max(counts))
        masks = [bias[..., :count, :count].contiguous() for count in counts]
        x = encoder.embed_tokens(_pack(sources))
        for self_attention, feed_forward in (block.layer for block in encoder.block):
            attention, normed = self_attention.SelfAttention, _cast_once(self_attention.layer_norm(x))
            pairs = self._keys_and_values(attention, normed, counts)
            x = x + attention.o(_attend(attention.q(normed).view(self._shape), counts, pairs, masks, 1.0))
            x = feed_forward(x)
        x = _cast_once(encoder.final_layer_norm(x))
        layers = [self._keys_and_values(b.layer[1].EncDecAttention, x, counts) for b in self._model.decoder.block]
        return [list(cross_kv) for cross_kv in zip(*layers, strict=True)]

    def states(self, sequences: Sequence[PackedSequence]) -> torch.Tensor:
        decoder, longest = self._model.decoder, max(len(sequence.positions) for sequence in sequences)
        bias = decoder.block[0].layer[0].SelfAttention.compute_bias(longest, longest)
        masks = [
            bias[..., p.positions[-len(p.ids) :, None], p.positions].where(p.attention_mask, -torch.inf)
            for p in sequences
        ]
        attend = _SelfAttention(sequences, masks, 1.0)
        x = decoder.embed_tokens(_pack([sequence.ids for sequence in sequences]))
        for layer, (self_attention, cross, feed_forward) in enumerate(block.layer for block in decoder.block):
            attention, normed = self_attention.SelfAttention, _cast_once(self_attention.layer_norm(x))
            heads = (project(normed).view(self._shape) for project in (attention.q, attention.k, attention.v))
            x = x + attention.o(attend(layer, *heads))
            attention, cross_kvs = (
                cross.EncDecAttention,
                [sequence.cross_kv[layer] for sequence in sequences if sequence.cross_kv],
            )
            queries = attention.q(_cast_once(cross.layer_norm(x))).view(self._shape)
            x = feed_forward(x + attention.o(_attend(queries, attend.counts, cross_kvs, [None] * len(sequences), 1.0)))
        return decoder.final_layer_norm(x)

    def logits(self, states: torch.Tensor) -> torch.Tensor:
        config = self._model.config
        return self._model.lm_head(states * config.d_model**-0.5 if config.scale_decoder_outputs else states).float()

    def empty_cache(self, tokens: int) -> torch.Tensor:
        config = self._model.config
        return torch.empty(
            config.num_decoder_layers, tokens, 2 * config.num_heads, config.d_kv, dtype=self._model.dtype
        )

    def _keys_and_values(self, attention: Any, states: torch.Tensor, counts: list[int]) -> CrossAttentionKV:
        keys, values = (_unpack(project(states).view(self._shape), counts) for project in (attention.k, attention.v))
        return list(zip(keys, values, strict=True))


class PackedDecoder:
    """The Llama family, and Granite, which adds constant multipliers to it."""

    def __init__(self, model: Any) -> None:
        self._model, self._features = model, model.model.layers[0].self_attn.head_dim
        self._residual = getattr(model.config, "residual_multiplier", 1.0)

    def encode(self, sources: Sequence[Sequence[int]]) -> Sequence[None]:
        return [None] * len(sources)

    def states(self, sequences: Sequence[PackedSequence]) -> torch.Tensor:
        return self.norm(self.through(self.embed(sequences), sequences, slice(None)))

    def embed(self, sequences: Sequence[PackedSequence]) -> torch.Tensor:
        x = self._model.model.embed_tokens(_pack([sequence.ids for sequence in sequences]))
        return x * getattr(self._model.config, "embedding_multiplier", 1.0)

    def norm(self, x: torch.Tensor) -> torch.Tensor:
        return self._model.model.norm(x)

    def through(self, x: torch.Tensor, sequences: Sequence[PackedSequence], layers: slice) -> torch.Tensor:
        """The residual stream ``x`` after those of the model's layers."""
        body = self._model.model
        positions = torch.cat([sequence.positions[-len(sequence.ids) :] for sequence in sequences])
        cos, sin = (angles[0, :, None] for angles in body.rotary_emb(x, positions[None]))
        half = self._features // 2
        sin = torch.cat([-sin[..., :half], sin[..., half:]], -1)
        masks = [
            x.new_zeros(sequence.attention_mask.shape).where(sequence.attention_mask, -torch.inf)
            for sequence in sequences
        ]
        attend = _SelfAttention(sequences, masks, body.layers[0].self_attn.scaling)
        for layer, block in list(enumerate(body.layers))[layers]:
            attention, normed = block.self_attn, block.input_layernorm(x)
            projections = attention.q_proj, attention.k_proj, attention.v_proj
            q, k, v = (project(normed).view(len(x), -1, self._features) for project in projections)
            if hasattr(attention, "q_norm"):
                q, k = attention.q_norm(q), attention.k_norm(k)
            q, k = (torch.addcmul(heads * cos, heads.roll(half, -1), sin) for heads in (q, k))
            x = x.add(attention.o_proj(attend(layer, q, k, v)), alpha=self._residual)
            mlp = block.shared_mlp if hasattr(block, "shared_mlp") else block.mlp
            x = x.add(mlp(block.post_attention_layernorm(x)), alpha=self._residual)
        return x

    def logits(self, states: torch.Tensor) -> torch.Tensor:
        logits = self._model.lm_head(states).float()
        return logits / scaling if (scaling := getattr(self._model.config, "logits_scaling", None)) else logits

    def empty_cache(self, tokens: int) -> torch.Tensor:
        config = self._model.config
        shape = config.num_hidden_layers, tokens, 2 * config.num_key_value_heads, self._features
        return torch.empty(shape, dtype=self._model.dtype)
