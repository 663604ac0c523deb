"""A float32 model whose matrix products run in bfloat16, for a CPU that has units for it.

The residual stream, the norms and attention stay in float32. In bfloat16, oneDNN would compile attention anew for each
sequence's length.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear


class Bfloat16Linear(torch.nn.Module):
    """It takes and gives float32. The outputs ``exact`` are computed in float32 too."""

    def __init__(self, layer: torch.nn.Linear, exact: Sequence[int] = ()) -> None:
        super().__init__()
        self.weight, self._exact = layer.weight.detach().bfloat16(), list(exact)
        self._exact_rows, self._bias = layer.weight.detach()[self._exact], layer.bias
        self.product: Callable[[torch.Tensor], torch.Tensor] = partial(linear, weight=self.weight)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.flatten(0, -2)
        padded = rows.new_empty(_bucket(len(rows)), rows.shape[1], dtype=torch.bfloat16)
        padded[: len(rows)], padded[len(rows) :] = rows, 0
        outputs = self.product(padded)[: len(rows)].float()
        if self._exact:
            outputs[:, self._exact] = linear(rows, self._exact_rows)
        return (outputs if self._bias is None else outputs + self._bias).unflatten(0, inputs.shape[:-1])


def _bucket(rows: int) -> int:
    """oneDNN takes longer to compile a kernel for a new number of rows than to run it, so a few numbers serve all."""
    step = 16 if rows <= 32 else 64 if rows <= 128 else 128
    return -(-rows // step) * step


def use_bfloat16_products(model: Any, exact_tokens: Sequence[int]) -> None:
    """Replace a language model's linear layers in place. The logits of ``exact_tokens`` keep their precision."""
    head = model.get_output_embeddings()
    for path, module in list(model.named_modules()):
        if type(module) is torch.nn.Linear:
            model.set_submodule(path, Bfloat16Linear(module, exact_tokens if module is head else ()))
