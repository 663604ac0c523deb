"""Ordinary LoRA fine-tuning on prompts and answers, under the generator's settings."""

import math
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


def train_plain(
    pairs: Sequence[tuple[str, str]], settings: Settings, folder: Path, system: str = "", tokens: int = 0
) -> None:
    """Train the fine-tuned RAG baseline on (prompt, answer) pairs, and write its adapter into ``folder``.

    It gets as many whole epochs as it takes to read ``tokens``, and no fewer than the generator's settings give.
    """
    config, setup = settings.generator, TrainingSetup(settings, DistributedState())
    backbone = Backbone.load(
        config.model, settings.device, config.max_tokens, settings.eval.max_new_tokens, weights=setup.weights
    )
    codec, layout = backbone.codec, backbone.layout
    torch.manual_seed(settings.seed)
    adapted = add_lora(backbone.model, config)
    examples = []
    for text, answer in pairs:
        prompt = layout.plain(text, system)
        examples.append(example := TokenizedExample(prompt.source))
        example.add(prompt.target, 0.0)
        example.add([*codec.encode(answer)[: backbone.max_new_tokens], codec.tokenizer.eos_token_id], 1.0)
    epochs = math.ceil(tokens / sum(len(example.source) + len(example.target) for example in examples))
    config = config.model_copy(update={"epochs": max(config.epochs, epochs)})
    scale = sum(sum(example.weights) for example in examples) / len(examples) * config.batch_size
    plan = TrainingPlan(
        plan_batches(examples, lambda example: len(example.source or example.target), config, settings.seed),
        lambda part: batch_loss(backbone, [[example] for example in part], 0.0, padded=setup.wraps_blocks) / scale,
        config.learning_rate,
        "training rag-finetuned",
    )
    fit(setup.prepare(adapted, backbone.model), plan, setup, folder)
    save_lora(adapted, folder, config.model)
