"""Annotation by the trained critic, with its cases sharded across processes."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from selfrag.labeling.annotate import GoldOverride, annotate
from selfrag.labeling.examples import AnswerExample
from selfrag.models.critic import Critic
from selfrag.records import Case
from selfrag.segments import Annotated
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


def annotate_drafts(
    drafts: Sequence[AnswerExample],
    settings: Settings,
    critic_folder: Path,
    rng: random.Random,
    distributed: DistributedState,
) -> tuple[list[Annotated], Counter[str]]:
    """The annotated answers, and how many labels came from the critic and from gold data."""
    closed = settings.answer.style == "closed"
    judge = GoldOverride(shared_critic(critic_folder, settings, distributed), closed, settings.annotate)
    return annotate(drafts, judge, settings.annotate.negatives, closed, rng), judge.counts
