"""A decoder of the Llama family or Granite as an OpenVINO graph, with its KV cache outside it.

The new tokens of all rows lie end to end for the linear layers, and are padded only for attention. The inputs:

- ``ids``, ``positions``: of each new token.
- ``padded``: [row, place], the index of each row's new tokens. ``packed`` is its inverse, over the flattened places.
- ``wanted``: the indices of the tokens whose logits are returned.
- ``mask``: [row, place, cached token or place], added to the attention scores.
- then each layer's cached keys and values, as [row, head, token, feature].

The outputs are the logits, those of the ``exact`` tokens, and the new keys and values by layer and token.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from selfrag.models.openvino.runtime import import_openvino, quantised

ops = import_openvino().opset15


def decoder_graph(model: Any, exact: Sequence[int]) -> Any:
    """The LM head's rows of the ``exact`` tokens stay in float32: a group's reflection tokens differ by very little."""
    config, body = model.config, model.model
    features, heads = body.layers[0].self_attn.head_dim, config.num_key_value_heads
    ranks = {"ids": 1, "positions": 1, "padded": 2, "packed": 1, "wanted": 1, "mask": 3}
    inputs = {n: ops.parameter([-1] * r, np.float32 if n == "mask" else np.int32, name=n) for n, r in ranks.items()}
    cached = [[ops.parameter([-1, heads, -1, features], np.float32) for _ in "kv"] for _ in body.layers]
    attention = _Attention(inputs, _array(body.rotary_emb.inv_freq), config.num_attention_heads // heads, heads)
    table, head = body.embed_tokens.weight, model.lm_head.weight
    embeddings = quantised(_array(table))
    x = _scaled(ops.gather(embeddings, inputs["ids"], 0), getattr(config, "embedding_multiplier", 1.0))
    residual, new = getattr(config, "residual_multiplier", 1.0), []
    for block, past in zip(body.layers, cached, strict=True):
        attended, keys_and_values = attention(block.self_attn, _normed(x, block.input_layernorm), *past)
        new.append(ops.unsqueeze(keys_and_values, 0))
        if block is body.layers[-1]:
            x, attended = (ops.gather(each, inputs["wanted"], 0) for each in (x, attended))
        x = x + _linear(attended, [block.self_attn.o_proj], residual)
        x = x + _feed_forward(block, _normed(x, block.post_attention_layernorm), residual)
    x = _scaled(_normed(x, body.norm), 1 / getattr(config, "logits_scaling", 1.0))
    logits = ops.matmul(x, embeddings if head is table else quantised(_array(head)), False, True)
    exact_logits = ops.matmul(x, ops.constant(_array(head)[list(exact)]), False, True)
    outputs = [logits, exact_logits, ops.reshape(ops.concat(new, 0), [0, 0, 2, heads, features], True)]
    return import_openvino().Model(outputs, [*inputs.values(), *(each for pair in cached for each in pair)])


class _Attention:
    """Grouped-query attention. A group's queries count as more places of their one head, so no key is repeated."""

    def __init__(self, inputs: dict[str, Any], frequencies: np.ndarray, group: int, heads: int) -> None:
        self._inputs, self._group, self._heads, self._features = inputs, group, heads, 2 * len(frequencies)
        positions = ops.reshape(ops.convert(inputs["positions"], np.float32), [-1, 1, 1], False)
        angles = positions * ops.constant(np.tile(frequencies, 2))
        self._cos = ops.cos(angles)
        self._sin = ops.sin(angles) * ops.constant(np.repeat(np.array([-1, 1], np.float32), len(frequencies)))
        self._mask = ops.unsqueeze(ops.tile(inputs["mask"], [1, group, 1]), 1)
        places = ops.gather(ops.shape_of(inputs["padded"], "i32"), [1], 0)
        self._cached_and_new = ops.concat([ops.constant([-1], np.int32), places], 0)

    def __call__(self, module: Any, x: Any, past_keys: Any, past_values: Any) -> tuple[Any, Any]:
        heads, group, features = self._heads, self._group, self._features
        projected = ops.reshape(_linear(x, [module.q_proj, module.k_proj, module.v_proj]), [0, -1, features], True)
        q, k, v = ops.variadic_split(projected, 1, [group * heads, heads, heads]).outputs()
        if hasattr(module, "q_norm"):
            q, k = _normed(q, module.q_norm), _normed(k, module.k_norm)
        q, k = _scaled(self._rotated(q), module.scaling), self._rotated(k)
        queries = ops.reshape(self._padded(q), [0, heads, -1, features], True)
        scores = ops.concat([ops.matmul(queries, keys, False, True) for keys in (past_keys, self._padded(k))], 3)
        old, new = ops.variadic_split(ops.softmax(scores + self._mask, 3), 3, self._cached_and_new).outputs()
        mixed = ops.matmul(old, past_values, False, False) + ops.matmul(new, self._padded(v), False, False)
        by_place = ops.transpose(ops.reshape(mixed, [0, group * heads, -1, features], True), [0, 2, 1, 3])
        flat = ops.reshape(by_place, [-1, group * heads * features], False)
        return ops.gather(flat, self._inputs["packed"], 0), ops.concat([k, v], 1)

    def _rotated(self, heads: Any) -> Any:
        first, second = ops.split(heads, 2, 2).outputs()
        return ops.multiply(heads, self._cos) + ops.concat([second, first], 2) * self._sin

    def _padded(self, heads: Any) -> Any:
        return ops.transpose(ops.gather(heads, self._inputs["padded"], 0), [0, 2, 1, 3])


def _feed_forward(block: Any, x: Any, scale: float) -> Any:
    if hasattr(block, "shared_mlp"):
        first, last = [block.shared_mlp.input_linear], block.shared_mlp.output_linear
    else:
        first, last = [block.mlp.gate_proj, block.mlp.up_proj], block.mlp.down_proj
    gate, up = ops.split(_linear(x, first), 1, 2).outputs()
    return _linear(ops.multiply(ops.swish(gate), up), [last], scale)


def _linear(x: Any, modules: Sequence[Any], scale: float = 1.0) -> Any:
    """The outputs of all ``modules``, side by side and times ``scale``."""
    y = ops.matmul(x, quantised(scale * np.concatenate([_array(each.weight) for each in modules])), False, True)
    if modules[0].bias is None:
        return y
    return y + ops.constant(scale * np.concatenate([_array(each.bias) for each in modules]))


def _normed(x: Any, norm: Any) -> Any:
    mean_square = ops.reduce_mean(ops.power(x, np.float32(2)), [-1], True)
    inverse = ops.divide(np.float32(1), ops.sqrt(mean_square + ops.constant(np.float32(norm.variance_epsilon))))
    return ops.multiply(x, inverse) * ops.constant(_array(norm.weight))


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else ops.multiply(x, np.float32(factor))


def _array(tensor: Any) -> np.ndarray:
    return tensor.detach().float().numpy()
