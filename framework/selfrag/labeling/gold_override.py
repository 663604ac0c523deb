"""Gold data decides what it can, and the critic the rest. The critic is measured on a sample of what gold decided."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from selfrag import tokens
from selfrag.metrics import wilson
from selfrag.records import Case
from selfrag.settings.schema import AnnotateSettings

QUOTE_WORDS = 3
CHECKED = 40  # cases of each group


class Critic(Protocol):
    def label(self, cases: Sequence[Case]) -> list[str]: ...


@dataclass(frozen=True)
class CriticUse:
    """A critic ``labelled`` so many cases that gold data could not decide.

    On ``checked`` others, which gold did decide, it gave that label for the percentage ``agreement``, within a Wilson
    interval. ``majority`` is what the commonest label alone would reach.
    """

    labelled: int
    checked: int
    agreement: float
    low: float
    high: float
    majority: float


@dataclass(frozen=True)
class LabelSources:
    """``verdicts`` counts the labels from "gold" and from the "critic". ``critics`` is by group."""

    verdicts: dict[str, int]
    critics: dict[str, CriticUse]


def known_by_construction(case: Case) -> bool:
    """Whether its text was made to be unsupported or useless. No teacher or critic overrules that."""
    return case.gold in (tokens.NO_SUPPORT, tokens.PARTIALLY, tokens.UTILITY[0])


def is_quotation(text: str, passage: str) -> bool:
    """A word or two may occur in any passage by chance."""
    words = text.split()
    return len(words) >= QUOTE_WORDS and " ".join(words) in " ".join(passage.split())


class GoldOverride:
    """Wraps a critic so that gold labels (which passage is evidence, which answer is right) override its predictions.

    Gold evidence does not say how much of a text it supports, so IsSup stays the critic's, except for closed-set
    answers and, under ``annotate.quotes``, for a verbatim quotation. With no ``settings``, every gold label holds.
    """

    def __init__(self, critic: Critic, closed: bool = False, settings: AnnotateSettings | None = None) -> None:
        self._critic, self._closed, self._settings = critic, closed, settings
        self._decided: list[Case] = []
        self._asked: Counter[str] = Counter()

    @property
    def counts(self) -> dict[str, int]:
        return {"gold": len(self._decided), "critic": self._asked.total()}

    def label(self, cases: Sequence[Case]) -> list[str]:
        golds = list(map(self._gold_label, cases))
        undecided = [case for case, gold in zip(cases, golds, strict=True) if not gold]
        self._decided += [case for case, gold in zip(cases, golds, strict=True) if gold]
        self._asked.update(case.group for case in undecided)
        predicted = iter(self._critic.label(undecided))
        return [gold or next(predicted) for gold in golds]

    def sources(self, rng: random.Random) -> LabelSources:
        """Where the labels so far came from. This asks the critic about the sample."""
        critics: dict[str, CriticUse] = {}
        for group in tokens.GROUPS:
            decided = list(dict.fromkeys(case for case in self._decided if case.group == group))
            if sample := rng.sample(decided, min(CHECKED, len(decided))):
                right = sum(label == case.gold for case, label in zip(sample, self._critic.label(sample), strict=True))
                commonest = max(Counter(case.gold for case in sample).values())
                shares = right / len(sample), *wilson(right, len(sample)), commonest / len(sample)
                critics[group] = CriticUse(self._asked[group], len(sample), *(100 * share for share in shares))
        return LabelSources(self.counts, critics)

    def _gold_label(self, case: Case) -> str | None:
        if not self._settings or known_by_construction(case):
            return case.gold
        if not self._settings.gold:
            return None
        if case.group != "support" or self._closed:
            return case.gold
        return case.gold if self._settings.quotes and is_quotation(case.sentence, case.passage) else None
