"""Training the critic on teacher and human labels, and measuring its agreement with held-out ones."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from selfrag import tokens
from selfrag.labeling.cases import Labelled
from selfrag.metrics import macro_f1, wilson
from selfrag.models.adapter import add_lora, save_lora
from selfrag.models.classifying_critic import ClassifyingJudge
from selfrag.models.critic import base_critic
from selfrag.records import Case
from selfrag.settings.schema import Settings
from selfrag.tokens import Group
from selfrag.training.annotate import shared_critic
from selfrag.training.distributed import DistributedState
from selfrag.training.setup import TrainingSetup
from selfrag.training.trainer import TrainingPlan, fit, plan_batches

SHORT_CASE = 64
HUMAN_LABEL_WEIGHT = 2.0


@dataclass(frozen=True)
class Agreement:
    """Percentages over held-out labels.

    ``low`` and ``high`` bound the Wilson interval, and ``majority`` is the majority-class baseline. ``people`` holds
    the same metrics for each set of human labels that has a held-out part.
    """

    trained_on: int
    held_out: int
    agreement: float
    low: float
    high: float
    macro_f1: float
    majority: float
    people: dict[str, "Agreement"] = field(default_factory=dict)


def train_critic(
    group: Group,
    rows: Sequence[Labelled],
    settings: Settings,
    folder: Path,
    distributed: DistributedState | None = None,
) -> Agreement:
    """Write one group's adapter into its own folder in ``folder``, and test it as it will be loaded from there."""
    distributed = distributed or DistributedState()
    _train(group, [row for row in rows if not row.held_out], TrainingSetup(settings, distributed), folder / group)
    distributed.broadcast(None)  # the others wait until the adapter is written
    label = shared_critic(folder, settings, distributed).label
    sources = dict.fromkeys(row.source for row in rows if row.held_out)
    agreements = {source: _agreement(label, [row for row in rows if row.source == source]) for source in sources}
    return replace(agreements.pop(""), people=agreements)


def _train(group: Group, train: Sequence[Labelled], setup: TrainingSetup, folder: Path) -> None:
    settings, config = setup.settings, setup.settings.critic
    torch.manual_seed(settings.seed)
    continues = any(row.label == tokens.CONTINUE for row in train)
    judge = base_critic(group, config, setup.first_device, setup.weights, continues=continues)
    adapted = add_lora(judge.model, config, task_type=judge.task_type)
    if group == "retrieve" and isinstance(judge, ClassifyingJudge):
        # Nothing in a reranker's training resembles this task. Its cases are short, so more passes cost little.
        # A higher rate in their place makes it collapse to the commonest label on some seeds.
        config = config.model_copy(update={"epochs": 4 * config.epochs, "min_steps": 4 * config.min_steps})
    names, counts = tokens.GROUPS[group], Counter(row.label for row in train)
    # Rare labels weigh more, or the critic would never write them.
    balance = {name: (len(train) / len(counts) / count) ** 0.5 for name, count in counts.items()}
    examples = [
        (
            judge.encode(row.case),
            names.index(row.label),
            balance[row.label] * (HUMAN_LABEL_WEIGHT if row.source else 1.0),
        )
        for row in train
    ]

    def loss_of(part: Sequence[tuple[Any, int, float]]) -> torch.Tensor:
        encoded, labels, weights = zip(*part, strict=True)
        losses = judge.losses(encoded, labels)
        return (losses * losses.new_tensor(weights)).sum() / config.batch_size

    # Length gives some labels away, and a batch of one label teaches little: only long cases are worth sorting.
    batches = plan_batches(examples, lambda example: max(len(example[0]), SHORT_CASE), config, settings.seed)
    plan = TrainingPlan(batches, loss_of, config.learning_rate, f"training the {group} critic")
    fit(setup.prepare(adapted, judge.model), plan, setup, folder)
    if setup.distributed.is_main_process:
        save_lora(adapted, folder, config.model_for(group))


def _agreement(label: Callable[[Sequence[Case]], list[str]], rows: Sequence[Labelled]) -> Agreement:
    held_out = [row for row in rows if row.held_out]
    predicted, gold = label([row.case for row in held_out]), [row.label for row in held_out]
    if rows[0].source and all(row.label != tokens.PARTIALLY for row in rows):
        # These human labels have no class for partial support, so a partial prediction counts as no support.
        predicted = [tokens.NO_SUPPORT if name == tokens.PARTIALLY else name for name in predicted]
    right = sum(ours == theirs for ours, theirs in zip(predicted, gold, strict=True))
    low, high = wilson(right, len(gold))
    majority = max(Counter(gold).values()) / len(gold)
    shares = 100 * right / len(gold), 100 * low, 100 * high, 100 * macro_f1(predicted, gold), 100 * majority
    return Agreement(len(rows) - len(gold), len(gold), *shares)
