"""Running out of memory: a smaller batch where one helps, and otherwise advice."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from selfrag.errors import ModelError

R = TypeVar("R")

TRAINING_ADVICE = (
    "Add --set training.checkpointing=true or --set training.qlora=true, lower generator.max_tokens and "
    "critic.max_tokens, or choose smaller models, as --profile laptop does."
)
INFERENCE_ADVICE = (
    "Close other programs that use the device, or add --set engine.precision=auto for half precision or "
    "--set device=cpu for main memory. Otherwise choose smaller models, as --profile laptop does."
)


class OutOfMemory(ModelError):
    """A model, or its smallest batch, does not fit on the device."""


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA's allocator has a class of its own for it. The CPU's, MPS and cuBLAS raise a plain RuntimeError."""
    if isinstance(error, RuntimeError):
        return any(words in str(error) for words in ("out of memory", "DefaultCPUAllocator", "ALLOC_FAILED"))
    return isinstance(error, MemoryError | OutOfMemory)


@contextmanager
def memory_advice(activity: str, advice: str) -> Iterator[None]:
    """Turn a failed allocation into an error that says what to change."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemory(f"The device ran out of memory while {activity}. {advice}") from error


def halving(work: Callable[[int], R], size: int) -> tuple[R, int]:
    """Call ``work`` with a batch size, halved for as long as memory runs out. Returns its result and that size."""
    while size > 1:
        try:
            return work(size), size
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        gc.collect()  # outside the handler, whose traceback holds the failed pass's tensors
        size //= 2
    return work(size), size
