"""Annotation by the trained critic, with its cases sharded across processes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from selfrag.files import read_json
from selfrag.inference.chat_generator import write_answers
from selfrag.inference.factory import open_local_engine, open_writing_engine
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.labeling.annotate import annotate, falsified_copies, gate_rows, unless_truncated
from selfrag.labeling.examples import AnswerExample
from selfrag.labeling.gold_override import GoldOverride, LabelSources
from selfrag.labeling.own_answers import OwnAnswer, label_own_answers
from selfrag.labeling.rubric import Rule, UnderRubric
from selfrag.labeling.teachers import open_rubric
from selfrag.models.chat_format import ChatPrompts
from selfrag.models.critic import Critic
from selfrag.models.loading import shared_tokenizer
from selfrag.models.tokenizer import Codec
from selfrag.records import Case
from selfrag.segments import Annotated, Request
from selfrag.settings.schema import Settings
from selfrag.training.distributed import DistributedState


@dataclass(frozen=True)
class SharedCritic:
    """A critic in each process. Each labels its shard of the cases, and all get every label."""

    critic: Critic
    distributed: DistributedState

    def label(self, cases: Sequence[Case]) -> list[str]:
        return self.distributed.map(self.critic.label, cases)


def shared_critic(folder: Path, settings: Settings, distributed: DistributedState) -> SharedCritic:
    return SharedCritic(Critic(folder, settings.critic, settings.device, settings.engine.precision), distributed)


@dataclass(frozen=True)
class Labellers:
    """The trained critic's folder, and the file of the rubric's rules, which a run may lack."""

    critic: Path
    rules: Path

    def under_rubric(self, judge: GoldOverride, settings: Settings) -> UnderRubric:
        rules = [Rule(**rule) for rule in read_json(self.rules)] if self.rules.is_file() else []
        return UnderRubric(judge, open_rubric(rules, settings))


def annotate_examples(
    examples: Sequence[AnswerExample],
    gates: Sequence[Case],
    settings: Settings,
    labellers: Labellers,
    rng: random.Random,
    distributed: DistributedState,
) -> tuple[list[Annotated], LabelSources]:
    """The annotated answers and requests for the gate, and where their labels came from."""
    closed = settings.answer.style == "closed"
    judge = GoldOverride(shared_critic(labellers.critic, settings, distributed), closed, settings.annotate)
    source = labellers.under_rubric(judge, settings)
    rows = annotate(examples, source, settings.annotate.negatives, closed, rng) + gate_rows(gates, source)
    rows += [] if closed else falsified_copies(rows, rng)
    return _within_the_limit(rows, settings), judge.sources(rng)


def answer_sharded(settings: Settings, requests: Sequence[Request], distributed: DistributedState) -> list[str]:
    """The base model's answer to each request, in the chat format."""
    limit, chat = settings.decoding.max_new_tokens, ChatPrompts.for_answers(settings.answer)
    engine = open_writing_engine(settings.generator.model, settings, limit, chat)
    return distributed.map(partial(write_answers, engine, settings.answer.choices), requests)


def write_sharded(
    folder: Path, settings: Settings, requests: Sequence[Request], distributed: DistributedState
) -> list[str]:
    """The segment that the generator in ``folder`` writes for each request."""
    engine = open_local_engine(folder, settings, training=True)
    candidates = distributed.map(ReflectiveGenerator(engine, settings.answer.choices).segments, requests)
    return [candidate.step.text for candidate in candidates]


def annotate_own_answers(
    answers: Sequence[OwnAnswer],
    gates: Sequence[Case],
    settings: Settings,
    labellers: Labellers,
    rng: random.Random,
    distributed: DistributedState,
) -> tuple[list[Annotated], LabelSources]:
    """As ``annotate_examples``, for answers that the generator wrote."""
    judge = GoldOverride(shared_critic(labellers.critic, settings, distributed))
    source = labellers.under_rubric(judge, settings)
    rows = label_own_answers(answers, source, settings.answer.style == "closed", rng) + gate_rows(gates, source)
    return _within_the_limit(rows, settings), judge.sources(rng)


def _within_the_limit(rows: Sequence[Annotated], settings: Settings) -> list[Annotated]:
    encode, limit = Codec(shared_tokenizer(settings.generator.model)).encode, settings.decoding.max_new_tokens
    return [unless_truncated(row, lambda text: len(encode(text)) >= limit) for row in rows]
