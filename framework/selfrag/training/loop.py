"""The optimiser loop that the critic and the generator share. A killed one resumes exactly."""

import math
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file, save_file

from selfrag.domain.settings import Lora
from selfrag.errors import ModelError
from selfrag.files import replacing
from selfrag.models.batching import by_length
from selfrag.models.precision import has_bfloat16
from selfrag.progress import meter

T = TypeVar("T")
WARM_UP_STEPS = 10
CHECKPOINT_SECONDS = 30.0
LENGTH_JITTER = 12
MAX_ADDED_EPOCHS = 8


def plan_batches(items: Sequence[T], length: Callable[[T], int], settings: Lora, seed: int) -> list[list[T]]:
    """Every epoch's batches, each of similar lengths, in a seeded order."""
    rng = random.Random(seed)
    batches = []
    per_epoch = math.ceil(len(items) / settings.batch_size)
    for _ in range(max(settings.epochs, min(settings.min_steps // per_epoch, MAX_ADDED_EPOCHS))):
        epoch = by_length([length(item) + rng.randrange(LENGTH_JITTER) for item in items], settings.batch_size)
        rng.shuffle(epoch)
        batches += [[items[index] for index in batch] for batch in epoch]
    return batches


def fit(
    parameters: list[torch.nn.Parameter],
    batches: Sequence[T],
    loss_of: Callable[[T], torch.Tensor],
    learning_rate: float,
    checkpoint: Path,
    label: str,
) -> list[float]:
    """Train with warm-up and linear decay, and return each step's loss."""
    optimiser = torch.optim.AdamW(parameters, lr=learning_rate, weight_decay=0.0, fused=True)
    losses = _restore(checkpoint, parameters, optimiser) if checkpoint.exists() else []
    device = parameters[0].device
    saved = time.monotonic()
    with meter(label, len(batches) - len(losses)) as advance:
        for step in range(len(losses), len(batches)):
            optimiser.param_groups[0]["lr"] = learning_rate * min((step + 1) / WARM_UP_STEPS, 1 - step / len(batches))
            with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
                loss = loss_of(batches[step])
            if not loss.isfinite():
                raise ModelError(f"The loss diverged at step {step} of {label}. Lower its learning_rate.")
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimiser.step()
            losses.append(loss.item())
            advance(1)
            if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                _save(checkpoint, parameters, optimiser, losses)
                saved = time.monotonic()
    checkpoint.unlink(missing_ok=True)
    return losses


def _save(
    path: Path, parameters: list[torch.nn.Parameter], optimiser: torch.optim.Optimizer, losses: list[float]
) -> None:
    tensors = {"losses": torch.tensor(losses)}
    for index, parameter in enumerate(parameters):
        for name, value in {"value": parameter, **optimiser.state[parameter]}.items():
            tensors[f"{index}.{name}"] = value.detach().cpu().contiguous()
    with replacing(path) as temporary:
        save_file(tensors, temporary)


def _restore(path: Path, parameters: list[torch.nn.Parameter], optimiser: torch.optim.Optimizer) -> list[float]:
    tensors = load_file(path)
    losses = tensors.pop("losses").tolist()
    for key, value in tensors.items():
        index, name = key.split(".")
        parameter = parameters[int(index)]
        if name == "value":
            parameter.data.copy_(value)
        else:
            optimiser.state[parameter][name] = value.to(parameter.device).clone()
    return losses
