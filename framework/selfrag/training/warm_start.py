"""Supervised fine-tuning before GRPO: a self-search model learns the five steps, and the domain's answers."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model

from selfrag.models.adapter import save_lora
from selfrag.models.backbone import Backbone
from selfrag.models.prompt_format import TokenizedExample
from selfrag.self_search.rules import judge
from selfrag.self_search.steps import EVIDENCE, STEPS, parse, render, revision
from selfrag.settings.schema import Settings
from selfrag.training.distributed import DistributedState
from selfrag.training.loss import batch_loss
from selfrag.training.setup import TrainingSetup
from selfrag.training.trainer import TrainingPlan, fit, plan_batches

REVISION_SHARE = 0.15
# The last steps copy, which is soon learnt. So between the first epoch and the last, most examples stop before them.
COMPLETE_SHARE = 0.15

# A question, and the contents of its five steps.
Worked = tuple[str, Sequence[str]]


def warm_start(
    examples: Sequence[Worked], settings: Settings, folder: Path, distributed: DistributedState
) -> list[float]:
    """Write the adapter into ``folder``, and return each step's loss."""
    config, setup, rng = settings.self_search, TrainingSetup(settings, distributed), random.Random(settings.seed)
    backbone = Backbone.load(
        config.model, setup.first_device, config.max_new_tokens, config.max_new_tokens, weights=setup.weights
    )
    torch.manual_seed(settings.seed)
    # Facts are held in the feed-forward layers, so those are adapted too.
    model = get_peft_model(
        backbone.model, LoraConfig("CAUSAL_LM", r=config.rank, lora_alpha=config.alpha, target_modules="all-linear")
    ).eval()
    parameters = setup.prepare(model, backbone.model)
    once, batches = config.model_copy(update={"epochs": 1, "min_steps": 0}), []
    epochs = max(config.epochs, min(config.min_steps * config.batch_size // len(examples), config.epochs * 2))
    for epoch in range(epochs):
        share = COMPLETE_SHARE if 0 < epoch < epochs - 1 else 1.0
        groups = [[_tokenize(backbone, each, rng.choice(examples), rng, rng.random() < share)] for each in examples]
        batches += plan_batches(groups, lambda group: len(group[0].target), once, settings.seed + epoch)
    scale = sum(sum(example.weights) for batch in batches for (example,) in batch) / len(batches)
    plan = TrainingPlan(
        batches,
        lambda part: batch_loss(backbone, part, 0.0, padded=setup.wraps_blocks) / scale,
        config.learning_rate,
        "warm start",
    )
    losses = fit(parameters, plan, setup, folder)
    if distributed.is_main_process:
        save_lora(model, folder, config.model)
    return losses


def _tokenize(
    backbone: Backbone, worked: Worked, other: Worked, rng: random.Random, complete: bool
) -> TokenizedExample:
    """Tokenise a worked example. Some become requests to revise a wrong answer, which is taken from ``other``."""
    (question, contents), codec = worked, backbone.codec
    if rng.random() < REVISION_SHARE:
        wrong = parse(render([*contents[:-1], other[1][-1]]))
        if faults := [verdict.fault for verdict in judge(question, wrong, None) if verdict.failed]:
            question = revision(question, wrong.answer, faults)
    example = TokenizedExample(())
    example.add(backbone.layout.opening(question).target, 0.0)
    text = render(contents) if complete else render(contents[: STEPS.index(EVIDENCE) + 1]) + "\n["
    example.add([*codec.encode(text), *[codec.tokenizer.eos_token_id] * complete][: backbone.max_new_tokens], 1.0)
    return example
