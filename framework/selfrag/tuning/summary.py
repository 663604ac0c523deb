"""A study's results, as plain values for the run, the report and the card."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import optuna
from optuna.importance import PedAnovaImportanceEvaluator

from selfrag.tuning.criteria import Criteria
from selfrag.tuning.preset_selection import choose_presets
from selfrag.tuning.space import BASELINES, DEFAULTS, Params, Space
from selfrag.tuning.storage import Trial, frozen, key_of, table_of
from selfrag.tuning.study import Study

W_SUP_STEPS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
GATE_STEPS = 6
CHANGES_SHOWN = 30


def summarise(study: Study) -> tuple[dict[str, Any], dict[str, Any]]:
    """A summary with the presets, and the details behind it."""
    trials, criteria, space, objective = study.storage.trials(), study.criteria, study.space, study.objective
    table = table_of(trials)
    criteria.require_feasible(table)
    by_point = {key_of(trial.point): index for index, trial in enumerate(trials)}
    anchors = {name: by_point[key_of(point)] for name, point in study.anchors.items()}
    outcomes, defaults = np.stack([trial.outcome for trial in trials]), [anchors[name] for name in DEFAULTS]
    costs = objective.costs
    refusal = costs.quality("refused") if costs else None
    choice = choose_presets(
        outcomes, objective.metric_names, defaults, criteria, objective.questions, study.settings.seed, refusal
    )
    chosen = {name: trials[index] for name, index in (choice.indices | {n: anchors[n] for n in BASELINES}).items()}
    points = {name: _with_configured_threshold(trial, study) for name, trial in chosen.items()}
    front, feasible = criteria.front(table), criteria.feasible(table)
    calibration = objective.calibration
    summary = {
        "trials": len(trials),
        "questions": len(objective.questions),
        "judged": len(objective.judged) if objective.judge else 0,
        "synthetic": objective.questions[0].synthetic,
        "metric": objective.scorer.name,
        **({"wrong_cost": costs.wrong} if costs else {}),
        "objectives": list(criteria.objectives),
        "constraints": list(map(str, criteria.constraints)),
        "front": len(front),
        "presets": {name: space.params(point) for name, point in points.items()},
        "dev": {
            name: {"trial": trial.number, "figures": trial.metrics, "held_out": choice.held_out.get(name)}
            for name, trial in chosen.items()
        },
        "gain": choice.gain and asdict(choice.gain),
        "kept_default": choice.kept_default,
        "calibration": calibration and {name: part for name, part in asdict(calibration).items() if name != "ignored"},
    }
    reference = study.anchors["with-retriever"] | ({} if costs else {"abstain_below": 0.0})
    details = {
        "trials": [
            {"number": t.number, "params": space.params(t.point), "figures": t.metrics, "feasible": bool(met)}
            for t, met in zip(trials, feasible, strict=True)
        ],
        "front": [trials[index].number for index in front],
        "importances": {name: _importances(trials, space, name) for name in criteria.objectives},
        "by_threshold": [] if space.narrow else _sweep(study, reference, "threshold", _threshold_levels(study)),
        "by_w_sup": _sweep(study, reference, "w_sup", W_SUP_STEPS),
        "changes": _changed_answers(study, {name: points[name] for name in (*choice.indices, "paper")}),
    }
    return summary, details


def _with_configured_threshold(trial: Trial, study: Study) -> Params:
    """Use the configured retrieval threshold where that changes no dev metric: the trial's is then arbitrary."""
    point = {**trial.point, "threshold": study.space.base.threshold}
    is_anchor = trial.point in study.anchors.values()
    return point if not is_anchor and study.evaluate(point) == trial.metrics else trial.point


def _importances(trials: Sequence[Trial], space: Space, objective: str) -> dict[str, float]:
    """PED-ANOVA (Watanabe et al. 2023): how much the best tenth of the trials differ from all, in each setting."""
    criteria = Criteria((objective,))
    study = optuna.create_study(directions=criteria.directions)
    for trial in trials:
        point = {name: value for name, value in space.clipped(trial.point).items() if name not in space.fixed}
        study.add_trial(frozen(point, trial.metrics, space.searched, criteria))
    if len({trial.metrics[objective] for trial in trials}) == 1:
        return dict.fromkeys(space.searched, 0.0)
    with warnings.catch_warnings(action="ignore"):
        importances = optuna.importance.get_param_importances(study, evaluator=PedAnovaImportanceEvaluator())
    return {name: float(importances.get(name, 0.0)) for name in space.searched}


def _threshold_levels(study: Study) -> list[float]:
    """Quantiles of P(Retrieve) on dev. A trained model is nearly certain, so an even grid would change little."""
    gates = study.objective.decoder.generator.gates([question.text for question in study.objective.questions])
    ratios = [search / max(search + skip, 1e-300) for skip, search, _ in gates]
    return [0.0, *np.quantile(ratios, np.linspace(0, 1, GATE_STEPS)[1:-1]).tolist(), 1.0]


def _sweep(study: Study, point: Params, name: str, values: Sequence[float]) -> list[dict[str, float]]:
    return [{name: value, **study.evaluate(point | {name: value})} for value in values]


def _changed_answers(study: Study, points: Mapping[str, Params]) -> dict[str, Any]:
    """The dev questions that the presets answer differently, those whose scores differ most first."""
    objective = study.objective
    by_preset = {name: objective.decode(study.space.weights(point)) for name, point in points.items()}
    rows = []
    for index, question in enumerate(objective.questions):
        groups: dict[str, list[str]] = {}
        for name, decoded in by_preset.items():
            groups.setdefault(decoded[index].answer.answer, []).append(name)
        if len(groups) > 1:
            scores = objective.scores(list(groups), question)
            answers = [{"text": t, "presets": groups[t], "score": s} for t, s in zip(groups, scores, strict=True)]
            row = {"question": question.text, "gold": list(question.answers[:1]), "answers": answers}
            rows.append((max(scores) - min(scores), row))
    return {"count": len(rows), "shown": [row for _, row in sorted(rows, key=lambda r: -r[0])[:CHANGES_SHOWN]]}
