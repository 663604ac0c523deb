"""Training the generator on annotated text, with the language-model loss."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from selfrag import tokens
from selfrag.domain.settings import Settings
from selfrag.errors import DataError
from selfrag.models.adapter import GeneratorAdapter
from selfrag.models.backbone import Backbone
from selfrag.models.batching import pad
from selfrag.models.layouts import Lesson
from selfrag.segments import Annotated
from selfrag.training.loop import fit, plan_batches

# Targets are padded within these classes of length: reflection tokens alone, phrases, and sentences.
TARGET_LENGTHS = (4, 24)


@dataclass(frozen=True)
class GeneratorReport:
    family: str
    examples: int
    steps: int
    parameters: int
    first_loss: float
    last_loss: float


def train_generator(rows: Sequence[Annotated], settings: Settings, folder: Path) -> GeneratorReport:
    """Write the adapter into ``folder``."""
    own = settings.generator
    backbone = Backbone.load(own.model, settings.device, own.max_tokens, settings.decoding.max_new_tokens)
    torch.manual_seed(settings.seed)
    adapter = GeneratorAdapter(backbone, own)
    layout = backbone.layout
    examples = _share_sources([lesson for row in rows for lesson in layout.lessons(row, own.reflection_weight)])
    if not examples:
        raise DataError("No training text fits the generator's window. Lower chunking.words, or choose another model.")
    batches = plan_batches(examples, lambda example: len(example[0].source or example[0].target), own, settings.seed)
    # One scale for all batches: a token weighs the same in a batch of gates as in a batch of answers.
    weights = (sum(lesson.weights) + own.reflection_weight * len(lesson.choices) for e in examples for lesson in e)
    scale = sum(weights) / len(examples) * own.batch_size
    losses = fit(
        adapter.parameters(),
        batches,
        lambda batch: batch_loss(backbone, batch, own.reflection_weight) / scale,
        own.learning_rate,
        folder / "checkpoint.safetensors",
        "training the generator",
    )
    adapter.save(folder, own.model)
    tenth = max(len(losses) // 10, 1)
    return GeneratorReport(
        "encoder-decoder" if backbone.has_encoder else "decoder-only",
        len(examples),
        len(losses),
        sum(parameter.numel() for parameter in adapter.parameters()),
        fmean(losses[:tenth]),
        fmean(losses[-tenth:]),
    )


def _share_sources(lessons: list[Lesson]) -> list[list[Lesson]]:
    """Lessons with one source form one example, which the encoder reads once."""
    examples: dict[Any, list[Lesson]] = {}
    for index, lesson in enumerate(lessons):
        examples.setdefault(lesson.source or index, []).append(lesson)
    return list(examples.values())


def batch_loss(backbone: Backbone, examples: Sequence[Sequence[Lesson]], reflection_weight: float) -> torch.Tensor:
    """The weighted sum of the examples' token losses."""
    owned = [(owner, lesson) for owner, example in enumerate(examples) for lesson in example]
    encoded = backbone.encode([example[0].source for example in examples]) if backbone.has_encoder else None
    total = torch.zeros((), device=backbone.model.device)
    for size in range(len(TARGET_LENGTHS) + 1):
        if part := [(owner, lesson) for owner, lesson in owned if bisect(TARGET_LENGTHS, len(lesson.target)) == size]:
            owners, lessons = map(list, zip(*part, strict=True))
            ids, mask = pad([lesson.target for lesson in lessons], backbone.model.device)
            inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": mask}
            if encoded:
                states, mask = (tensor[owners] for tensor in encoded)
                inputs = {"decoder_input_ids": ids[:, :-1], "encoder_outputs": (states,), "attention_mask": mask}
            total = total + _loss(backbone, inputs, lessons, reflection_weight)
    return total


def _loss(backbone: Backbone, inputs: dict[str, Any], lessons: list[Lesson], reflection_weight: float) -> torch.Tensor:
    written = [
        (row, place, lesson.target[place], weight)
        for row, lesson in enumerate(lessons)
        for place, weight in enumerate(lesson.weights)
        if weight
    ]
    choices = [(row, choice) for row, lesson in enumerate(lessons) for choice in lesson.choices]
    rows = [row for row, *_ in written] + [row for row, _ in choices]
    places = [place - 1 for _, place, *_ in written] + [choice.place - 1 for _, choice in choices]
    # The output layer is the widest, so it sees the labelled places only.
    head = backbone.model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, arguments: arguments[0][rows, places]):
        logits = backbone.model(**inputs, use_cache=False).logits.float()
    labels = logits.new_tensor([label for _, _, label, _ in written], dtype=torch.long)
    weights = logits.new_tensor([weight for *_, weight in written])
    loss = (cross_entropy(logits[: len(written)], labels, reduction="none") * weights).sum()
    if choices:
        rivals = [[name in choice.rivals for name in tokens.ALL_TOKENS] for _, choice in choices]
        among = logits[len(written) :, backbone.token_ids].where(
            logits.new_tensor(rivals, dtype=torch.bool), -torch.inf
        )
        wanted = labels.new_tensor([tokens.ALL_TOKENS.index(choice.token) for _, choice in choices])
        loss = loss + reflection_weight * cross_entropy(among, wanted, reduction="sum")
    return loss
