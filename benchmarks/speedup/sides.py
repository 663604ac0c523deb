"""Each side of a comparison lives in a process of its own, which has its own peak memory. One works at a time."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from selfrag.models.device import tune_process

_held: dict[str, Any] = {}


class Side(ProcessPoolExecutor):
    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), tune_process)
        self.submit(_make, make, arguments).result()

    def call(self, method: str, *arguments: Any) -> Any:
        return self.submit(_call, method, arguments).result()

    def peak_mb(self) -> int:
        return self.submit(_peak_mb).result()


def _make(make: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    _held["side"] = make(*arguments)


def _call(method: str, arguments: tuple[Any, ...]) -> Any:
    with redirect_stdout(sys.stderr):  # trainers print their logs
        return getattr(_held["side"], method)(*arguments)


def _peak_mb() -> int:
    if sys.platform == "linux":  # where getrusage would count the parent's peak too
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20


def operations(model: Any) -> tuple[int, int, int]:
    """Those of the matrix products for a token in the encoder, for one in the decoder, and for one place's logits."""
    source = target = 0
    for name, weight in model.named_parameters():
        if weight.dim() == 2 and any(map(str.isdecimal, name.split("."))) and "lora_" not in name:
            if name.startswith("encoder.") or "EncDecAttention.k" in name or "EncDecAttention.v" in name:
                source += 2 * weight.numel()
            else:
                target += 2 * weight.numel()
    return source, target, 2 * model.get_output_embeddings().weight.numel()
