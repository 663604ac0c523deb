"""Ordinary LoRA fine-tuning on prompts and answers, under the generator's settings."""

from collections.abc import Sequence
from pathlib import Path

import torch

from selfrag.models.adapter import add_lora, save_lora
from selfrag.models.backbone import Backbone
from selfrag.models.prompt_format import TokenizedExample
from selfrag.settings.schema import Settings
from selfrag.training.distributed import DistributedState
from selfrag.training.loss import batch_loss
from selfrag.training.setup import TrainingSetup
from selfrag.training.trainer import TrainingPlan, fit, plan_batches


def train_plain(pairs: Sequence[tuple[str, str]], settings: Settings, folder: Path) -> None:
    own, setup = settings.generator, TrainingSetup(settings, DistributedState())
    backbone = Backbone.load(
        own.model, settings.device, own.max_tokens, settings.eval.max_new_tokens, weights=setup.weights
    )
    codec, layout = backbone.codec, backbone.layout
    torch.manual_seed(settings.seed)
    adapted = add_lora(backbone.model, own)
    lessons = []
    for text, answer in pairs:
        prompt = layout.plain(text)
        lessons.append(lesson := TokenizedExample(prompt.source))
        lesson.add(prompt.target, 0.0)
        lesson.add([*codec.encode(answer)[: backbone.max_new_tokens], codec.tokenizer.eos_token_id], 1.0)
    scale = sum(sum(lesson.weights) for lesson in lessons) / len(lessons) * own.batch_size
    plan = TrainingPlan(
        plan_batches(lessons, lambda lesson: len(lesson.source or lesson.target), own, settings.seed),
        lambda part: batch_loss(backbone, [[lesson] for lesson in part], 0.0, padded=setup.wraps_blocks) / scale,
        own.learning_rate,
        "training rag-finetuned",
    )
    fit(setup.prepare(adapted, backbone.model), plan, setup, folder)
    save_lora(adapted, folder, own.model)
