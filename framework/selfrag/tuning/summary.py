"""A study's results, as plain values for the run, the report and the card."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from selfrag.decoding.confidence import Calibration
from selfrag.tuning import sensitivity
from selfrag.tuning.alternatives import RERANKER
from selfrag.tuning.preset_selection import choose_presets
from selfrag.tuning.space import BASELINES, DEFAULTS, Params, key_of
from selfrag.tuning.storage import Trial, table_of
from selfrag.tuning.study import Study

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
    summary: dict[str, Any] = {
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
            name: {
                "trial": trial.number,
                "figures": trial.metrics,
                "held_out": choice.held_out.get(name),
                "versus": sensitivity.differences(study, trial.outcome, chosen["accurate"].outcome),
            }
            for name, trial in chosen.items()
        },
        "gain": choice.gain and asdict(choice.gain),
        "kept_default": choice.kept_default,
        "undercut": choice.undercut,
        "no_effect": space.no_effect,
        "calibration": _row(objective.calibration),
    }
    if rerankers := space.alternatives.rerankers:
        summary["search_methods"] = [
            {**each, "model": rerankers[each[RERANKER]], "calibration": _row(study.objective_at(each).calibration)}
            for each in space.alternatives.searches
        ]
    centre = sensitivity.with_a_choice(study, points["accurate"])
    effects = sensitivity.effects(study, trials, centre)
    details = {
        "trials": [
            {"number": t.number, "params": space.params(t.point), "figures": t.metrics, "feasible": bool(met)}
            for t, met in zip(trials, feasible, strict=True)
        ],
        "front": [trials[index].number for index in front],
        "varied_from": space.params(centre),
        "effects": effects,
        "importances": {name: _shares(by_setting) for name, by_setting in effects.items()},
        "by_threshold": [] if space.narrow else sensitivity.by_threshold(study, centre),
        "by_w_sup": sensitivity.by_w_sup(study, centre),
        "changes": _changed_answers(study, points),
    }
    return summary, details


def _with_configured_threshold(trial: Trial, study: Study) -> Params:
    """Use the configured retrieval threshold where that changes no dev metric: the trial's is then arbitrary."""
    point = {**trial.point, "threshold": study.space.base.threshold}
    is_anchor = trial.point in study.anchors.values()
    return point if not is_anchor and study.evaluate(point) == trial.metrics else trial.point


def _row(calibration: Calibration | None) -> dict[str, Any] | None:
    return {name: part for name, part in asdict(calibration).items() if name != "ignored"} if calibration else None


def _shares(effects: Mapping[str, list[float]]) -> dict[str, float]:
    total = sum(high - low for low, high in effects.values())
    return {name: (high - low) / (total or 1.0) for name, (low, high) in effects.items()}


def _changed_answers(study: Study, points: Mapping[str, Params]) -> dict[str, Any]:
    """The dev questions that the presets answer differently, those whose scores differ most first."""
    objective = study.objective
    by_preset = {name: study.objective_at(point).decode(study.space.weights(point)) for name, point in points.items()}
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
