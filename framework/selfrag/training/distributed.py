"""The processes that ``torchrun`` or ``accelerate launch`` started, through accelerate's state and collectives.

The main process runs the stages and writes the files. The workers wait for it to send them training and annotation.
Accelerate is imported only when there are several processes, since it imports torch.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from selfrag.errors import SettingsError
from selfrag.models.device import pick_device
from selfrag.models.memory import TRAINING_ADVICE, memory_advice
from selfrag.patches import switch
from selfrag.progress import console

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
R = TypeVar("R")

# The workers wait through whole stages that the main process does alone. A process that dies is noticed at once.
TIMEOUT = timedelta(days=7)
_joins = count()


@dataclass
class DistributedState:
    """This process's rank, and the number of processes. By default, one process alone."""

    rank: int = 0
    size: int = 1
    _owns_group: bool = False
    _workers_idle: bool = True

    @classmethod
    def join(cls, device: str) -> "DistributedState":
        """Join the launcher's process group. Without a launcher, return the state of one process."""
        if int(os.environ.get("WORLD_SIZE") or 1) == 1 or not {"RANK", "MASTER_ADDR"} <= set(os.environ):
            return cls()
        if device not in ("auto", "cpu", "cuda"):
            raise SettingsError(f'Launched processes cannot all use the device "{device}". Use --set device=auto.')
        import torch
        from accelerate import PartialState

        os.environ.setdefault("LOCAL_RANK", "0")  # without it, accelerate takes each GPU process to be alone
        cpu = pick_device(device).type == "cpu"
        # Objects go over gloo, so that a waiting worker does not keep its GPU busy.
        backend = "gloo" if cpu else "cpu:gloo,cuda:nccl"
        owns_group = not torch.distributed.is_initialized()
        attempt = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)), next(_joins)
        if owns_group and any(attempt):
            _reopen_group(backend, str(attempt))
        state = PartialState(cpu=cpu, backend=backend, timeout=TIMEOUT)
        console.quiet = not state.is_main_process
        return cls(state.process_index, state.num_processes, owns_group)

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def run_on_all(self, work: Callable[..., R], *arguments: Any) -> R:
        """On the main process: have every process call ``work(*arguments, its_state)``, and return this one's result.

        The workers take over the ``patches`` setting of the main process.
        """
        self.broadcast((work, arguments, switch.is_enabled()))
        self._workers_idle = False  # if the work fails, no worker is waiting to be released
        with memory_advice("training", TRAINING_ADVICE):
            result = work(*arguments, self)
        self._workers_idle = True
        return result

    def run_worker(self) -> None:
        """On a worker: do what ``run_on_all`` sends, until ``release_workers``."""
        while task := self.broadcast(None):
            work, arguments, patches = task
            switch.set_enabled(patches)
            with memory_advice("training", TRAINING_ADVICE):
                work(*arguments, self)
        self._leave_group()

    def release_workers(self) -> None:
        """On the main process: let the workers return, and go on alone. A second call does nothing."""
        if self._workers_idle:
            self.broadcast(None)
            self._leave_group()

    def _leave_group(self) -> None:
        """All processes must call this together: NCCL waits for the others, so one that failed must just exit."""
        if self._owns_group:
            from accelerate import PartialState

            PartialState().destroy_process_group()
        self.size, self._owns_group = 1, False

    def broadcast(self, value: Any) -> Any:
        """The main process's ``value``, in every process."""
        if self.size == 1:
            return value
        from accelerate.utils import broadcast_object_list

        return broadcast_object_list([value])[0]

    def shard(self, items: Sequence[T]) -> Sequence[T]:
        """This process's share. It is strided, so that items sorted by length load the processes evenly."""
        return items[self.rank :: self.size]

    def map(self, work: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
        """Each process works on its shard of ``items``, and all get every result, in order."""
        if self.size == 1:
            return list(work(items))
        from accelerate.utils import gather_object

        shards = gather_object([work(self.shard(items))])
        return [shards[index % self.size][index // self.size] for index in range(len(items))]

    def all_reduce(self, tensors: Sequence["torch.Tensor"]) -> None:
        """Replace each tensor by its sum over the processes, in one collective call."""
        if self.size == 1:
            return
        import torch
        from accelerate.utils import reduce

        totals = reduce(torch.cat([tensor.flatten() for tensor in tensors]), "sum")
        for tensor, total in zip(tensors, totals.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))


def _reopen_group(backend: str, prefix: str) -> None:
    """Open the process group for a script's second run, or after ``torchrun`` restarted its processes.

    Accelerate cannot: it opens one group in a process's life, and would read the last group's addresses from the
    launcher's store.
    """
    import torch.distributed as dist

    store, rank, size = next(dist.rendezvous("env://", timeout=TIMEOUT))
    dist.init_process_group(backend, timeout=TIMEOUT, store=dist.PrefixStore(prefix, store), rank=rank, world_size=size)
