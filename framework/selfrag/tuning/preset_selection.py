"""From a study's trials to named presets, without trusting a small dev set too far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selfrag.evaluation.intervals import Interval, clusters, interval, resample
from selfrag.records import Question
from selfrag.tuning.criteria import Criteria, Table
from selfrag.tuning.objective import means

FOLDS, REPEATS, RESAMPLES = 5, 4, 1000
# How much of the accurate preset's quality the others must keep; less, where that halves the cost.
QUALITY_KEPT, QUALITY_KEPT_AT_HALF = 0.9, 0.75
HALF = 0.47  # with a margin, as other questions cost a little more or less
# One passage in place of two costs a little over half, and choosing another passage changes the cost by a token or two.
ABOUT_HALF, AS_CHEAP = 0.55, 1.03


@dataclass(frozen=True)
class Choice:
    """``places`` are the presets' trials, and ``held_out`` the figures of choosing so, on documents left out.

    ``gain`` is the held-out quality of the best trial less that of the best default. One dev question gives neither.
    """

    places: dict[str, int]
    held_out: dict[str, dict[str, float]]
    gain: Interval | None
    kept_default: bool


def choose_presets(
    outcomes: np.ndarray,
    figures: Sequence[str],
    defaults: Sequence[int],
    criteria: Criteria,
    dev: Sequence[Question],
    seed: int,
) -> Choice:
    """``outcomes`` runs over trials, figures and questions. Some trial must be feasible."""

    def table(counted: np.ndarray | None) -> Table:
        return dict(zip(figures, means(outcomes, counted).T, strict=True))

    whole = table(None)
    feasible = criteria.feasible(whole)
    # Written questions echo their passage, and so flatter IsRel. The default that trusts the retriever stays.
    defaults = [place for place in defaults if feasible[place]][: 1 if dev[0].synthetic else None]
    answerable = np.array([bool(question.answers) for question in dev])
    folds = _folds(dev, seed) if answerable.sum() > 1 else []
    tables = [table(~left_out) for left_out in folds]
    fronts = [criteria.front(part) or criteria.front(part, feasible) for part in tables]

    def held_out(fixed: Sequence[int]) -> dict[str, np.ndarray]:
        """Each preset's outcomes, every question under choices that did not see its document."""
        found: dict[str, np.ndarray] = {}
        for index, (left_out, part, front) in enumerate(zip(folds, tables, fronts, strict=True)):
            for name, place in _pick(part, front, fixed, criteria).items():
                repeats = found.setdefault(name, np.full((REPEATS, *outcomes.shape[1:]), np.nan))
                repeats[index * REPEATS // len(folds)][:, left_out] = outcomes[place][:, left_out]
        return found

    searched, anchored, gain = held_out(()), held_out(defaults), None
    if folds and defaults:
        lead = (searched["accurate"] - anchored["accurate"])[:, figures.index("quality"), answerable].mean(0)
        gain = interval(lead / 100, resample([q for q in dev if q.answers], RESAMPLES, seed))
    kept = bool(defaults) and (dev[0].synthetic or gain is None or gain.low <= 0)
    estimates = {
        name: dict(zip(figures, means(np.hstack(list(repeats))).tolist(), strict=True))
        for name, repeats in (anchored if kept else searched).items()
    }
    return Choice(_pick(whole, criteria.front(whole), defaults if kept else (), criteria), estimates, gain, kept)


def _folds(dev: Sequence[Question], seed: int) -> list[np.ndarray]:
    """Which questions each fold leaves out. A document's questions stay together."""
    owners, rng = clusters(dev), np.random.default_rng(seed)
    size = int(owners.max()) + 1
    count = min(FOLDS, size)
    shuffles = [rng.permutation(size)[owners] % count for _ in range(REPEATS)]
    return [shuffle == fold for shuffle in shuffles for fold in range(count)]


def _pick(table: Table, front: Sequence[int], fixed: Sequence[int], criteria: Criteria) -> dict[str, int]:
    """``accurate`` is the best of ``fixed``, if there are any."""
    quality, cost = table["quality"].round(4), table["cost"]
    faith = table.get("support", table.get("evidence", quality)).round(4)
    accurate = max(fixed or front, key=lambda place: quality[place])

    def keeping(share: float) -> list[int]:
        return [place for place in front if quality[place] >= share * quality[accurate]] or [accurate]

    good = keeping(QUALITY_KEPT)
    halves = [place for place in keeping(QUALITY_KEPT_AT_HALF) if cost[place] <= ABOUT_HALF * cost[accurate]]
    cheap = halves or [*good, accurate]
    limit = max(HALF * cost[accurate], AS_CHEAP * cost[cheap].min())
    losses = criteria.losses(table)[good]
    regrets = (losses - losses.min(0)) / np.maximum(np.ptp(losses, axis=0), 1e-9)
    return {
        "accurate": accurate,
        "faithful": max([*good, accurate], key=lambda place: (faith[place], quality[place])),
        "fast": max((p for p in cheap if cost[p] <= limit), key=lambda place: (quality[place], -cost[place])),
        "balanced": good[int(np.square(regrets).sum(1).argmin())],
    }
