"""Training the critic on labels by a teacher and by people, and measuring how well it agrees on held-out ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from selfrag import tokens
from selfrag.domain.settings import Settings
from selfrag.labeling.cases import Labelled
from selfrag.metrics import macro_f1, wilson
from selfrag.models.adapter import add_lora, save_lora
from selfrag.models.classifying_critic import ClassifyingJudge
from selfrag.models.critic import Judge, base_critic, verdicts
from selfrag.tokens import Group
from selfrag.training.loop import fit, plan_batches

SHORT_CASE = 64
PEOPLE_WEIGHT = 2.0


@dataclass(frozen=True)
class Agreement:
    """Percentages over held-out labels. ``majority`` is what their commonest label would score.

    ``people`` holds the same figures for each set of people's labels that has a held-out part.
    """

    trained_on: int
    held_out: int
    agreement: float
    low: float
    high: float
    macro_f1: float
    majority: float
    people: dict[str, "Agreement"] = field(default_factory=dict)


def train_critic(group: Group, rows: Sequence[Labelled], settings: Settings, folder: Path) -> Agreement:
    """Write one group's adapter into ``folder``."""
    train = [row for row in rows if not row.held_out]
    torch.manual_seed(settings.seed)
    continues = any(row.label == tokens.CONTINUE for row in train)
    judge, own = base_critic(group, settings.critic, settings.device, continues=continues), settings.critic
    adapted = add_lora(judge.model, own, task_type=judge.task_type)
    if group == "retrieve" and isinstance(judge, ClassifyingJudge):
        # Nothing in a reranker's training resembles this task. Its cases are short, so more passes cost little.
        # A higher rate in their place makes it collapse to the commonest label on some seeds.
        own = own.model_copy(update={"epochs": 4 * own.epochs, "min_steps": 4 * own.min_steps})
    names, counts = tokens.GROUPS[group], Counter(row.label for row in train)
    # Rare labels weigh more, or the critic would never write them.
    balance = {name: (len(train) / len(counts) / count) ** 0.5 for name, count in counts.items()}
    examples = [
        (judge.encode(row.case), names.index(row.label), balance[row.label] * (PEOPLE_WEIGHT if row.source else 1.0))
        for row in train
    ]

    def loss_of(batch: list[tuple[Any, int, float]]) -> torch.Tensor:
        encoded, labels, weights = zip(*batch, strict=True)
        losses = judge.losses(encoded, labels)
        return (losses * losses.new_tensor(weights)).mean()

    fit(
        [parameter for parameter in adapted.parameters() if parameter.requires_grad],
        # Length gives some labels away, and a batch of one label teaches little: only long cases are worth sorting.
        plan_batches(examples, lambda example: max(len(example[0]), SHORT_CASE), own, settings.seed),
        loss_of,
        own.learning_rate,
        folder / "checkpoint.safetensors",
        f"training the {group} critic",
    )
    save_lora(adapted, folder, settings.critic.model_for(group))
    sources = dict.fromkeys(row.source for row in rows if row.held_out)
    found = {source: _agreement(judge, [row for row in rows if row.source == source]) for source in sources}
    return replace(found.pop(""), people=found)


def _agreement(judge: Judge, rows: Sequence[Labelled]) -> Agreement:
    held_out = [row for row in rows if row.held_out]
    said, wanted = verdicts(judge, [row.case for row in held_out], "testing it"), [row.label for row in held_out]
    if rows[0].source and all(row.label != tokens.PARTIALLY for row in rows):
        # These people had no word for partial support: what falls short of full support has none.
        said = [tokens.NO_SUPPORT if label == tokens.PARTIALLY else label for label in said]
    right = sum(ours == theirs for ours, theirs in zip(said, wanted, strict=True))
    low, high = wilson(right, len(wanted))
    majority = max(Counter(wanted).values()) / len(wanted)
    shares = 100 * right / len(wanted), 100 * low, 100 * high, 100 * macro_f1(said, wanted), 100 * majority
    return Agreement(len(rows) - len(wanted), len(wanted), *shares)
