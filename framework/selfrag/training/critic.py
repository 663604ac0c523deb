"""Training the critic on teacher and human labels, and measuring its agreement with held-out ones."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from selfrag import tokens
from selfrag.labeling.cases import Labelled
from selfrag.labeling.rankings import Ranking
from selfrag.metrics import macro_f1, wilson
from selfrag.models.adapter import add_lora, save_lora
from selfrag.models.classifying_critic import ClassifyingJudge
from selfrag.models.critic import Judge, base_critic
from selfrag.records import Case
from selfrag.search.critic_reranker import SCALE
from selfrag.settings.schema import Settings
from selfrag.tokens import Group
from selfrag.training.annotate import shared_critic
from selfrag.training.distributed import DistributedState
from selfrag.training.listwise import listwise_loss
from selfrag.training.setup import TrainingSetup
from selfrag.training.trainer import TrainingPlan, fit, plan_batches

SHORT_CASE = 64
HUMAN_LABEL_WEIGHT = 2.0
FIRST_STAGE_WEIGHT = 4.0  # the IsRel critic learns to rank on top of this times the first stage's score, from 0 to 1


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
    *,
    rankings: Sequence[Ranking] = (),
) -> Agreement:
    """Write one group's adapter into its own folder in ``folder``, and test it as it will be loaded from there.

    The IsRel critic also learns from ``rankings``, listwise.
    """
    distributed = distributed or DistributedState()
    train, held_out = [row for row in rows if not row.held_out], {row.case.instruction for row in rows if row.held_out}
    rankings = [ranking for ranking in rankings if ranking.question not in held_out]
    _train(group, train, rankings, TrainingSetup(settings, distributed), folder / group)
    distributed.broadcast(None)  # the others wait until the adapter is written
    label = shared_critic(folder, settings, distributed).label
    sources = dict.fromkeys(row.source for row in rows if row.held_out)
    agreements = {source: _agreement(label, [row for row in rows if row.source == source]) for source in sources}
    return replace(agreements.pop(""), people=agreements)


def _train(
    group: Group, train: Sequence[Labelled], rankings: Sequence[Ranking], setup: TrainingSetup, folder: Path
) -> None:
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

    def loss_of(part: Sequence[Any]) -> torch.Tensor:
        if isinstance(part[0], Ranking):
            return _ranking_loss(judge, part) / by_lists.batch_size
        encoded, labels, weights = zip(*part, strict=True)
        losses = judge.losses(encoded, labels)
        return (losses * losses.new_tensor(weights)).sum() / config.batch_size

    # Length gives some labels away, and a batch of one label teaches little: only long cases are worth sorting.
    batches: list[list[Any]] = plan_batches(examples, lambda each: max(len(each[0]), SHORT_CASE), config, settings.seed)
    by_lists = config.model_copy(update={"batch_size": max(config.batch_size // 2, 1), "min_steps": 0})
    if rankings:
        batches += plan_batches(rankings, _longest_text, by_lists, settings.seed)
        random.Random(settings.seed).shuffle(batches)
    plan = TrainingPlan(batches, loss_of, config.learning_rate, f"training the {group} critic")
    fit(setup.prepare(adapted, judge.model), plan, setup, folder)
    if setup.distributed.is_main_process:
        save_lora(adapted, folder, config.model_for(group))


def _longest_text(ranking: Ranking) -> int:
    return max(len(hit.passage.content.split()) for hit in ranking.hits)


def _ranking_loss(judge: Judge, rankings: Sequence[Ranking]) -> torch.Tensor:
    """Each list's listwise loss, plus its mean pointwise one, which keeps a score's meaning across questions."""
    cases = [Case("relevance", each.question, hit.passage.content) for each in rankings for hit in each.hits]
    logits = judge.logits(list(map(judge.encode, cases))).split([len(each.hits) for each in rankings])
    total = logits[0].new_zeros(())
    for ranking, rows in zip(rankings, logits, strict=True):
        first_stage = rows.new_tensor([hit.rank_score for hit in ranking.hits])
        scores = rows[:, 1] - rows[:, 0] + FIRST_STAGE_WEIGHT / SCALE * first_stage
        pointwise = torch.nn.functional.cross_entropy(rows, rows.new_tensor(ranking.relevant, dtype=torch.long))
        total = total + pointwise + listwise_loss(scores, list(map(float, ranking.relevant)))
    return total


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
