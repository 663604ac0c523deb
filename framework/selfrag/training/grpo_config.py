"""TRL's GRPO settings, for one chosen device. Importing this needs the ``ssrl`` extra."""

from dataclasses import dataclass

import torch
from trl import GRPOConfig


@dataclass
class OneDeviceConfig(GRPOConfig):
    """A process trains on one device, and on ``cuda_index`` if that is set.

    Without a launcher, transformers would take the first GPU and spread over all others, which TRL refuses.
    """

    cuda_index: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cuda_index is not None:
            torch.cuda.set_device(self.cuda_index)  # accelerate takes the current one

    @property
    def device(self) -> torch.device:
        chosen = super().device
        return chosen if self.cuda_index is None else torch.device("cuda", self.cuda_index)

    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)
