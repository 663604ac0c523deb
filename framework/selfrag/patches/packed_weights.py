"""Linear layers on oneDNN's prepacked weights, through two private operators of ``torch.ops.mkldnn``."""

import platform
from functools import partial
from typing import Any

import torch

from selfrag.patches.switch import is_enabled

# The packed weights are a second copy, which a large model cannot afford.
MAX_PARAMETERS = 500_000_000
_TYPICAL_ROWS = 16


def pack_weights(model: Any) -> None:
    """Speed up decoding: for a few rows, a CPU's matrix product spends most of its time repacking the weights.

    This packs them once, so call it when they are final. On AMD processors this kernel is quicker for many rows too.
    The results are the same but for rounding. Nothing happens where this torch or device lacks the kernel.
    """
    kernels = torch.ops.mkldnn
    usable = is_enabled() and torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
    if not (usable and hasattr(kernels, "_reorder_linear_weight") and hasattr(kernels, "_linear_pointwise")):
        return
    if model.device.type != "cpu" or model.dtype != torch.float32 or model.num_parameters() > MAX_PARAMETERS:
        return
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            packed = kernels._reorder_linear_weight(module.weight.detach(), _TYPICAL_ROWS)
            vars(module)["forward"] = partial(_linear, packed, module.weight, module.bias)
        elif hasattr(module, "product"):  # a layer of ``models.bfloat16_products``
            packed = kernels._reorder_linear_weight(module.weight, _TYPICAL_ROWS)
            module.product = partial(_linear, packed, module.weight, None)


def _linear(packed: torch.Tensor, weight: torch.Tensor, bias: Any, inputs: torch.Tensor) -> torch.Tensor:
    # The packed kernel has no backward pass.
    if torch.is_grad_enabled():
        return torch.nn.functional.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")
