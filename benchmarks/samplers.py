"""The hypervolume of each sampler's front on a run's dev set, over five seeds. No trial is stored.

python benchmarks/samplers.py runs/biomedical [TRIALS]
"""

import sys
import time

import numpy as np
from optuna._hypervolume import compute_hypervolume

from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.stages.tune import open_study
from selfrag.tuning.sampling import propose
from selfrag.tuning.storage import Trial, table_of
from selfrag.tuning.study import Study

SAMPLERS, SEEDS = ("nsga2", "tpe", "random"), 5
T_95 = 2.776  # Student's t, with four degrees of freedom
REFERENCE = 1.1


def search(study: Study, sampler: str, seed: int, count: int) -> tuple[list[Trial], float]:
    """The trials, and the seconds spent proposing them."""
    trials, points, seconds = [], list(study.anchors.values()), 0.0
    while True:
        trials += [Trial(0, point, np.empty(0), study.evaluate(point)) for point in points]
        if len(trials) >= count:
            return trials[:count], seconds
        start = time.perf_counter()
        points = propose(trials, study.space, study.criteria, sampler, seed * 100_000 + len(trials))
        seconds += time.perf_counter() - start


def front_of(study: Study, trials: list[Trial]) -> np.ndarray:
    table = table_of(trials)
    return study.criteria.losses(table)[study.criteria.front(table)]


if __name__ == "__main__":
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 500
    with open_study(Components.of(open_run(locate_run(sys.argv[1]), False, {})), None) as (study, _):
        runs = {name: [search(study, name, seed, count) for seed in range(SEEDS)] for name in SAMPLERS}
    # Each objective is scaled to the front of all trials together, whose own hypervolume is 100.
    best = front_of(study, [trial for repeats in runs.values() for trials, _ in repeats for trial in trials])
    ideal, span = best.min(0), np.maximum(np.ptp(best, axis=0), 1e-9)

    def volume(front: np.ndarray) -> float:
        points = (front - ideal) / span
        points = points[(points < REFERENCE).all(1)]
        return compute_hypervolume(points, np.full(len(span), REFERENCE)) if len(points) else 0.0

    for name, repeats in runs.items():
        cells = []
        for size in sorted({min(100, count), min(200, count), count}):
            shares = [100 * volume(front_of(study, trials[:size])) / volume(best) for trials, _ in repeats]
            cells.append(f"{size}: {np.mean(shares):.1f} ± {T_95 * np.std(shares, ddof=1) / SEEDS**0.5:.1f}")
        print(name, *cells, f"{1000 * np.mean([s for _, s in repeats]) / count:.0f} ms a proposal", sep=" | ")
