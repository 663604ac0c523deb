"""Which number type a device is quick in."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 matrix units. Without them, that type is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("amx_bf16", "avx512_bf16")))
