"""Work that a cross-encoder does and its logits never use."""

from typing import Any

import torch

# Their heads read the first token alone.
_FIRST_TOKEN = ("bert", "roberta", "xlm-roberta", "electra", "deberta-v2")


def trim(model: Any) -> None:
    if model.config.model_type not in _FIRST_TOKEN:
        return
    layers = model.base_model.encoder.layer
    layers[-1].attention.output.register_forward_pre_hook(lambda _, states: tuple(each[:, :1] for each in states))
    for layer in layers:
        if hasattr(layer.attention.self, "pos_ebd_size"):
            layer.attention.self.register_forward_pre_hook(_near_distances, with_kwargs=True)


def _near_distances(attention: Any, arguments: tuple[torch.Tensor, ...], options: dict[str, Any]) -> Any:
    """DeBERTa scores every token against each distance in its table. A short text has only the middle ones."""
    table = options["rel_embeddings"]
    middle = len(table) // 2
    attention.pos_ebd_size = reach = min(arguments[0].shape[1], middle)
    return arguments, {**options, "rel_embeddings": table[middle - reach : middle + reach]}
