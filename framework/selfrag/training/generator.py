"""Training the generator on annotated text."""

from collections import defaultdict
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
from selfrag.models.prompt_format import PromptFormat, TokenizedExample, shared_prefix
from selfrag.segments import Annotated, Contradicting, Request
from selfrag.settings.schema import Settings
from selfrag.training.changed_words import label_changed_words
from selfrag.training.distributed import DistributedState
from selfrag.training.loss import ExampleGroup, batch_loss
from selfrag.training.setup import TrainingSetup
from selfrag.training.text_examples import text_examples
from selfrag.training.trainer import TrainingPlan, fit, interleaved, plan_batches

# A second pass, on lists, takes this share of the first one's learning rate, and half as many questions in a batch.
CONTINUED_RATE = 0.6
# What must be in one micro-batch: one group of examples, or all those of a question with its lists.
Item = Sequence[ExampleGroup]


@dataclass(frozen=True)
class GeneratorReport:
    family: str
    examples: int
    steps: int
    parameters: int
    first_loss: float
    last_loss: float
    tokens: int  # those that it read, over all steps
    text_tokens: int = 0  # those of them in steps that teach the text alone


def train_generator(
    rows: Sequence[Annotated],
    settings: Settings,
    folder: Path,
    distributed: DistributedState | None = None,
    watch: Callable[[Backbone, float], None] = lambda *_: None,
    *,
    wrong: Sequence[Contradicting] = (),
    candidates: Sequence[Annotated] = (),
    start: Path | None = None,
    answers: Sequence[Annotated] = (),
) -> GeneratorReport:
    """Train the LoRA adapter and the reflection tokens on ``rows``, and write them into ``folder``.

    ``wrong`` are answers that contradict a fact, for the unlikelihood penalty. ``watch`` is called between steps with
    the model and the share of steps done. ``candidates`` are the labelled segments that the adapter in ``start`` wrote:
    training then goes on from that adapter, listwise. ``generator.text_epochs`` go over ``answers``, or else ``rows``.
    """
    config, setup = settings.generator, TrainingSetup(settings, distributed or DistributedState())
    limits = config.max_tokens, settings.decoding.max_new_tokens
    backbone = Backbone.load(config.model, setup.first_device, *limits, weights=setup.weights)
    torch.manual_seed(settings.seed)
    adapter = GeneratorAdapter(backbone, config)
    if start:
        adapter.load(start)
    parameters = setup.prepare(adapter, backbone.model)
    negatives = [(each, unlikelihood_example(each, backbone.layout, settings.facts.loss_weight)) for each in wrong]
    if not (groups := group_examples(rows, backbone.layout, config.reflection_weight, negatives)):
        raise DataError("No training text fits the generator's window. Lower chunking.words, or choose another model.")
    items: list[Item] = [[group] for group in groups]
    if start:
        items = by_question(rows, candidates, backbone.layout, config.reflection_weight, negatives)
        changes = {"batch_size": max(config.batch_size // 2, 1), "learning_rate": CONTINUED_RATE * config.learning_rate}
        config = config.model_copy(update={**changes, "epochs": 1})
    # One scale for all batches: a token weighs the same in a batch of Retrieve decisions as in a batch of answers.
    scale = sum(total_weight(item, config.reflection_weight) for item in items) / len(items) * config.batch_size

    def loss_of(part: Sequence[Item]) -> torch.Tensor:
        listwise = config.reflection_weight * settings.listwise.weight
        together = [group for item in part for group in item]
        return (
            batch_loss(backbone, together, config.reflection_weight, padded=setup.wraps_blocks, listwise=listwise)
            / scale
        )

    text_batches = _text_batches(answers or rows, backbone.layout, scale, settings)
    batches = interleaved(plan_batches(items, _length, config, settings.seed), text_batches)
    plan = TrainingPlan(
        batches, loss_of, config.learning_rate, "training the choice" if start else "training the generator"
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
        _tokens_read(batches),
        _tokens_read(text_batches),
    )


def _text_batches(
    answers: Sequence[Annotated], layout: PromptFormat, scale: float, settings: Settings
) -> list[list[Item]]:
    """The steps of ``generator.text_epochs``. ``scale`` divides a batch's loss."""
    config = settings.generator
    if not config.text_epochs:
        return []
    texts = text_examples(answers, layout, scale / config.batch_size, config.reflection_weight)
    items: list[Item] = [[[text]] for text in texts]
    schedule = config.model_copy(update={"epochs": config.text_epochs, "min_steps": 0})
    return plan_batches(items, _length, schedule, settings.seed) if items else []


def _tokens_read(batches: Sequence[Sequence[Item]]) -> int:
    return sum(tokens_in(group) for batch in batches for item in batch for group in item)


def _length(item: Item) -> int:
    return len(item[0][0].source or item[0][0].target)


def group_examples(
    rows: Sequence[Annotated],
    layout: PromptFormat,
    reflection_weight: float,
    negatives: Sequence[tuple[Contradicting, TokenizedExample]] = (),
    candidates: Sequence[Annotated] = (),
) -> list[ExampleGroup]:
    """Tokenise the rows, and group the examples that share a prompt, such as an answer and its negative answer."""
    groups: dict[Hashable, list[TokenizedExample]] = {}
    for index, row in enumerate(rows):
        first = row.steps[0].passage
        for example in layout.tokenize(row, reflection_weight):
            groups.setdefault(example.source or (row.instruction, first.id if first else index), []).append(example)
    for row in candidates:
        example, first = candidate_example(row, layout), row.steps[0].passage
        groups.setdefault(example.source or (row.instruction, first and first.id), []).append(example)
    for each, example in negatives:
        groups.setdefault(example.source or (each.instruction, each.passage.id), []).append(example)
    for group in groups.values():
        label_changed_words(group)
    return list(groups.values())


def by_question(
    rows: Sequence[Annotated],
    candidates: Sequence[Annotated],
    layout: PromptFormat,
    reflection_weight: float,
    negatives: Sequence[tuple[Contradicting, TokenizedExample]] = (),
) -> list[Item]:
    """Each question's groups. A candidate on the gold passage shares the gold answer's prompt."""
    parts: dict[str, tuple[list[Annotated], list[tuple[Contradicting, TokenizedExample]], list[Annotated]]]
    parts = defaultdict(lambda: ([], [], []))
    for row in rows:
        parts[row.instruction][0].append(row)
    for negative in negatives:
        parts[negative[0].instruction][1].append(negative)
    for row in candidates:
        parts[row.instruction][2].append(row)
    items = (group_examples(gold, layout, reflection_weight, wrong, own) for gold, wrong, own in parts.values())
    return [item for item in items if item]


def candidate_example(row: Annotated, layout: PromptFormat) -> TokenizedExample:
    """The row's last segment, laid out as decoding reads it: the text follows [Relevant], whatever its IsRel label.

    Its grades are learnt, and never its words.
    """
    *prefix, step = row.steps
    codec, prompt = layout.codec, layout.prompt(Request(row.instruction, tuple(prefix), step.mode, step.passage))
    example = TokenizedExample(prompt.source, listing=row.listing)
    example.add(prompt.target, 0.0)
    if step.relevance:
        example.add_restricted(step.relevance, tokens.GROUPS["relevance"])
    example.add([codec.token(tokens.RELEVANT)], 0.0)
    example.add_text(codec.encode(step.text)[: layout.max_new_tokens], 0.0, step.support)
    for label in filter(None, (step.support, row.utility)):
        example.add_restricted(label, tokens.GROUPS[tokens.group_of(label)])
        example.add([codec.token(label)], 0.0)
    return example


def tokens_in(group: ExampleGroup) -> int:
    """About how many tokens a pass over the group reads. What its examples share is read once."""
    shared = shared_prefix(example.target for example in group)
    return len(group[0].source) + shared + sum(len(example.target) - shared for example in group)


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
    examples = [example for group in groups for example in group]
    return sum(sum(e.weights) + reflection_weight * sum(label.weight for label in e.restricted) for e in examples)
