from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.errors import SettingsError
from selfrag.records import Question
from selfrag.tuning.criteria import Constraint, Criteria
from selfrag.tuning.preset_selection import choose_presets

FIGURES = ("quality", "support", "coverage", "cost")
GOAL = Criteria.of((), (), FIGURES).with_floor(90)
DEV = [Question(str(n), "?", ("a",), doc=str(n // 5)) for n in range(100)]


def outcomes(quality, support=100, coverage=100, cost=300):
    quality = np.asarray(quality, dtype=float)
    rest = (np.broadcast_to(np.reshape(value, (-1, 1)), quality.shape) for value in (support, coverage, cost))
    return np.stack([quality, *rest], 1)


def choose(found, dev=DEV):
    return choose_presets(found, FIGURES, [0], GOAL, dev, 0)


def test_a_gain_that_is_only_noise_is_not_taken_but_a_real_one_is():
    noise = [100 * (np.random.default_rng(seed).random((300, 100)) < 0.5) for seed in range(20)]
    choices = [choose(outcomes(quality)) for quality in noise]
    assert sum(choice.indices["accurate"] == 0 for choice in choices) >= 17
    on_dev = [quality[c.indices["balanced"]].mean() for quality, c in zip(noise, choices, strict=True)]
    assert np.mean(on_dev) > 60
    assert np.mean([choice.held_out["balanced"]["quality"] for choice in choices]) == pytest.approx(50, abs=3)
    quality = noise[0]
    quality[7] = 100 * (np.arange(100) % 10 > 0)
    choice = choose(outcomes(quality))
    assert (choice.indices["accurate"], choice.kept_default, choice.gain.low > 0) == (7, False, True)
    written = [Question(q.id, "?", ("a",), doc=q.doc, synthetic=True) for q in DEV]
    assert choose(outcomes(quality), written).indices["accurate"] == 0


def test_a_gain_on_one_document_does_not_hold_out():
    quality = np.full((2, 100), 50.0)
    quality[1] = [100] * 5 + [49] * 95
    choice = choose(outcomes(quality))
    assert quality[1].mean() > quality[0].mean()
    assert choice.indices["accurate"] == 0 and choice.gain.high < 0


def test_each_preset_takes_its_end_of_the_front_and_none_wins_by_abstaining():
    rows = [(60, 80, 100, 300), (55, 99, 100, 320), (47, 80, 100, 100), (58, 93, 100, 200), (20, 100, 100, 9)]
    quality, *rest = np.array([*rows, (59, 100, 60, 100)]).T
    choice = choose(outcomes(quality[:, None].repeat(100, 1), *rest))
    assert choice.indices == {"accurate": 0, "faithful": 1, "fast": 2, "balanced": 3}


@pytest.mark.parametrize(
    ("rows", "fast"),
    [
        ([(41, 80, 392.3), (37, 90, 391.9), (35, 80, 198), (34, 90, 197.8)], 2),  # a little over half
        ([(41, 80, 392.3), (37, 90, 391.9), (20, 80, 198)], 0),  # no points are given up for half a token
        ([(41, 80, 600), (39, 80, 320), (35, 80, 200)], 2),
        ([(41, 80, 600), (38, 80, 400), (35, 80, 380)], 1),
    ],
)
def test_fast_loses_quality_only_for_a_real_saving(rows, fast):
    quality, support, cost = np.array(rows).T
    assert choose(outcomes(quality[:, None].repeat(100, 1), support, 100, cost)).indices["fast"] == fast


def test_accurate_is_never_below_a_cheaper_preset_on_real_questions():
    choices = []
    for seed in range(10):
        quality = 100 * (np.random.default_rng(seed).random((6, 100)) < 0.5)
        found = outcomes(quality, cost=[600, 600, 600, 600, 200, 200])
        choices.append(choice := choose(found))
        assert quality[choice.indices["accurate"]].mean() >= quality[choice.indices["fast"]].mean()
        assert choose(found, [replace(question, synthetic=True) for question in DEV]).indices["accurate"] == 0
    assert {(choice.kept_default, choice.undercut) for choice in choices} >= {(True, False), (False, True)}


def test_one_dev_question_keeps_the_default():
    choice = choose(outcomes([[0], [100]]), DEV[:1])
    assert (choice.indices["accurate"], choice.gain, choice.held_out) == (0, None, {})


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=25))
def test_the_front_is_what_comparing_every_pair_finds(rows):
    table = dict(zip(("quality", "support", "cost"), np.array(rows, dtype=float).T * [[1], [1], [-1]], strict=True))
    best = {row for row in rows if not any(other != row and min(np.subtract(other, row)) >= 0 for other in rows)}
    assert sorted(Criteria(("quality", "support", "cost")).front(table)) == sorted(map(rows.index, best))


@pytest.mark.parametrize("text", ["support>=90", " Support  ≥ 90% ", "support at least 90", "support >= 90.0"])
def test_a_constraint_may_be_written_in_several_ways(text):
    assert Constraint.parse(text) == Constraint("support", ">=", 90)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from(["cost", "x_1", "<", ">", "=", " ", "at most", "9", ".", "e9", "nan", "٣"]), max_size=5)
)
def test_a_constraint_is_refused_or_survives_being_shown(parts):
    try:
        bound = Constraint.parse("".join(parts))
    except SettingsError as error:
        assert "support>=90" in str(error)
    else:
        assert Constraint.parse(str(bound)) == bound


def test_bounds_are_strict_or_not_as_written_and_a_users_floor_replaces_the_default():
    values = np.array([89.9, 90, 90.1])
    met = {sign: list(Constraint("x", sign, 90).excess(values) <= 0) for sign in (">=", ">", "<=", "<")}
    assert met == {">=": [0, 1, 1], ">": [0, 0, 1], "<=": [1, 1, 0], "<": [1, 0, 0]}
    assert list(map(str, Criteria.of((), ["coverage>=50"], FIGURES).with_floor(90).constraints)) == ["coverage >= 50"]
    assert Criteria.of(["cost", "Quality", "cost"], (), FIGURES).objectives == ("quality", "cost")
