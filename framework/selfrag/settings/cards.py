"""The machine's CUDA card, as far as the defaults depend on it."""

from dataclasses import dataclass
from functools import cache

from selfrag.progress import warn

GIB = 2**30
MIN_MEMORY = 3.5 * GIB  # the laptop profile's largest model, the judge, takes 1.5 GiB beside its batches


@dataclass(frozen=True)
class Card:
    """``memory`` is in bytes, and ``capability`` is CUDA's compute capability."""

    memory: int
    capability: tuple[int, int]


@cache
def usable_card() -> Card | None:
    """The current CUDA card. None if there is none, or, with a warning, if the default models cannot run on it."""
    import torch

    if not torch.cuda.is_available():
        return None
    card = torch.cuda.get_device_properties()
    # Such as "sm_75" or "sm_90a". ROCm's builds have other names, and list no lower bound.
    built_for = [int(name[3:].rstrip("af")) for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    if 10 * card.major + card.minor < min(built_for, default=0):
        warn(f"This build of torch has no kernels for the {card.name}, so models run on the CPU.")
    elif card.total_memory < MIN_MEMORY:
        warn(f"The {card.name} has too little memory, so models run on the CPU. --set device=cuda overrides that.")
    else:
        return Card(card.total_memory, (card.major, card.minor))
    return None
