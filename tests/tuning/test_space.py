from dataclasses import replace

import numpy as np
import pytest

from selfrag.errors import SettingsError
from selfrag.settings.schema import DecodingSettings, Settings
from selfrag.tuning.alternatives import Alternatives
from selfrag.tuning.conditions import inactive
from selfrag.tuning.costs import Costs
from selfrag.tuning.space import Space, key_of

OTHER_WEIGHTS = {"w_rel": 0, "w_sup": 3, "w_use": 3, "w_rank": 6, "w_align": 3, "w_evidence": 12}
OTHER_VALUES = OTHER_WEIGHTS | {"selector": "pareto", "beam": 1}
NO_QUOTES = {"w_evidence": "no answer is a quote"}


def all_right(answers, _):
    return ["right"] * len(answers)


@pytest.mark.parametrize("change", [{"k": 1}, {"selector": "pareto"}, {"selector": "geometric"}, {"depth": 1}])
def test_what_counts_as_inactive_changes_no_outcome(change, open_study):
    study = open_study()

    def outcome(point):
        return study.objective.measure(study.space.weights(point))

    start, names = study.anchors["configured"], inactive(study.anchors["configured"] | change) - {"delta"}
    others = {name: OTHER_VALUES[name] for name in names}
    assert np.array_equal(outcome(start | change | others), outcome(start | change), equal_nan=True)
    assert not np.array_equal(outcome(start | others), outcome(start), equal_nan=True)


def test_no_trial_varies_a_parameter_that_its_others_make_inactive(open_study):
    study = open_study()
    study.add(45)
    configured, points = study.anchors["configured"], [trial.point for trial in study.storage.trials()[7:]]
    varied = [{name for name in point if point[name] != configured[name]} for point in points]
    assert not any(names & inactive(point) for names, point in zip(varied, points, strict=True))
    assert set().union(*varied) == set(configured) - {"w_evidence"} and study.space.no_effect == NO_QUOTES


def test_with_one_segment_neither_beam_nor_depth_nor_an_idle_threshold_is_tried(open_study, one_segment):
    study = open_study()
    study.add(30)
    assert study.space.no_effect == dict.fromkeys(["beam", "depth"], "every answer is one segment") | NO_QUOTES
    assert {(t.point["beam"], t.point["depth"], t.point["threshold"]) for t in study.storage.trials()} == {(2, 2, 0.2)}
    assert study.space.completed({"threshold": 0.9995})["threshold"] == 0.9995


@pytest.mark.parametrize(
    ("decoding", "options", "left_out"),
    [
        ({"grounded": False}, {}, {"w_align"}),
        ({}, {"closed": True}, {"w_align"}),
        ({}, {"quotes": False}, {"w_evidence"}),
        ({"depth": 1}, {}, {"beam", "depth"}),
        ({"k": 1}, {"facts": True}, {*OTHER_VALUES, "k", "delta"}),
        ({"k": 1}, {"alternatives": Alternatives(max_k=4)}, set()),
    ],
)
def test_the_settings_decide_what_is_searched(decoding, options, left_out):
    space = Space(DecodingSettings(**decoding), True, **{"quotes": True} | options)
    assert set(space.distributions) - set(space.searched) == left_out


def test_a_study_stops_when_no_other_point_has_an_effect(open_study, dev, one_segment, capsys):
    synthetic = [replace(question, synthetic=True) for question in dev]
    study = open_study(dev=synthetic, costs=Costs(2, all_right), decoding={"k": 1})
    assert list(study.space.searched) == ["forbid"]
    assert study.add(200) == 4 and "finds no other settings" in capsys.readouterr().err
    assert len({key_of(study.space.completed(trial.point)) for trial in study.storage.trials()}) == 5


def test_rerankers_get_distinct_labels_with_no_path_and_dense_search_needs_vectors(tmp_path):
    folders = [tmp_path / name for name in ("a/model", "b/model", "=1|$x")]
    for folder in folders:
        folder.mkdir(parents=True)
    names = list(map(str, folders))
    settings = Settings(search={"reranker": "team/own@abc"}, tune={"rerankers": ["team/own", "", *names, names[0]]})
    assert list(Alternatives.of(settings).rerankers) == ["team/own", "none", "model", "model-2", "_1__x"]
    assert not Alternatives.of(Settings(tune={"search_modes": ["bm25"], "max_k": 2}))
    with pytest.raises(SettingsError, match=r"holds no vectors. Give --set index.mode=hybrid"):
        Alternatives.of(Settings(tune={"search_modes": ["dense"]}))
