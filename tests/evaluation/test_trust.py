import numpy as np
import pytest

from selfrag import tokens
from selfrag.evaluation.citations import citation_metrics
from selfrag.evaluation.reflection import reflection_metrics
from selfrag.evaluation.risk_coverage import calibration_error, confident_half, error_by_chance, risk_coverage
from selfrag.evaluation.scoring import Prediction
from selfrag.labeling.examples import AnswerExample, AnswerSegment
from selfrag.records import Hit, Passage, Question
from selfrag.tuning.calibration import POSITIVE, calibrate

OWLS = Passage("owls", "a", "", "Owls hunt 3 mice each night.")
BATS = Passage("bats", "b", "", "Bats sleep under bridges.")
EELS = Passage("eels", "c", "", "Eels swim far.")


def cited(*claims):
    def judge(pairs):
        return [float(all(word in premise for word in claim.strip(".").split())) for premise, claim in pairs]

    prediction = Prediction(" ".join(text for text, _ in claims), 1.0, claims)
    found = citation_metrics([prediction], [Question("q", "What?", ("x",))], judge, 10, 0)
    return round(found["citation_precision"]["score"]), round(found["citation_recall"]["score"])


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ([(OWLS.text, (OWLS,))], (100, 100)),
        ([(OWLS.text, (BATS,))], (0, 0)),
        ([(OWLS.text, ())], (0, 0)),
        ([(OWLS.text, (OWLS,)), (BATS.text, ())], (100, 50)),
        ([(f"{OWLS.text} {BATS.text}", (OWLS,))], (50, 50)),
        ([(OWLS.text, (OWLS, BATS))], (50, 100)),
        ([("Owls hunt under bridges.", (OWLS, BATS, EELS))], (67, 100)),
    ],
)
def test_citation_precision_and_recall_follow_alce(claims, expected):
    assert cited(*claims) == expected


def test_the_confident_half_and_the_curve_rank_by_confidence():
    confidences, scores = np.array([0.1, 0.9, 0.2, 0.8]), np.array([0.0, 1.0, 0.0, 0.6])
    assert confident_half(confidences, scores, np.ones((3, 4))).score == pytest.approx(40)
    curve = dict(risk_coverage(confidences, scores))
    assert [curve[25], curve[50], curve[100]] == pytest.approx([0, 20, 60])


def test_equal_confidences_gain_nothing_from_their_order():
    scores = np.array([1.0, 1.0, 0.0, 0.0])
    assert confident_half(np.ones(4), scores, np.ones((3, 4))).score == pytest.approx(0)


def test_calibration_error_uses_ten_bins_of_equal_size():
    confidences = np.repeat([0.25, 0.75], 20)
    assert calibration_error(confidences, [1, 0, 0, 0] * 5 + [1, 1, 1, 0] * 5) == 0
    assert calibration_error(confidences, [1, 1, 1, 0] * 5 + [1, 0, 0, 0] * 5) == 0.5
    assert error_by_chance(np.full(4000, 0.5), 0) < 0.03 < 0.1 < error_by_chance(np.full(100, 0.5), 0)


def test_a_fitted_confidence_is_calibrated_on_new_answers_and_low_outside_the_domain():
    rng = np.random.default_rng(0)

    def draw(count, search):
        rows = [
            {"search": search + rng.normal(), "overlap": 0.5, "relevance": 0.0, "support": rng.normal()}
            for _ in range(count)
        ]
        return rows, [rng.random() < 1 / (1 + np.exp(-2 * row["support"])) for row in rows]

    dev = [(row, True, right) for row, right in zip(*draw(400, 5), strict=True)]
    calibration = calibrate(dev, draw(40, -5)[0])
    rows, correct = draw(2000, 5)
    assert calibration_error(np.array([calibration(row) for row in rows]), correct) < 0.06
    assert max(calibration(row) for row in draw(50, -5)[0]) < 0.25


def test_reflection_is_scored_against_retrieved_passages_and_altered_answers():
    class Search:
        def retrieve(self, queries, k):
            return [[Hit(passage, 1.0) for passage in (BATS, OWLS, EELS)] for _ in queries]

    def knows_passages_but_not_numbers(requests, texts):
        rights = [float(request.passage is OWLS) for request in requests]
        assert {request.mode for request in requests} == {tokens.RETRIEVAL}
        return [((1 - right, right), (right, 0.0, 1 - right)) for right in rights]

    questions = [Question(f"q{n}", "What do owls do?", (OWLS.text,), gold=("owls",)) for n in range(6)]
    drafts = [AnswerExample(question, (AnswerSegment(OWLS.text, (OWLS,)),)) for question in questions]
    found = reflection_metrics(drafts, Search(), knows_passages_but_not_numbers, False, 0)
    assert {name: (round(row["score"]), row["n"]) for name, row in found.items()} == {
        "relevance": (100, 18),
        "support": (83, 24),
        "support_of_another_passage": (100, 18),
        "support_of_an_altered_answer": (50, 12),
    }


def test_with_a_positive_prior_a_feature_counts_although_a_small_dev_set_shows_nothing():
    rows = [
        {"search": 5.0, "relevance": 0.0, "support": support, "fluency": 0.9} for support in (-1.0, -1.0, 1.0, 1.0) * 3
    ]
    dev = [(row, True, bool(index % 2)) for index, row in enumerate(rows)]
    flat, positive = calibrate(dev, []), calibrate(dev, [], POSITIVE)
    assert flat(rows[2]) == pytest.approx(flat(rows[0]), abs=1e-3)
    assert positive(rows[2]) > positive(rows[0]) + 0.05
