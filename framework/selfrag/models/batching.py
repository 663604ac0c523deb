"""Batches of similar length, since padding costs as much as text."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from selfrag.models.memory import INFERENCE_ADVICE, halving, memory_advice
from selfrag.progress import meter

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
R = TypeVar("R")


def by_length(lengths: Sequence[int], size: int) -> list[list[int]]:
    """Indices in batches, longest first, so that a lack of memory shows at once."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    return [order[start : start + size] for start in range(0, len(order), size)]


@memory_advice("running a model on one input", INFERENCE_ADVICE)
def map_batches(
    work: Callable[[list[T]], Sequence[R]], items: Sequence[T], length: Callable[[T], int], size: int, label: str = ""
) -> list[R]:
    """Apply ``work`` batch by batch, and return its results in the order of ``items``.

    If memory runs out, the batch is tried again at half its size, which the later ones keep.
    """
    results: dict[int, R] = {}
    order = sorted(range(len(items)), key=lambda index: -length(items[index]))

    def run_next(count: int) -> None:
        batch = order[len(results) : len(results) + count]
        results.update(zip(batch, work([items[index] for index in batch]), strict=True))

    with meter(label, len(items)) as advance:
        while left := len(items) - len(results):
            _, size = halving(run_next, min(size, left))
            advance(size)
    return [results[index] for index in range(len(items))]


def pad(
    rows: Sequence[Sequence[int]], device: "torch.device", *, left: bool = False
) -> tuple["torch.Tensor", "torch.Tensor"]:
    """Ids padded with zeros, and their attention mask."""
    import torch

    ids = torch.zeros(len(rows), max(map(len, rows)), dtype=torch.long)
    mask = torch.zeros_like(ids)
    for index, row in enumerate(rows):
        span = slice(ids.shape[1] - len(row), None) if left else slice(len(row))
        ids[index, span], mask[index, span] = torch.tensor(row), 1
    return ids.to(device), mask.to(device)
