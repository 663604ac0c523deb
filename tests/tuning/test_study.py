from dataclasses import replace

import numpy as np
import optuna
import pytest

from selfrag.errors import SettingsError
from selfrag.tuning.sampling import propose
from selfrag.tuning.space import DEFAULTS, key_of
from selfrag.tuning.storage import Trial
from selfrag.tuning.summary import summarise


def contents(study):
    return [(trial.number, trial.point, trial.metrics) for trial in study.storage.trials()]


@pytest.mark.parametrize("sampler", ["nsga2", "tpe"])
def test_a_killed_and_continued_study_equals_an_unbroken_one(sampler, open_study, tmp_path):
    options = {"file": "a b?%.db", "sampler": sampler}
    dying, calls = open_study("broken", **options), iter(range(48))
    measure = dying.objective.measure
    dying.objective.measure = lambda weights: (next(calls), measure(weights))[1]
    before = len(contents(dying))
    with pytest.raises(StopIteration):
        dying.add(100)
    assert len(contents(dying)) == before + 48
    resumed, whole = open_study("broken", **options), open_study("whole", **options)
    resumed.add(60 - before - 48)
    whole.add(60 - before)
    assert contents(resumed) == contents(whole)
    assert len({key_of(point) for _, point, _ in contents(whole)}) == 60
    copy = (tmp_path / "a b?%.db").rename(tmp_path / "plain.db")
    stored = optuna.load_study(study_name="broken", storage=f"sqlite:///{copy}")
    assert [trial.state for trial in stored.trials] == [optuna.trial.TrialState.COMPLETE] * 60
    assert stored.metric_names == ["quality", "support", "cost"]


def test_the_front_is_optunas_and_every_preset_is_a_feasible_trial(open_study, tmp_path):
    study = open_study(constraints=["support>=50"])
    study.add(80)
    summary, details = summarise(study)
    trials = {trial["number"]: trial for trial in details["trials"]}
    best = optuna.load_study(study_name="s", storage=f"sqlite:///{tmp_path / 'studies.db'}").best_trials
    ours = {tuple(round(trials[n]["figures"][name], 3) for name in summary["objectives"]) for n in details["front"]}
    theirs = {tuple(round(value, 3) for value in trial.values) for trial in best}
    # Optuna also keeps a trial whose only lead is a rounding error.
    assert ours <= theirs and all(any(q >= t[0] and s >= t[1] and c <= t[2] for q, s, c in ours) for t in theirs)
    assert not all(trial["feasible"] for trial in trials.values())
    for name in ("accurate", "faithful", "fast", "balanced"):
        metrics = summary["dev"][name]["figures"]
        assert metrics["support"] >= 50 and metrics["coverage"] >= 90
        weights = study.settings.decoding.model_copy(update=summary["presets"][name])
        assert np.nanmean(study.objective.measure(weights)[0]) == pytest.approx(metrics["quality"], abs=1e-3)
    paper = {"w_rel": 1, "w_sup": 1, "w_use": 0.5, "w_rank": 0, "threshold": 0.2, "beam": 2, "abstain_below": 0}
    assert paper.items() <= summary["presets"]["paper"].items()
    assert summary["presets"]["first-passage"]["k"] == 1
    rates = [row["retrieval_rate"] for row in details["by_threshold"]]
    assert rates == sorted(rates, reverse=True) and (rates[0], rates[-1]) == (100, 0) and len(set(rates)) > 3
    assert details["importances"]["cost"]["k"] > details["importances"]["cost"]["w_use"]


def test_no_preset_gains_by_answering_more_unanswerable_questions_than_the_best_default(open_study, dev):
    dev += [replace(each, id=f"absent-{each.id}", text=f"Who is {each.id}?", answers=()) for each in dev]
    options = {"dev": dev, "min_coverage": 0, "decoding": {"abstain_below": 0.3}}
    study = open_study(**options)
    best = max((study.evaluate(study.anchors[name]) for name in DEFAULTS), key=lambda each: each["quality"])
    table = {name: np.array([value, value]) for name, value in best.items()}
    table["refusals"] = table["refusals"] - [0, 5]
    assert best["refusals"] > 5 and study.criteria.feasible(table).tolist() == [True, False]
    chosen = open_study(name="own", constraints=["cost < 900"], **options)
    assert chosen.criteria.feasible(table).all()


def test_support_is_the_judges_and_an_uncited_answer_has_none(open_study):
    study = open_study()
    point = study.anchors["paper"]
    assert 0 < study.evaluate(point)["support"] < 100
    assert study.evaluate(point | {"threshold": 1.0})["support"] == 0
    strict = replace(study.objective, judge=lambda pairs: [0.0] * len(pairs))
    support = strict.measure(study.space.weights(point))[strict.metric_names.index("support")]
    assert list(support[:8]) == [0] * 8 and np.isnan(support[8:]).all()


def test_constraints_that_no_trial_meets_say_how_near_the_best_came(open_study):
    study = open_study(constraints=["cost < 5"])
    with pytest.raises(SettingsError, match=r"None of the \d+ trials meets cost < 5 \(the best has \d+\.\d\) and cov"):
        summarise(study)


@pytest.mark.parametrize(("sampler", "rounds"), [("nsga2", 8), ("tpe", 5)])
def test_a_sampler_learns_from_the_trials(sampler, rounds, open_study):
    study, trials = open_study(objectives=["quality", "cost"], min_coverage=0), []
    for seed in range(rounds):
        points = propose(trials, study.space, study.criteria, sampler, seed)
        trials += [Trial(0, p, None, {"quality": p["w_rank"] - p["w_use"], "cost": p["k"]}) for p in points]
    weighted = [t.metrics["quality"] for t in trials[-25:] if t.point["k"] > 1 and t.point["selector"] == "weights"]
    assert len(weighted) > 8 and np.mean(weighted) > 1.5 + 1  # chance gives 6 such points, and 1.5
