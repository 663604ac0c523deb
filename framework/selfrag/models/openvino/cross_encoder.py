"""A cross-encoder, traced from its own forward pass, with its matrices in 8 bits."""

import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from selfrag.files import read_json, write_json
from selfrag.models.batching import map_batches
from selfrag.models.loading import fetch
from selfrag.models.openvino import runtime
from selfrag.models.pairs import Encoded, Pair, PairFormat
from selfrag.models.tokenizer import Codec

if TYPE_CHECKING:
    from selfrag.models.cross_encoder import CrossEncoder

_FACTS = "cross_encoder.json"
# Their traces hold for every shape, which the tests check. A decoder finds its last token in a way that does not.
_TRACEABLE = ("bert", "roberta", "xlm-roberta", "electra", "deberta-v2", "bart")
_WEIGHT_INPUT = {"MatMul": 1, "Gather": 0}
BATCH = 4


def is_convertible(name: str) -> bool:
    path = fetch(name) / "config.json"
    return path.is_file() and read_json(path).get("model_type") in _TRACEABLE


class QuantisedCrossEncoder:
    """``key`` names the weights that ``load`` gives. It is called only if they have not been converted."""

    def __init__(self, key: Any, load: Callable[[], "CrossEncoder"]) -> None:
        folder = runtime.converted(("cross-encoder", key), lambda target: _convert(load(), target))
        self._request, tokenizer = runtime.load(folder)
        facts = read_json(folder / _FACTS)
        self._format, self._pad = PairFormat(Codec(tokenizer), facts["max_tokens"]), facts["pad"]
        self.labels: list[str] = facts["labels"]
        self._inputs, self._lock = len(self._request.model_inputs), threading.Lock()

    def logits(self, pairs: Sequence[Pair], label: str = "") -> list[np.ndarray]:
        return map_batches(self._forward, list(map(self._format.encode, pairs)), len, BATCH, label)

    def _forward(self, batch: Sequence[Encoded]) -> list[np.ndarray]:
        with self._lock:
            return list(runtime.infer(self._request, _arrays(batch, self._pad)[: self._inputs])[0].copy())


def _arrays(batch: Sequence[Encoded], pad: int) -> list[np.ndarray]:
    """The ids, the attention mask and the token types."""
    ids, mask, types = np.zeros((3, len(batch), max(map(len, batch))), np.int64)
    ids += pad
    for row, each in enumerate(batch):
        ids[row, : len(each)], mask[row, : len(each)], types[row, : len(each)] = each.ids, 1, each.types
    return [ids, mask, types]


def _convert(encoder: "CrossEncoder", folder: Path) -> None:
    import torch

    config, pad = encoder.model.config, encoder.model.config.pad_token_id or 0
    names = ["input_ids", "attention_mask", "token_type_ids"][: 2 + (getattr(config, "type_vocab_size", 0) > 1)]

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = encoder.model

        def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
            return self.model(**dict(zip(names, inputs, strict=True))).logits

    # The rows differ in length, or the trace would leave the attention mask out.
    example = _arrays([encoder.format.encode(("a", "a " * count)) for count in (9, 2)], pad)[: len(names)]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(Logits().eval(), tuple(map(torch.from_numpy, example)), check_trace=False)
        graph = runtime.import_openvino().convert_model(traced, input=[([-1, -1], np.int64)] * len(names))
    for node in graph.get_ops():
        place = _WEIGHT_INPUT.get(node.get_type_name())
        weight = None if place is None else node.input_value(place).get_node()
        is_matrix = weight and weight.get_type_name() == "Constant" and len(weight.shape) == 2
        # The classification head has few rows, and stays exact.
        if weight and is_matrix and weight.data.dtype == np.float32 and weight.shape[0] > config.num_labels:
            node.input(place).replace_source_output(runtime.quantised(weight.data).output(0))
    runtime.save(graph, encoder.format.codec.tokenizer, folder)
    write_json(folder / _FACTS, {"max_tokens": encoder.format.max_tokens, "pad": pad, "labels": encoder.labels})
