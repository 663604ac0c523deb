from dataclasses import replace

import pytest

from selfrag.records import HIDDEN
from selfrag.tuning.costs import Costs
from selfrag.tuning.summary import summarise


def grade(answers, questions):
    pairs = zip(answers, questions, strict=True)
    return ["refused" if not a else "right" if q.answers and "here" in a.split() else "wrong" for a, q in pairs]


def with_twins(dev, **changes):
    twins = [replace(q, id=f"{q.id}-twin", answers=(), filter={HIDDEN: "p"}) for q in dev]
    return [replace(question, **changes) for question in dev + twins]


@pytest.mark.parametrize(("cost", "threshold"), [(1, 0), (2, 0.5), (4, 0.75)])
def test_anchors_abstain_by_the_bayes_rule_and_quality_covers_all_questions(cost, threshold, open_study, dev):
    study = open_study(dev=with_twins(dev), costs=Costs(cost, grade), objectives=["right", "wrong"])
    study.add(10)
    assert {point["abstain_below"] for point in study.anchors.values()} == {threshold}
    assert len({trial.point["abstain_below"] for trial in study.storage.trials()}) == 11
    assert (study.criteria.constraints, study.criteria.directions) == ((), ["maximize", "minimize"])
    for trial in study.storage.trials():
        right, wrong = trial.metrics["right"], trial.metrics["wrong"]
        assert trial.metrics["quality"] == pytest.approx(right + (100 - right - wrong) * threshold)
    eager = study.evaluate(study.anchors["paper"] | {"abstain_below": 0.0})
    assert eager["wrong"] >= 50 and eager["right"] > 0 and eager["right"] + eager["wrong"] == pytest.approx(100)


def test_on_synthetic_questions_only_the_top_passages_are_read(open_study, dev, make_world, monkeypatch):
    requests, segments = [], make_world.segments
    monkeypatch.setattr(make_world, "segments", lambda self, new: (requests.extend(new), segments(self, new))[1])
    monkeypatch.setattr(make_world, "gates", lambda _, texts: [(0.05, 0.9, 0.05)] * len(texts))
    study = open_study(dev=with_twins(dev, synthetic=True), costs=Costs(2, grade))
    study.add(50)
    summary, details = summarise(study)
    first = [request for request in requests if not request.prefix]
    assert {request.instruction for request in first} == {question.text for question in dev}
    assert all(request.passage for request in first) and len(first) <= 24 * study.settings.decoding.k
    assert {(t["params"]["threshold"], t["params"]["abstain_below"]) for t in details["trials"]} == {(0.2, 0.5)}
    assert (summary["presets"]["pareto"]["selector"], summary["presets"]["pareto"]["diversity"]) == ("pareto", 0)
    assert summary["objectives"] == ["quality", "wrong", "support", "cost"]
    assert summary["dev"]["accurate"]["trial"] == 0 and summary["presets"]["accurate"]["w_rank"] == 3
    assert summary["calibration"]["unfiltered"] is None and details["by_threshold"] == []


def test_a_users_filter_still_has_a_calibration_for_questions_without_it(open_study, dev):
    questions = [replace(question, filter=question.filter | {"doc": "d"}) for question in with_twins(dev)]
    assert open_study(dev=questions, costs=Costs(2, grade)).objective.calibration.unfiltered
