"""The supervised start of a self-search model: it learns the five steps, and the domain's answers by heart."""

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

REVISED = 0.15
# The last steps copy, which is soon learnt. So between the first epoch and the last, most lessons stop before them.
WHOLE = 0.15

# A question, and the contents of its five steps.
Worked = tuple[str, Sequence[str]]


def warm_start(
    examples: Sequence[Worked], settings: Settings, folder: Path, distributed: DistributedState
) -> list[float]:
    """Write the adapter into ``folder``, and return each step's loss."""
    own, setup, rng = settings.self_search, TrainingSetup(settings, distributed), random.Random(settings.seed)
    backbone = Backbone.load(
        own.model, setup.first_device, own.max_new_tokens, own.max_new_tokens, weights=setup.weights
    )
    torch.manual_seed(settings.seed)
    # Facts are held in the feed-forward layers, so those are adapted too.
    model = get_peft_model(
        backbone.model, LoraConfig("CAUSAL_LM", r=own.rank, lora_alpha=own.alpha, target_modules="all-linear")
    ).eval()
    parameters = setup.prepare(model, backbone.model)
    once, batches = own.model_copy(update={"epochs": 1, "min_steps": 0}), []
    epochs = max(own.epochs, min(own.min_steps * own.batch_size // len(examples), own.epochs * 2))
    for epoch in range(epochs):
        share = WHOLE if 0 < epoch < epochs - 1 else 1.0
        lessons = [[_lesson(backbone, each, rng.choice(examples), rng, rng.random() < share)] for each in examples]
        batches += plan_batches(lessons, lambda example: len(example[0].target), once, settings.seed + epoch)
    scale = sum(sum(lesson.weights) for batch in batches for (lesson,) in batch) / len(batches)
    plan = TrainingPlan(
        batches,
        lambda part: batch_loss(backbone, part, 0.0, padded=setup.wraps_blocks) / scale,
        own.learning_rate,
        "warm start",
    )
    losses = fit(parameters, plan, setup, folder)
    if distributed.is_main_process:
        save_lora(model, folder, own.model)
    return losses


def _lesson(backbone: Backbone, example: Worked, other: Worked, rng: random.Random, whole: bool) -> TokenizedExample:
    """Some lessons revise an answer that was taken from another question."""
    (question, contents), codec = example, backbone.codec
    if rng.random() < REVISED:
        wrong = parse(render([*contents[:-1], other[1][-1]]))
        if faults := [verdict.fault for verdict in judge(question, wrong, None) if verdict.failed]:
            question = revision(question, wrong.answer, faults)
    lesson = TokenizedExample(())
    lesson.add(backbone.layout.opening(question).target, 0.0)
    text = render(contents) if whole else render(contents[: STEPS.index(EVIDENCE) + 1]) + "\n["
    lesson.add([*codec.encode(text), *[codec.tokenizer.eos_token_id] * whole][: backbone.max_new_tokens], 1.0)
    return lesson
