"""What each setting does to the metrics, measured by replaying dev with that setting alone changed."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution

from selfrag.evaluation.intervals import Interval, resample
from selfrag.tuning.objective import means
from selfrag.tuning.preset_selection import RESAMPLES
from selfrag.tuning.space import Params
from selfrag.tuning.storage import Trial
from selfrag.tuning.study import Study

# Far past the searched range, so that IsSup ends up outweighing every other signal.
W_SUP_STEPS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 32.0)
GATE_STEPS = 6


def with_a_choice(study: Study, point: Params) -> Params:
    """The nearest point at which the weights choose among passages."""
    space = study.space
    k = next((k for k in (point["k"], space.base.k, space.max_k) if k > 1), 1)
    return point | {"k": k, "selector": "weights"}


def effects(study: Study, trials: Sequence[Trial], point: Params) -> dict[str, dict[str, list[float]]]:
    """For each objective and searched setting, the least and the greatest change from the objective at ``point``.

    A setting takes each category that the trials tried, or their lowest and highest value. The trials alone could not
    tell this: a sampler breeds settings together, so one that does nothing rides along with one that does.
    """
    start = study.evaluate(point)
    result: dict[str, dict[str, list[float]]] = {name: {} for name in study.criteria.objectives}
    for setting, distribution in study.space.searched.items():
        values = sorted({study.space.clipped(trial.point)[setting] for trial in trials})
        values = values if isinstance(distribution, CategoricalDistribution) else [values[0], values[-1]]
        rows = [start, *(study.evaluate(point | {setting: value}) for value in values if value != point[setting])]
        for objective, by_setting in result.items():
            changes = [row[objective] - start[objective] for row in rows]
            by_setting[setting] = [min(changes), max(changes)]
    return result


def by_threshold(study: Study, point: Params) -> list[dict[str, float]]:
    """At quantiles of P(Retrieve) on dev. A trained model is nearly certain, so an even grid would change little."""
    gates = study.objective.decoder.generator.gates([question.text for question in study.objective.questions])
    ratios = [search / max(search + skip, 1e-300) for skip, search, _ in gates]
    levels = [0.0, *np.quantile(ratios, np.linspace(0, 1, GATE_STEPS)[1:-1]).tolist(), 1.0]
    point = point if study.objective.costs else point | {"abstain_below": 0.0}
    return [{"threshold": level, **study.evaluate(point | {"threshold": level})} for level in levels]


def by_w_sup(study: Study, point: Params) -> list[dict[str, Any]]:
    """The metrics at each weight; and against a weight of 0, their differences and how many answers changed."""
    objective, weights = study.objective_at(point), sorted({*W_SUP_STEPS, point["w_sup"]})
    settings = [study.space.weights(point | {"w_sup": weight}) for weight in weights]
    outcomes = list(map(objective.measure, settings))
    answers = [[decoded.answer.answer for decoded in objective.decode(each)] for each in settings]
    return [
        {
            "w_sup": weight,
            **dict(zip(objective.metric_names, means(outcome).tolist(), strict=True)),
            "changed": sum(map(str.__ne__, texts, answers[0])),
            "versus": differences(study, outcome, outcomes[0]),
        }
        for weight, outcome, texts in zip(weights, outcomes, answers, strict=True)
    ]


def differences(study: Study, outcome: np.ndarray, other: np.ndarray) -> dict[str, dict[str, float]]:
    """The paired differences in quality and support, with intervals from resampling documents."""
    names, result = study.objective.metric_names, dict[str, dict[str, float]]()
    draws = resample(study.objective.questions, RESAMPLES, study.settings.seed)
    for name in (name for name in ("quality", "support") if name in names):
        pair = np.stack([outcome[names.index(name)], other[names.index(name)]])
        counts = draws @ ~np.isnan(pair.T)
        resampled = (draws @ np.nan_to_num(pair.T) / np.maximum(counts, 1))[counts.all(1)]
        if len(resampled):
            result[name] = asdict(Interval.around(np.subtract(*means(pair)), np.subtract(*resampled.T)))
    return result
