"""Training the critic on a teacher's labels, and measuring how well it agrees on held-out ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from selfrag import tokens
from selfrag.domain.settings import Settings
from selfrag.labeling.cases import Labelled
from selfrag.metrics import macro_f1, wilson
from selfrag.models.adapter import add_lora, save_lora
from selfrag.models.critic import base_critic, case_pair, is_brief, verdicts
from selfrag.models.cross_encoder import Encoded
from selfrag.tokens import Group
from selfrag.training.loop import fit, plan_batches

SHORT_CASE = 64


@dataclass(frozen=True)
class Agreement:
    """Percentages over held-out labels. ``majority`` is what their commonest label would score."""

    trained_on: int
    held_out: int
    agreement: float
    low: float
    high: float
    macro_f1: float
    majority: float


def train_critic(group: Group, rows: Sequence[Labelled], settings: Settings, folder: Path) -> Agreement:
    """Write one group's adapter into ``folder``."""
    train = [row for row in rows if not row.held_out]
    torch.manual_seed(settings.seed)
    continues = any(row.label == tokens.CONTINUE for row in train)
    encoder = base_critic(group, settings.critic, settings.device, continues=continues)
    encoder.model = add_lora(encoder.model, settings.critic, task_type="SEQ_CLS")
    own = settings.critic
    if group == "retrieve" and is_brief(encoder):
        # Nothing in a reranker's training resembles this task. Its cases are short, so more of them cost little.
        more = {"learning_rate": 3 * own.learning_rate, "epochs": 2 * own.epochs, "min_steps": 2 * own.min_steps}
        own = own.model_copy(update=more)
    names, counts = tokens.GROUPS[group], Counter(row.label for row in train)
    # Rare labels weigh more, or the critic would never write them.
    balance = torch.tensor([(len(train) / len(counts) / max(counts[name], 1)) ** 0.5 for name in names])
    examples = [(encoder.encode(case_pair(r.case, brief=is_brief(encoder))), names.index(r.label)) for r in train]

    def loss_of(batch: list[tuple[Encoded, int]]) -> torch.Tensor:
        logits = encoder.forward([encoded for encoded, _ in batch])
        labels = torch.tensor([label for _, label in batch], device=logits.device)
        return torch.nn.functional.cross_entropy(logits, labels, balance.to(logits.device), reduction="none").mean()

    fit(
        [parameter for parameter in encoder.model.parameters() if parameter.requires_grad],
        # Length gives some labels away, and a batch of one label teaches little: only long cases are worth sorting.
        plan_batches(examples, lambda example: max(len(example[0]), SHORT_CASE), own, settings.seed),
        loss_of,
        own.learning_rate,
        folder / "checkpoint.safetensors",
        f"training the {group} critic",
    )
    save_lora(encoder.model, folder, settings.critic.model_for(group))
    held_out = [row for row in rows if row.held_out]
    said, wanted = verdicts(encoder, [row.case for row in held_out]), [row.label for row in held_out]
    right = sum(ours == theirs for ours, theirs in zip(said, wanted, strict=True))
    shares = right / len(wanted), *wilson(right, len(wanted)), macro_f1(said, wanted)
    majority = max(Counter(wanted).values()) / len(wanted)
    return Agreement(len(train), len(wanted), *(100 * share for share in (*shares, majority)))
