"""The training loop that the critic and the generator share. A killed one resumes exactly."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from safetensors.torch import load_file, save_file

from selfrag.errors import ModelError
from selfrag.files import replacing
from selfrag.models.batching import by_length
from selfrag.models.device import flush_denormals
from selfrag.models.memory import TRAINING_ADVICE, memory_advice
from selfrag.progress import meter, note
from selfrag.settings.schema import Lora
from selfrag.training.gradients import Gradients
from selfrag.training.setup import TrainingSetup
from selfrag.training.tracking import tracked

T = TypeVar("T")
WARM_UP_STEPS = 10
CHECKPOINT = "checkpoint.safetensors"
LENGTH_JITTER = 12
MAX_ADDED_EPOCHS = 8
ROUNDING = 1e-6  # of the whole gradient's norm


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


def interleaved(*plans: Sequence[list[T]]) -> list[list[T]]:
    """The batches of all plans, each plan's spread evenly and in its own order."""
    placed = [((index + 0.5) / len(plan), batch) for plan in plans for index, batch in enumerate(plan)]
    return [batch for _, batch in sorted(placed, key=lambda each: each[0])]


@dataclass(frozen=True)
class TrainingPlan(Generic[T]):
    """The batches of all epochs, in order, and their loss.

    The loss of a batch must be the sum of ``loss_of`` its parts, however it is cut into shards and micro-batches.
    """

    batches: Sequence[Sequence[T]]
    loss_of: Callable[[Sequence[T]], torch.Tensor]
    learning_rate: float
    label: str


@memory_advice("training", TRAINING_ADVICE)
@flush_denormals()
def fit(
    parameters: list[torch.nn.Parameter],
    plan: TrainingPlan[T],
    setup: TrainingSetup,
    folder: Path,
    watch: Callable[[float], None] = lambda _: None,
) -> list[float]:
    """Train with warm-up and linear decay, and return each step's loss. The checkpoint lies in ``folder``."""
    distributed, checkpoint, steps = setup.distributed, folder / CHECKPOINT, len(plan.batches)
    optimiser = torch.optim.AdamW(parameters, lr=plan.learning_rate, weight_decay=0.0, fused=True)
    stored = distributed.broadcast(
        load_file(checkpoint) if distributed.is_main_process and checkpoint.exists() else None
    )
    losses = _restore(stored, parameters, optimiser) if stored else []
    if losses:
        note(f"  {plan.label}: resuming after step {len(losses)} of {steps}")
    gradients = Gradients(parameters, plan.loss_of, setup)
    saved = time.monotonic()
    watch(len(losses) / steps)
    tracker = tracked(setup.settings, plan.label, enabled=distributed.is_main_process)
    with tracker as log, meter(plan.label, steps - len(losses)) as advance:
        for step in range(len(losses), steps):
            optimiser.param_groups[0]["lr"] = plan.learning_rate * min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
            loss = gradients.compute(plan.batches[step])
            if not loss.isfinite():
                raise ModelError(f"The loss diverged at step {step} of {plan.label}. Lower its learning_rate.")
            _drop_rounding_errors(gradients.tensors)
            torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=parameters[0].device.type != "mps")
            optimiser.step()
            losses.append(loss.item())
            log({"loss": losses[-1], "learning_rate": optimiser.param_groups[0]["lr"]}, step)
            advance(1)
            if distributed.is_main_process and time.monotonic() - saved >= setup.settings.training.save_seconds:
                _save(checkpoint, parameters, optimiser, losses)
                saved = time.monotonic()
            watch((step + 1) / steps)
    if distributed.is_main_process:
        checkpoint.unlink(missing_ok=True)
    return losses


def _drop_rounding_errors(gradients: Sequence[torch.Tensor]) -> None:
    """Where a true gradient is zero, as for attention over one token, Adam would scale its error up to a full step."""
    norms = torch.stack([gradient.norm() for gradient in gradients])
    for gradient, is_noise in zip(gradients, (norms < ROUNDING * norms.norm()).tolist(), strict=True):
        if is_noise:
            gradient.zero_()


def _save(
    path: Path, parameters: list[torch.nn.Parameter], optimiser: torch.optim.Optimizer, losses: list[float]
) -> None:
    tensors = {"losses": torch.tensor(losses)}
    for index, parameter in enumerate(parameters):
        for name, value in {"value": parameter, **optimiser.state[parameter]}.items():
            tensors[f"{index}.{name}"] = value.detach().cpu().contiguous()
    with replacing(path) as temporary:
        save_file(tensors, temporary)


def _restore(
    tensors: dict[str, torch.Tensor], parameters: list[torch.nn.Parameter], optimiser: torch.optim.Optimizer
) -> list[float]:
    losses = tensors.pop("losses").tolist()
    for key, value in tensors.items():
        index, name = key.split(".")
        parameter = parameters[int(index)]
        if name == "value":
            parameter.data.copy_(value)
        else:
            optimiser.state[parameter][name] = value.to(parameter.device).clone()
    return losses
