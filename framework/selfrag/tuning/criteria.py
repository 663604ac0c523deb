"""A study's objectives and constraints, and the Pareto front of its trials."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from selfrag.errors import SettingsError, suggest
from selfrag.progress import warn

# Every metric of a trial, with the reason why it may not be measurable.
METRICS = {
    "quality": "",
    "right": "it needs the grader: tune.wrong_cost of 1 or more",
    "wrong": "it needs the grader: tune.wrong_cost of 1 or more",
    "support": "it needs the judge: tune.judged above 0, and answers that are not from a closed set",
    "precision": "it needs the judge: tune.judged above 0, and answers that are not from a closed set",
    "coverage": "",
    "refusals": "dev has no unanswerable question",
    "evidence": "no dev question has gold evidence",
    "fluency": "",
    "retrieval_rate": "",
    "cost": "",
    "searches": "",
}
MINIMISED = ("wrong", "retrieval_rate", "cost", "searches")
COUNTS = ("cost", "searches")  # the others run from 0 to 100
DEFAULT_OBJECTIVES = ("quality", "wrong", "support", "cost")

# Each metric's value in each trial.
Table = Mapping[str, np.ndarray]

_SLACK = 1e-4  # metrics are means of float32 values
_SIGNS = {">=": ">=", "≥": ">=", "at least": ">=", ">": ">", "<=": "<=", "≤": "<=", "at most": "<=", "<": "<"}
_CONSTRAINT = re.compile(rf"([a-z]\w*?) ?({'|'.join(_SIGNS)}) ?(\d{{1,12}}(?:\.\d*)?|\.\d+) ?%?", re.ASCII)


@dataclass(frozen=True)
class Constraint:
    metric: str
    sign: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _CONSTRAINT.fullmatch(" ".join(text.lower().split()))):
            raise SettingsError(
                f'Cannot read the constraint "{text}". Write it in quotes, as "support>=90" or "cost at most 400".'
            )
        return cls(match[1], _SIGNS[match[2]], float(match[3]))

    def __str__(self) -> str:
        return f"{self.metric} {self.sign} {self.bound:g}"

    def excess(self, values: np.ndarray) -> np.ndarray:
        """By how much each value misses the bound; zero or less meets it."""
        gap = self.bound - values if ">" in self.sign else values - self.bound
        return gap - _SLACK if "=" in self.sign else gap + _SLACK


@dataclass(frozen=True)
class Criteria:
    objectives: tuple[str, ...]
    constraints: tuple[Constraint, ...] = ()

    @classmethod
    def of(cls, objectives: Sequence[str], constraints: Sequence[str], measured: Collection[str]) -> Self:
        """Objectives come in the order of ``measured``, so that their order does not start another study."""
        chosen = [name.strip().lower() for name in objectives] or [
            name for name in DEFAULT_OBJECTIVES if name in measured
        ]
        bounds = tuple(dict.fromkeys(map(Constraint.parse, constraints)))
        for name in (*chosen, *(bound.metric for bound in bounds)):
            if name in METRICS and name not in measured:
                raise SettingsError(f'This study cannot measure "{name}": {METRICS[name]}.')
            if name not in measured:
                raise SettingsError(f'There is no objective "{name}". {suggest(name, measured)}')
        for bound in bounds:
            if bound.metric not in COUNTS and bound.bound > 100:
                raise SettingsError(f'"{bound}" is out of range: {bound.metric} runs from 0 to 100.')
            if bound.metric not in COUNTS and 0 < bound.bound <= 1:
                warn(f'{bound.metric} runs from 0 to 100, so "{bound}" means {bound.bound:g}%.')
        return cls(tuple(name for name in measured if name in chosen), bounds)

    @property
    def directions(self) -> list[Literal["minimize", "maximize"]]:
        return ["minimize" if name in MINIMISED else "maximize" for name in self.objectives]

    def with_floor(self, coverage: float, metric: str = "coverage") -> "Criteria":
        """Add a minimum share, so that no trial wins by how often it abstains. The user's own takes precedence."""
        if not coverage or any(bound.metric == metric and ">" in bound.sign for bound in self.constraints):
            return self
        return Criteria(self.objectives, (*self.constraints, Constraint(metric, ">=", coverage)))

    def feasible(self, table: Table) -> np.ndarray:
        met = np.ones(len(table["quality"]), dtype=bool)
        for bound in self.constraints:
            met &= bound.excess(table[bound.metric]) <= 0
        return met

    def losses(self, table: Table) -> np.ndarray:
        """A row for each trial and a column for each objective. Less is better."""
        return np.stack([table[name] * (1 if name in MINIMISED else -1) for name in self.objectives], 1).round(4)

    def front(self, table: Table, among: np.ndarray | None = None) -> list[int]:
        """Indices of the non-dominated feasible trials. Of trials with equal objectives, only the earliest is kept."""
        losses = self.losses(table)
        remaining = np.flatnonzero(self.feasible(table) if among is None else among)
        remaining, front = remaining[np.lexsort(losses[remaining].T[::-1])], []
        while len(remaining):
            front.append(int(remaining[0]))
            remaining = remaining[(losses[remaining] < losses[remaining[0]]).any(1)]
        return front

    def require_feasible(self, table: Table) -> None:
        if self.feasible(table).any():
            return
        nearest = [
            f"{bound} (the best has {table[bound.metric][bound.excess(table[bound.metric]).argmin()]:.1f})"
            for bound in self.constraints
        ]
        raise SettingsError(
            f"None of the {len(table['quality'])} trials meets {' and '.join(nearest)}. Loosen a constraint or add "
            "trials. The trials are kept, and the presets are as they were."
        )
