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
from selfrag.training.loss import ExampleGroup, batch_loss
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
    """Train the LoRA adapter and the reflection tokens on ``rows``, and write them into ``folder``.

    ``wrong`` are answers that contradict a fact, for the unlikelihood penalty. ``watch`` is called between steps with
    the model and the share of steps done.
    """
    config, setup = settings.generator, TrainingSetup(settings, distributed or DistributedState())
    limits = config.max_tokens, settings.decoding.max_new_tokens
    backbone = Backbone.load(config.model, setup.first_device, *limits, weights=setup.weights)
    torch.manual_seed(settings.seed)
    adapter = GeneratorAdapter(backbone, config)
    parameters = setup.prepare(adapter, backbone.model)
    negatives = [(each, unlikelihood_example(each, backbone.layout, settings.facts.loss_weight)) for each in wrong]
    if not (groups := group_examples(rows, backbone.layout, config.reflection_weight, negatives)):
        raise DataError("No training text fits the generator's window. Lower chunking.words, or choose another model.")
    # One scale for all batches: a token weighs the same in a batch of Retrieve decisions as in a batch of answers.
    scale = total_weight(groups, config.reflection_weight) / len(groups) * config.batch_size
    plan = TrainingPlan(
        plan_batches(groups, lambda group: len(group[0].source or group[0].target), config, settings.seed),
        lambda part: batch_loss(backbone, part, config.reflection_weight, padded=setup.wraps_blocks) / scale,
        config.learning_rate,
        "training the generator",
    )
    losses = fit(parameters, plan, setup, folder, lambda done: watch(backbone, done))
    if setup.distributed.is_main_process:
        adapter.save(folder, config.model)
    tenth = max(len(losses) // 10, 1)
    return GeneratorReport(
        "encoder-decoder" if backbone.has_encoder else "decoder-only",
        len(groups),
        len(losses),
        sum(parameter.numel() for parameter in parameters),
        fmean(losses[:tenth]),
        fmean(losses[-tenth:]),
    )


def group_examples(
    rows: Sequence[Annotated],
    layout: PromptFormat,
    reflection_weight: float,
    negatives: Sequence[tuple[Contradicting, TokenizedExample]] = (),
) -> list[ExampleGroup]:
    """Tokenise the rows, and group the examples that share a prompt, such as an answer and its negative answer."""
    groups: dict[Hashable, list[TokenizedExample]] = {}
    for index, row in enumerate(rows):
        first = row.steps[0].passage
        for example in layout.tokenize(row, reflection_weight):
            groups.setdefault(example.source or (row.instruction, first.id if first else index), []).append(example)
    for each, example in negatives:
        groups.setdefault(example.source or (each.instruction, each.passage.id), []).append(example)
    return list(groups.values())


def unlikelihood_example(wrong: Contradicting, layout: PromptFormat, weight: float) -> TokenizedExample:
    """An example whose loss is the unlikelihood penalty λ · Ψ.

    Ψ is the probability of the first span of tokens in which the wrong answer differs from the true one.
    """
    codec, prompt = layout.codec, layout.prompt(Request(wrong.instruction, (), tokens.RETRIEVAL, wrong.passage))
    ids, true = (codec.encode(text)[: layout.max_new_tokens] for text in (wrong.text, wrong.true))
    changes = [
        (start, end)
        for kind, start, end, _, _ in SequenceMatcher(None, ids, true, False).get_opcodes()
        if kind != "equal"
    ]
    start, end = changes[0] if changes else (0, 0)
    end = min(max(end, start + bool(changes)), len(ids))
    example, offset = TokenizedExample(prompt.source, penalty=weight * wrong.chance), len(prompt.target) + 1
    example.add([*prompt.target, codec.token(tokens.RELEVANT), *ids[:end]], 0.0)
    example.penalized = range(offset + start, offset + end)
    return example


def total_weight(groups: Sequence[ExampleGroup], reflection_weight: float) -> float:
    """The sum of the loss weights of all labelled tokens."""
    return sum(sum(each.weights) + reflection_weight * len(each.restricted) for group in groups for each in group)
