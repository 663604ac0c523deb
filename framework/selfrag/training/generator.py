"""Training the generator on annotated text."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean

import torch

from selfrag import tokens
from selfrag.errors import DataError
from selfrag.models.adapter import GeneratorAdapter
from selfrag.models.backbone import Backbone
from selfrag.models.prompt_format import PromptFormat, TokenizedExample
from selfrag.segments import Annotated, Contradicting, Request
from selfrag.settings.schema import Settings
from selfrag.training.distributed import DistributedState
from selfrag.training.loss import Example, batch_loss
from selfrag.training.setup import TrainingSetup
from selfrag.training.trainer import TrainingPlan, fit, plan_batches


@dataclass(frozen=True)
class GeneratorReport:
    family: str
    examples: int
    steps: int
    parameters: int
    first_loss: float
    last_loss: float


def train_generator(
    rows: Sequence[Annotated],
    settings: Settings,
    folder: Path,
    distributed: DistributedState | None = None,
    watch: Callable[[Backbone, float], None] = lambda *_: None,
    *,
    wrong: Sequence[Contradicting] = (),
) -> GeneratorReport:
    """Write the adapter into ``folder``. ``watch`` sees the model between steps, with the share that is done."""
    own, setup = settings.generator, TrainingSetup(settings, distributed or DistributedState())
    limits = own.max_tokens, settings.decoding.max_new_tokens
    backbone = Backbone.load(own.model, setup.first_device, *limits, weights=setup.weights)
    torch.manual_seed(settings.seed)
    adapter = GeneratorAdapter(backbone, own)
    parameters = setup.prepare(adapter, backbone.model)
    shunned = [(each, shunning(each, backbone.layout, settings.facts.loss_weight)) for each in wrong]
    if not (examples := examples_of(rows, backbone.layout, own.reflection_weight, shunned)):
        raise DataError("No training text fits the generator's window. Lower chunking.words, or choose another model.")
    # One scale for all batches: a token weighs the same in a batch of gates as in a batch of answers.
    scale = weight_of(examples, own.reflection_weight) / len(examples) * own.batch_size
    plan = TrainingPlan(
        plan_batches(examples, lambda example: len(example[0].source or example[0].target), own, settings.seed),
        lambda part: batch_loss(backbone, part, own.reflection_weight, padded=setup.wraps_blocks) / scale,
        own.learning_rate,
        "training the generator",
    )
    losses = fit(parameters, plan, setup, folder, lambda done: watch(backbone, done))
    if setup.distributed.is_main_process:
        adapter.save(folder, own.model)
    tenth = max(len(losses) // 10, 1)
    return GeneratorReport(
        "encoder-decoder" if backbone.has_encoder else "decoder-only",
        len(examples),
        len(losses),
        sum(parameter.numel() for parameter in parameters),
        fmean(losses[:tenth]),
        fmean(losses[-tenth:]),
    )


def examples_of(
    rows: Sequence[Annotated],
    layout: PromptFormat,
    reflection_weight: float,
    shunned: Sequence[tuple[Contradicting, TokenizedExample]] = (),
) -> list[Example]:
    """An answer and its decoy form one example, as do all lessons with one source."""
    examples: dict[Hashable, list[TokenizedExample]] = {}
    for index, row in enumerate(rows):
        first = row.steps[0].passage
        for lesson in layout.lessons(row, reflection_weight):
            examples.setdefault(lesson.source or (row.instruction, first.id if first else index), []).append(lesson)
    for each, lesson in shunned:
        examples.setdefault(lesson.source or (each.instruction, each.passage.id), []).append(lesson)
    return list(examples.values())


def shunning(wrong: Contradicting, layout: PromptFormat, weight: float) -> TokenizedExample:
    """λ · Ψ, where Ψ is the probability of the tokens in which the wrong answer parts from the true one."""
    codec, prompt = layout.codec, layout.prompt(Request(wrong.instruction, (), tokens.RETRIEVAL, wrong.passage))
    ids, true = (codec.encode(text)[: layout.max_new_tokens] for text in (wrong.text, wrong.true))
    changes = [
        (start, end)
        for kind, start, end, _, _ in SequenceMatcher(None, ids, true, False).get_opcodes()
        if kind != "equal"
    ]
    start, end = changes[0] if changes else (0, 0)
    end = min(max(end, start + bool(changes)), len(ids))
    lesson, lead = TokenizedExample(prompt.source, penalty=weight * wrong.chance), len(prompt.target) + 1
    lesson.add([*prompt.target, codec.token(tokens.RELEVANT), *ids[:end]], 0.0)
    lesson.shunned = range(lead + start, lead + end)
    return lesson


def weight_of(examples: Sequence[Example], reflection_weight: float) -> float:
    return sum(sum(each.weights) + reflection_weight * len(each.choices) for example in examples for each in example)
