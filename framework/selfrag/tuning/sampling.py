"""Proposing the next round of trials from the trials so far."""

from collections.abc import Sequence

import numpy as np
import optuna
from optuna.samplers import BaseSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from selfrag.tuning.criteria import Criteria
from selfrag.tuning.space import Params, Space
from selfrag.tuning.storage import Trial, frozen, table_of

ROUND = 25
# A sampler sees this many trials of the front and as many of the latest, so a long study does not slow down.
HISTORY = 75
POPULATION = 40
# A sampler that keeps proposing tried points gives way to chance, and then the space counts as exhausted.
GUIDED_DRAWS, MAX_DRAWS = 100, 600


class _NextGeneration(NSGAIISampler):
    """NSGA-II that takes all finished trials as one generation, and breeds the next from it."""

    def get_trial_generation(self, study: optuna.Study, trial: FrozenTrial) -> int:
        return 1

    def get_population(self, study: optuna.Study, generation: int) -> list[FrozenTrial]:
        return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def propose(trials: Sequence[Trial], space: Space, criteria: Criteria, sampler: str, seed: int) -> list[Params]:
    """``ROUND`` points that differ in effect from every trial, or fewer if the space has no more.

    Optuna stores no sampler state, so they depend on these arguments alone.
    """
    study = optuna.create_study(directions=criteria.directions, sampler=_sampler(sampler, seed, len(trials)))
    for trial in _history(trials, criteria):
        study.add_trial(frozen(space.clipped(trial.point), trial.metrics, space.distributions, criteria))
    tried, points = {space.key(trial.point) for trial in trials}, list[Params]()
    for draw in range(MAX_DRAWS):
        if draw == GUIDED_DRAWS:
            study.sampler = RandomSampler(seed)
        point = space.completed(study.ask(space.searched).params)
        if space.key(point) not in tried:
            tried.add(space.key(point))
            points.append(point)
        if len(points) == ROUND:
            break
    return points


def _sampler(name: str, seed: int, known: int) -> BaseSampler:
    if name == "random" or known < POPULATION:
        return RandomSampler(seed)
    if name == "tpe":
        return TPESampler(seed=seed, multivariate=True)
    return _NextGeneration(seed=seed, population_size=POPULATION)


def _history(trials: Sequence[Trial], criteria: Criteria) -> list[Trial]:
    """Trials that tie count once: none dominates another, so a plateau would crowd out the rest of the front."""
    trials = list({tuple(trial.metrics.values()): trial for trial in trials}.values())
    front = criteria.front(table_of(trials)) if trials else []
    spread = np.linspace(0, len(front) - 1, min(len(front), HISTORY)).round().astype(int)
    indices = {*(front[index] for index in spread), *range(len(trials))[-HISTORY:]}
    return [trials[index] for index in sorted(indices)]
