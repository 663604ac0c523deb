"""Skipping work that a cross-encoder's logits never use, by hooks on the inner modules of transformers' encoders."""

from typing import Any

import torch

from selfrag.patches.switch import is_enabled

# Their classification heads read the first token alone.
_FIRST_TOKEN = ("bert", "roberta", "xlm-roberta", "electra", "deberta-v2")


def keep_first_token(model: Any) -> None:
    """Run the last layer's output projection and feed-forward block on the first token only."""
    if is_enabled() and model.config.model_type in _FIRST_TOKEN:
        output = model.base_model.encoder.layer[-1].attention.output
        output.register_forward_pre_hook(lambda _, states: tuple(each[:, :1] for each in states))


def trim_relative_positions(model: Any) -> None:
    """DeBERTa scores every token against each relative position in its table. Keep those that the batch can have."""
    if is_enabled() and model.config.model_type == "deberta-v2":
        for layer in model.base_model.encoder.layer:
            if hasattr(layer.attention.self, "pos_ebd_size"):
                layer.attention.self.register_forward_pre_hook(_near_positions, with_kwargs=True)


def _near_positions(attention: Any, arguments: tuple[torch.Tensor, ...], options: dict[str, Any]) -> Any:
    table = options["rel_embeddings"]
    middle, length = len(table) // 2, arguments[0].shape[1]
    # The lesser of the two. A trace would keep the branch that ``min`` took for its example.
    attention.pos_ebd_size = reach = (length + middle - abs(length - middle)) // 2
    return arguments, {**options, "rel_embeddings": table[middle - reach : middle + reach]}
