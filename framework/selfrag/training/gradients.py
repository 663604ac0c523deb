"""A batch's gradients, summed over micro-batches and processes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

import torch

from selfrag.errors import ModelError
from selfrag.models.memory import halving
from selfrag.progress import note
from selfrag.training.setup import TrainingSetup

T = TypeVar("T")
# Loss scaling keeps small gradients from vanishing in float16. Each step takes the first scale that does not overflow,
# so unlike torch's GradScaler it skips no batch, and has no state that resuming would need.
FLOAT16_SCALES = (1024.0, 32.0, 1.0, 1 / 32)


class Gradients(Generic[T]):
    """``tensors`` are the parameters' gradients. Micro-batches shrink if memory runs out, which changes no result."""

    def __init__(
        self,
        parameters: Sequence[torch.nn.Parameter],
        loss_of: Callable[[Sequence[T]], torch.Tensor],
        setup: TrainingSetup,
    ) -> None:
        self.tensors = [torch.zeros_like(parameter) for parameter in parameters]
        for parameter, gradient in zip(parameters, self.tensors, strict=True):
            parameter.grad = gradient
        self._loss_of, self._setup, self._micro_batch = loss_of, setup, setup.settings.training.micro_batch

    def compute(self, batch: Sequence[T]) -> torch.Tensor:
        """Replace the gradients by those of ``batch``, and return its loss."""
        if self._setup.precision != "float16":
            return self._summed(batch, 1.0)
        for scale in FLOAT16_SCALES:
            loss = self._summed(batch, scale)
            if torch.nn.utils.get_total_norm([loss, *self.tensors]).isfinite():
                for gradient in self.tensors:
                    gradient /= scale
                return loss
        raise ModelError("The model's numbers overflow float16. Add --set training.precision=float32.")

    def _summed(self, batch: Sequence[T], scale: float) -> torch.Tensor:
        largest = math.ceil(len(batch) / self._setup.distributed.size)
        size, backward = min(self._micro_batch or largest, largest), partial(self._backward, batch, largest, scale)
        # With sharded weights all processes must make the same passes, so none can start again alone.
        loss, fitting = (backward(size), size) if self._setup.sharded else halving(backward, size)
        if fitting < size:
            self._micro_batch = fitting
            note(f"  out of memory: going on with training.micro_batch={fitting}, which trains the same model")
        self._setup.distributed.all_reduce([loss, *self.tensors])
        return loss

    def _backward(self, batch: Sequence[T], largest: int, scale: float, size: int) -> torch.Tensor:
        """Accumulate the gradients of this process's shard over micro-batches, and return its loss."""
        for gradient in self.tensors:
            gradient.zero_()
        shard, total = self._setup.distributed.shard(batch), torch.zeros((), device=self.tensors[0].device)
        for start in range(0, largest, size):
            part = shard[start : start + size]
            # With sharded weights, a process that has nothing left must still take part in the pass.
            if part or self._setup.sharded:
                with self._setup.autocast():
                    loss = self._loss_of(part or batch[:1]) * bool(part)
                (loss * scale).backward()
                total += loss.detach()
        return total
