"""Choosing named presets among a study's trials, cross-validated so as not to overfit a small dev set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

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
class PresetChoice:
    """``indices`` has each preset's trial, and ``held_out`` its metrics when the choice is cross-validated by document.

    ``gain`` is the held-out quality of the best trial less that of the best default. With one dev question there is
    neither. ``undercut`` says that the default was given up because a cheaper trial beats it on dev.
    """

    indices: dict[str, int]
    held_out: dict[str, dict[str, float]]
    gain: Interval | None
    kept_default: bool
    undercut: bool = False


def choose_presets(
    outcomes: np.ndarray,
    metrics: Sequence[str],
    defaults: Sequence[int],
    criteria: Criteria,
    dev: Sequence[Question],
    seed: int,
    refusal: float | None = None,
) -> PresetChoice:
    """``outcomes`` has the shape (trials, metrics, questions). At least one trial must be feasible.

    ``refusal`` is the quality of a refusal where quality covers all questions, and None where only answerable ones.
    """

    def table(mask: np.ndarray | None) -> Table:
        return dict(zip(metrics, means(outcomes, mask).T, strict=True))

    whole = table(None)
    feasible = criteria.feasible(whole)
    # Synthetic questions echo their passage, which inflates IsRel. So the default that trusts the retriever stays.
    defaults = [index for index in defaults if feasible[index]][: 1 if dev[0].synthetic else None]
    scored, floor = np.array([refusal is not None or bool(question.answers) for question in dev]), refusal or 0.0
    folds = _folds(dev, seed) if scored.sum() > 1 else []
    tables = [table(~left_out) for left_out in folds]
    fronts = [criteria.front(part) or criteria.front(part, feasible) for part in tables]

    def held_out(anchors: Sequence[int]) -> dict[str, np.ndarray]:
        """Each preset's outcomes, with every question scored by the fold that held its document out."""
        by_preset: dict[str, np.ndarray] = {}
        for fold, (left_out, part, front) in enumerate(zip(folds, tables, fronts, strict=True)):
            for name, index in _pick(part, front, anchors, criteria, floor).items():
                repeats = by_preset.setdefault(name, np.full((REPEATS, *outcomes.shape[1:]), np.nan))
                repeats[fold * REPEATS // len(folds)][:, left_out] = outcomes[index][:, left_out]
        return by_preset

    searched, anchored, gain = held_out(()), held_out(defaults), None
    if folds and defaults:
        difference = (searched["accurate"] - anchored["accurate"])[:, metrics.index("quality"), scored].mean(0)
        gain = interval(difference / 100, resample(list(compress(dev, scored)), RESAMPLES, seed))
    kept = bool(defaults) and (dev[0].synthetic or gain is None or gain.low <= 0)
    indices = _pick(whole, criteria.front(whole), defaults if kept else (), criteria, floor)
    quality, cost = (whole[name][[indices["accurate"], indices["fast"]]].round(4) for name in ("quality", "cost"))
    undercut = bool(kept and gain and not dev[0].synthetic and quality[1] > quality[0] and AS_CHEAP * cost[1] < cost[0])
    if undercut:
        kept, indices = False, _pick(whole, criteria.front(whole), (), criteria, floor)
    estimates = {
        name: dict(zip(metrics, means(np.hstack(list(repeats))).tolist(), strict=True))
        for name, repeats in (anchored if kept else searched).items()
    }
    return PresetChoice(indices, estimates, gain, kept, undercut)


def _folds(dev: Sequence[Question], seed: int) -> list[np.ndarray]:
    """Which questions each fold leaves out. A document's questions stay together."""
    cluster_ids, rng = clusters(dev), np.random.default_rng(seed)
    size = int(cluster_ids.max()) + 1
    count = min(FOLDS, size)
    shuffles = [rng.permutation(size)[cluster_ids] % count for _ in range(REPEATS)]
    return [shuffle == fold for shuffle in shuffles for fold in range(count)]


def _pick(
    table: Table, front: Sequence[int], anchors: Sequence[int], criteria: Criteria, floor: float
) -> dict[str, int]:
    """Each preset's trial. ``accurate`` is the best of ``anchors`` if there are any, and else of the front.

    The share of its quality that the others keep is counted from ``floor``, which refusing every question earns.
    """
    quality, cost = table["quality"].round(4), table["cost"]
    faithfulness = table.get("support", table.get("evidence", quality)).round(4)
    accurate = max(anchors or front, key=lambda index: quality[index])

    def keeping(share: float) -> list[int]:
        least = min(floor + share * (quality[accurate] - floor), quality[accurate])
        return [index for index in front if quality[index] >= least] or [accurate]

    good = keeping(QUALITY_KEPT)
    halves = [index for index in keeping(QUALITY_KEPT_AT_HALF) if cost[index] <= ABOUT_HALF * cost[accurate]]
    cheap = halves or [*good, accurate]
    limit = max(HALF * cost[accurate], AS_CHEAP * cost[cheap].min())
    losses = criteria.losses(table)[good]
    regrets = (losses - losses.min(0)) / np.maximum(np.ptp(losses, axis=0), 1e-9)
    return {
        "accurate": accurate,
        "faithful": max([*good, accurate], key=lambda index: (faithfulness[index], quality[index])),
        "fast": max((p for p in cheap if cost[p] <= limit), key=lambda index: (quality[index], -cost[index])),
        "balanced": good[int(np.square(regrets).sum(1).argmin())],
    }
