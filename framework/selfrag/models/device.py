"""The device that models run on: choosing it, its precision, its CPU tuning and its description.

Torch is imported inside the functions, since ``--help`` and a run with nothing to do import this module.
"""

import ctypes
import gc
import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, Literal

from selfrag.errors import ModelError, SettingsError
from selfrag.models.memory import INFERENCE_ADVICE, memory_advice
from selfrag.settings.cards import usable_card

if TYPE_CHECKING:
    import torch

    from selfrag.settings.schema import EnginePrecision

FloatType = Literal["float32", "bfloat16", "float16"]

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# The families whose activations pass 65,504, by how their model types begin.
_OVERFLOW_FLOAT16 = ("t5", "mt5", "umt5", "longt5", "gemma2", "gemma3", "glm4")


def pick_device(setting: str) -> "torch.device":
    """The torch device for the ``device`` setting. "auto" means CUDA where the card can be used, and else the CPU."""
    import torch

    if setting == "auto":
        return torch.device("cuda" if usable_card() else "cpu")
    device = torch.device(setting)
    if setting != "cpu" and (device.index or 0) >= (torch.mps if setting == "mps" else torch.cuda).device_count():
        raise SettingsError(f'The device "{setting}" is not available here. Use --set device=auto.')
    return device


def device_kind(setting: str) -> str:
    """Such as "cpu" or "cuda". Torch is asked only if a CUDA driver is there, as importing it takes seconds."""
    if setting != "auto":
        return setting.partition(":")[0]
    return pick_device(setting).type if shutil.which("nvidia-smi") else "cpu"


def has_bfloat16(device: "torch.device") -> bool:
    """Whether the device has bfloat16 matrix units. Without them, that type is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("amx_bf16", "avx512_bf16")))


def uses_int8(precision: "EnginePrecision", device: str) -> bool:
    """Whether the models that OpenVINO can run do so."""
    return precision == "int8" and device_kind(device) == "cpu"


def resolve_precision(precision: "EnginePrecision", device: str, model_types: Iterable[str] = ()) -> FloatType:
    """The type that a ``precision`` setting means in torch on this device, for models of those ``transformers`` types.

    "auto" is bfloat16 where the device has it, then float16 on a GPU unless a model would overflow, and else float32.
    """
    if precision != "auto":
        return "float32" if precision == "int8" else precision
    if has_bfloat16(target := pick_device(device)):
        return "bfloat16"
    fits = target.type == "cuda" and not any(kind.startswith(_OVERFLOW_FLOAT16) for kind in model_types)
    return "float16" if fits else "float32"


@memory_advice("loading a model", INFERENCE_ADVICE)
def prepare_for_inference(model: Any, precision: "EnginePrecision", device: str) -> None:
    """Cast the model to ``precision`` in place, and only then move it to ``device``: in float32 it may not fit."""
    import torch

    if (name := resolve_precision(precision, device, [model.config.model_type])) != "float32":
        for weight in model.parameters():  # not the buffers: rotary frequencies need float32
            weight.data = weight.data.to(getattr(torch, name))
    model.to(pick_device(device))


def require_finite(logits: "torch.Tensor", dtype: "torch.dtype") -> None:
    """An overflow in float16 would otherwise pass as an answer or a label."""
    import torch

    if dtype == torch.float16 and not logits.amax(-1).isfinite().all():
        raise ModelError(
            "The model's numbers overflow float16. Add --set engine.precision=float32, and to a run also "
            "--set training.precision=float32."
        )


def matrix_rate(device: str, dtype: "torch.dtype | None" = None, repeats: int = 8, *, onednn: bool = False) -> float:
    """The device's peak FLOP/s, measured on a large matrix product (float32 by default): the median of ``repeats``.

    ``onednn`` takes that library on a CPU, as bfloat16 and 8-bit products do. On AMD's, MKL has under half its speed.
    """
    import torch

    matrix = torch.arange(1024**2).sin().view(1024, 1024).to(pick_device(device), dtype or torch.float32)
    if onednn and matrix.is_cpu and torch.backends.mkldnn.is_available():
        matrix = matrix.to_mkldnn()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        product = torch.nn.functional.linear(matrix, matrix) if matrix.is_mkldnn else matrix @ matrix
        product.to_dense()[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * 1024**3 / median(times)


def tune_process() -> None:
    """Tune OpenMP, oneDNN and malloc for small models on a CPU. Call it before torch is imported.

    Only the command line does so: as a library, selfrag leaves its host's process alone.
    """
    # OpenMP threads that spin for long stall each other, tenfold, as soon as anything else wants a core.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # oneDNN, and torch above it, keep a kernel for each of 1,024 shapes, and nearly every batch has a new shape.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each large activation is mapped, zeroed and unmapped anew.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def release_memory() -> None:
    """Give back what unloaded models held. Hooks tie a model into cycles, and glibc keeps the holes in its heap."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Count numbers below 1e-38 as zero. Sharp attention is full of them, and a CPU is many times slower on those.

    This holds for the calling thread, and for good in any of torch's threads that it starts meanwhile.
    """
    import torch

    already = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)


def describe_hardware(device: str, processes: int = 1) -> str:
    """The hardware for a run's records, such as "AMD EPYC, 2 threads" or "4 × NVIDIA H100". It names no host."""
    torch = sys.modules.get("torch")  # a stage that had no use for it should not wait for its import
    if torch and device_kind(device) == "cuda":
        name = torch.cuda.get_device_name(pick_device(device))
    else:
        threads = torch.get_num_threads() if torch else os.cpu_count() or 1
        name = f"{_processor()}, {threads} thread{'s' * (threads > 1)}"
    return f"{processes} × {name}" if processes > 1 else name


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    model_name = listing.is_file() and re.search(r"^model name\s*:\s*(.+)$", listing.read_text(errors="replace"), re.M)
    return " ".join(model_name[1].split()) if model_name else platform.processor() or platform.machine()
