"""Faster decoding on a CPU.

For a few rows, a matrix product spends most of its time rearranging the weights. Arranging them once halves a step.
"""

import platform
from functools import partial
from typing import Any

import torch

# The arranged weights are a second copy, which a large model cannot afford.
MAX_PARAMETERS = 500_000_000
_TYPICAL_ROWS = 16


def pack_weights(model: Any) -> None:
    """Call once the weights are final. Nothing happens where this torch or device lacks the kernel."""
    kernels = torch.ops.mkldnn
    usable = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
    if not (usable and hasattr(kernels, "_reorder_linear_weight") and hasattr(kernels, "_linear_pointwise")):
        return
    if model.device.type != "cpu" or model.dtype != torch.float32 or model.num_parameters() > MAX_PARAMETERS:
        return
    for module in model.modules():
        if type(module) is torch.nn.Linear and "forward" not in vars(module):
            weight = kernels._reorder_linear_weight(module.weight.detach(), _TYPICAL_ROWS)
            vars(module)["forward"] = partial(_linear, weight, module.bias)


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
