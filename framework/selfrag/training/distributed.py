"""The processes that ``torchrun`` or ``accelerate launch`` started. The first leads, and only it writes."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from selfrag.errors import SettingsError
from selfrag.progress import console

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
R = TypeVar("R")

# The others wait through whole stages that the leader does alone. A process that dies is noticed at once.
PATIENCE = timedelta(days=7)
_meetings = count()


@dataclass
class DistributedState:
    """By default, one process alone."""

    rank: int = 0
    size: int = 1
    _owns_group: bool = False
    _listening: bool = True

    @classmethod
    def join(cls, device: str) -> "DistributedState":
        if int(os.environ.get("WORLD_SIZE") or 1) == 1 or not {"RANK", "MASTER_ADDR"} <= set(os.environ):
            return cls()
        if device not in ("auto", "cpu", "cuda"):
            raise SettingsError(f'Launched processes cannot all use the device "{device}". Use --set device=auto.')
        import torch
        import torch.distributed as dist

        if owns := not dist.is_initialized():
            if cuda := device != "cpu" and torch.cuda.is_available():
                torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
            store, rank, size = next(dist.rendezvous("env://", timeout=PATIENCE))
            # The launcher's store outlives a group, whose addresses the next one must not find.
            store = dist.PrefixStore(f"{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_meetings)}", store)
            backend = "cpu:gloo,cuda:nccl" if cuda else "gloo"
            dist.init_process_group(backend, timeout=PATIENCE, store=store, rank=rank, world_size=size)
        console.quiet = dist.get_rank() > 0
        return cls(dist.get_rank(), dist.get_world_size(), owns)

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def run_on_all(self, work: Callable[..., R], *arguments: Any) -> R:
        """The leader's call: every process does ``work(*arguments, team)``."""
        self.broadcast((work, arguments))
        self._listening = False  # if the work fails, nobody is left to dismiss
        result = work(*arguments, self)
        self._listening = True
        return result

    def run_worker(self) -> None:
        """The others' call: do the leader's work until it dismisses them."""
        while task := self.broadcast(None):
            task[0](*task[1], self)
        self._part()

    def release_workers(self) -> None:
        if self._listening:
            self.broadcast(None)
            self._part()

    def _part(self) -> None:
        """Only all together: NCCL waits here for the others, so a process that failed must just exit."""
        if self._owns_group:
            import torch.distributed as dist

            dist.destroy_process_group()
        self.size, self._owns_group = 1, False

    def broadcast(self, value: Any) -> Any:
        """The leader's ``value``, in every process."""
        box = [value]
        if self.size > 1:
            import torch.distributed as dist

            dist.broadcast_object_list(box)
        return box[0]

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def map(self, work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
        """Each process works on its share of ``items``, and all get every result, in order."""
        shares = [work(self.shard(items))] * self.size
        if self.size > 1:
            import torch.distributed as dist

            dist.all_gather_object(shares, shares[0])
        return [shares[index % self.size][index // self.size] for index in range(len(items))]

    def all_reduce(self, tensors: Sequence["torch.Tensor"]) -> None:
        """Replace each tensor by its sum over the processes."""
        if self.size > 1:
            import torch
            import torch.distributed as dist

            joined = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(joined)
            for tensor, total in zip(tensors, joined.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(total.view_as(tensor))
