"""The multi-objective Optuna study of w_G."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from selfrag.domain.settings import DecodingSettings
from selfrag.progress import track
from selfrag.tuning.objectives import DIRECTIONS, Bench

Params = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    params: Params
    objectives: dict[str, float]
    scores: list[float]
    on_front: bool


def search_space(base: DecodingSettings) -> dict[str, BaseDistribution]:
    """``k`` = 1 takes the first passage, whatever the weights."""
    limits = {"w_rel": 3.0, "w_sup": 3.0, "w_use": 3.0, "w_rank": 6.0, "threshold": 0.9}
    space = {name: FloatDistribution(0.0, max(limit, getattr(base, name))) for name, limit in limits.items()}
    return {**space, "k": IntDistribution(1, base.k)}


def params_of(weights: DecodingSettings) -> Params:
    return {name: getattr(weights, name) for name in search_space(weights)}


def anchors(base: DecodingSettings) -> list[Params]:
    """The first trials: the configured weights, with and without the retriever's score, and the first passage.

    Earlier trials win ties. A dev set too small to tell them apart also means a weak IsRel, so the retriever leads.
    """
    configured = params_of(base)
    return [{**configured, "w_rank": 3.0}, {**configured, "w_rank": 1.0}, configured, {**configured, "k": 1}]


def run_study(
    path: Path, name: str, bench: Bench, base: DecodingSettings, objectives: Sequence[str], trials: int, seed: int
) -> list[Trial]:
    """Bring the study ``name`` in the SQLite file ``path`` up to ``trials`` trials, and return that many."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = optuna.storages.RDBStorage(
        "sqlite://", engine_kwargs={"creator": lambda: sqlite3.connect(path, timeout=60)}
    )
    directions = [DIRECTIONS[objective] for objective in objectives]
    stored = optuna.create_study(storage=storage, study_name=name, directions=directions, load_if_exists=True)
    # Trials are drawn in memory and stored only once complete, so a kill leaves none running.
    study = optuna.create_study(directions=directions, sampler=optuna.samplers.RandomSampler(seed))
    study.add_trials(stored.get_trials(states=[TrialState.COMPLETE])[:trials])
    first, space = anchors(base), search_space(base)
    if not study.trials:
        # The first trial pays for nearly all the model's work, and would make the time left look like hours.
        bench.measure(base.model_copy(update=first[0]))
    for number in track(range(len(study.trials), trials), "trials"):
        # Optuna stores no sampler state. A seed for each trial makes a resumed study equal an unbroken one.
        study.sampler = optuna.samplers.TPESampler(seed=seed * 1_000_003 % 2**31 + number, n_startup_trials=16)
        if number < len(first):
            study.enqueue_trial(first[number])
        trial = study.ask(space)
        outcome = bench.measure(base.model_copy(update=trial.params))
        trial.set_user_attr("objectives", outcome.objectives)
        trial.set_user_attr("scores", outcome.scores)
        stored.add_trial(study.tell(trial, [outcome.objectives[objective] for objective in objectives]))
    storage.engine.dispose()
    front = {trial.number for trial in study.best_trials}
    return [
        Trial(t.params, t.user_attrs["objectives"], t.user_attrs["scores"], t.number in front) for t in study.trials
    ]
