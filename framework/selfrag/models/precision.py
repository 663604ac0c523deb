"""Which number type a device is quick in."""

import time
from statistics import median
from typing import Any

import torch

from selfrag.models.loading import pick_device
from selfrag.settings.schema import Precision


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 matrix units. Without them, that type is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("amx_bf16", "avx512_bf16")))


def in_bfloat16(precision: Precision, device: str) -> bool:
    return has_bfloat16(pick_device(device)) if precision == "auto" else precision == "bfloat16"


def ready_to_answer(model: Any, precision: Precision, device: str) -> None:
    """Cast the model, and only then move it: in float32 it may not fit."""
    if in_bfloat16(precision, device):
        for weight in model.parameters():  # not the buffers: rotary frequencies need float32
            weight.data = weight.data.bfloat16()
    model.to(pick_device(device))


def matrix_rate(device: str, dtype: torch.dtype = torch.float32, repeats: int = 8) -> float:
    """Operations a second in a large matrix product: the median of ``repeats``."""
    matrix = torch.arange(1024**2).sin().view(1024, 1024).to(pick_device(device), dtype)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * 1024**3 / median(times)
