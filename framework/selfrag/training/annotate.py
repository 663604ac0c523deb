"""Annotation by the trained critic, with its cases sharded across processes."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from selfrag.inference.chat_generator import write_answers
from selfrag.inference.local import LocalEngine
from selfrag.labeling.annotate import GoldOverride, annotate
from selfrag.labeling.examples import AnswerExample
from selfrag.labeling.own_answers import OwnAnswer, label_own_answers
from selfrag.models.backbone import Backbone
from selfrag.models.chat_format import ChatPrompts
from selfrag.models.critic import Critic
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


def annotate_examples(
    examples: Sequence[AnswerExample],
    settings: Settings,
    critic_folder: Path,
    rng: random.Random,
    distributed: DistributedState,
) -> tuple[list[Annotated], Counter[str]]:
    """The annotated answers, and how many labels came from the critic and from gold data."""
    closed = settings.answer.style == "closed"
    judge = GoldOverride(shared_critic(critic_folder, settings, distributed), closed, settings.annotate)
    return annotate(examples, judge, settings.annotate.negatives, closed, rng), judge.counts


def answer_sharded(settings: Settings, requests: Sequence[Request], distributed: DistributedState) -> list[str]:
    """The base model's answer to each request, in the chat format."""
    limits = settings.generator.max_tokens, settings.decoding.max_new_tokens
    backbone = Backbone.load(settings.generator.model, "cpu", *limits)
    backbone.chat = ChatPrompts.for_answers(settings.answer)
    engine = LocalEngine(backbone, settings.training_engine, settings.device)
    return distributed.map(partial(write_answers, engine, settings.answer.choices), requests)


def annotate_own_answers(
    answers: Sequence[OwnAnswer],
    settings: Settings,
    critic_folder: Path,
    rng: random.Random,
    distributed: DistributedState,
) -> tuple[list[Annotated], Counter[str]]:
    """As ``annotate_examples``, for answers that the generator wrote."""
    critic = shared_critic(critic_folder, settings, distributed)
    return label_own_answers(answers, critic, settings.answer.style == "closed", rng)
