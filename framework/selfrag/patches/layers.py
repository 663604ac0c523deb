"""Quicker forms of common layers. Each gives the same numbers as the one that it replaces, but for rounding."""

import platform
from functools import partial
from typing import Any

import torch

# The arranged weights are a second copy, which a large model cannot afford.
MAX_PARAMETERS = 500_000_000
_TYPICAL_ROWS = 16
# Above this many rows the plain product is as quick.
_FEW_ROWS = 192
_RMS_NORMS = ("T5LayerNorm", "LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm")


def fuse_layers(model: Any) -> None:
    """Replace layers that make many passes over their input. Norms are never trained here."""
    for path, module in list(model.named_modules()):
        if type(module).__name__ == "NewGELUActivation":
            model.set_submodule(path, torch.nn.GELU(approximate="tanh"))
        elif type(module).__name__ in _RMS_NORMS:
            vars(module)["forward"] = partial(_rms_norm, module)


def _rms_norm(module: Any, inputs: torch.Tensor) -> torch.Tensor:
    if inputs.dtype != torch.float32 or module.weight.dtype != torch.float32:
        return type(module).forward(module, inputs)
    return _RmsNorm.apply(inputs, module.weight.detach(), module.variance_epsilon)


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
        scale = (
            torch.linalg.vector_norm(inputs, dim=-1, keepdim=True).square_().div_(len(weight)).add_(epsilon).rsqrt_()
        )
        ctx.save_for_backward(inputs, weight, scale)
        return (inputs * scale).mul_(weight)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        inputs, weight, scale = ctx.saved_tensors
        gradient = (gradient * weight).mul_(scale)
        along = (gradient * inputs).mean(-1, keepdim=True).mul_(scale.square())
        return gradient.addcmul_(inputs, along, value=-1), None, None


def fuse_adapters(model: Any) -> None:
    """For training: add each LoRA's product to its layer's output in one kernel."""
    for module in model.modules():
        if hasattr(module, "lora_A"):
            vars(module)["forward"] = partial(_adapted, module)


def _adapted(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    base = layer.base_layer(inputs)
    low = layer.lora_A["default"](inputs).flatten(0, -2) * layer.scaling["default"]
    return torch.addmm(base.flatten(0, -2), low, layer.lora_B["default"].weight.T).view_as(base)


def pack_weights(model: Any, *, training: bool = False) -> None:
    """For a few rows, a CPU's matrix product spends most of its time rearranging the weights. This does so once.

    Call it when the weights are final; in ``training``, those that are not trained. Nothing happens where this torch
    or device lacks the kernel.
    """
    kernels = torch.ops.mkldnn
    usable = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
    if not (usable and hasattr(kernels, "_reorder_linear_weight") and hasattr(kernels, "_linear_pointwise")):
        return
    if model.device.type != "cpu" or model.dtype != torch.float32 or model.num_parameters() > MAX_PARAMETERS:
        return
    for module in model.modules():
        if type(module) is torch.nn.Linear and not (training and module.weight.requires_grad):
            packed = kernels._reorder_linear_weight(module.weight.detach(), _TYPICAL_ROWS)
            vars(module)["forward"] = partial(_linear, packed, module.weight, module.bias)


def _linear(packed: torch.Tensor, weight: torch.Tensor, bias: Any, inputs: torch.Tensor) -> torch.Tensor:
    if inputs.numel() > _FEW_ROWS * inputs.shape[-1]:
        return torch.nn.functional.linear(inputs, weight, bias)
    return _PackedLinear.apply(inputs, packed, weight, bias) if inputs.requires_grad else _product(inputs, packed, bias)


def _product(inputs: torch.Tensor, packed: torch.Tensor, bias: Any) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.detach(), packed, bias, "none", [], "")


class _PackedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, packed: torch.Tensor, weight: torch.Tensor, bias: Any) -> torch.Tensor:
        ctx.weight = weight
        return _product(inputs, packed, bias)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        return gradient @ ctx.weight, None, None, None
