"""Ordinary LoRA fine-tuning on prompts and answers, under the generator's settings."""

from collections.abc import Sequence
from pathlib import Path

import torch

from selfrag.domain.settings import Settings
from selfrag.models.adapter import add_lora, save_lora
from selfrag.models.backbone import Backbone
from selfrag.models.layouts import Lesson
from selfrag.training.generator import batch_loss
from selfrag.training.loop import fit, plan_batches


def train_plain(backbone: Backbone, pairs: Sequence[tuple[str, str]], settings: Settings, folder: Path) -> None:
    own, codec, layout = settings.generator, backbone.codec, backbone.layout
    torch.manual_seed(settings.seed)
    adapted = add_lora(backbone.model, own)
    lessons = []
    for text, answer in pairs:
        prompt = layout.plain(text)
        lessons.append(lesson := Lesson(prompt.source))
        lesson.add(prompt.target, 0.0)
        lesson.add([*codec.encode(answer)[: backbone.max_new_tokens], codec.tokenizer.eos_token_id], 1.0)
    scale = sum(sum(lesson.weights) for lesson in lessons) / len(lessons) * own.batch_size
    fit(
        [parameter for parameter in adapted.parameters() if parameter.requires_grad],
        plan_batches(lessons, lambda lesson: len(lesson.source or lesson.target), own, settings.seed),
        lambda batch: batch_loss(backbone, [[lesson] for lesson in batch], 0.0) / scale,
        own.learning_rate,
        folder / "checkpoint.safetensors",
        "training rag-finetuned",
    )
    save_lora(adapted, folder, own.model)
