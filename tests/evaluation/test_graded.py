import pytest

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.compare import System
from selfrag.evaluation.graded import GradedAnswers
from selfrag.evaluation.grader import GRADES, Grader
from selfrag.evaluation.scoring import Prediction
from selfrag.metrics import token_f1
from selfrag.records import Question
from selfrag.reporting.tables import loss_warning

QUESTIONS = [Question(str(n), "Which colour?", gold) for n, gold in enumerate([("red",), ("blue",), (), ()])]


@pytest.fixture
def graded():
    ours = [Prediction("It is red.", 0.9), Prediction("blue", 0.2), Prediction("pink", 0.1), Prediction("tan", 0.8)]
    rag = [Prediction("red", 0.9), Prediction("red", 0.5), Prediction("red", 0.4), Prediction("", 0.3)]
    systems = {"rag": System(rag, refuses=True), "self-rag-tuned": System(ours, 0.5)}
    return GradedAnswers(systems, QUESTIONS, Grader(Scorer("f1", token_f1)))


def test_shares_are_of_all_questions_and_of_each_kind_apart(graded):
    row = graded.metrics("self-rag-tuned", 200, 0)
    shares = [[part[grade] for grade in GRADES] for part in (row, row["answerable"], row["unanswerable"])]
    assert shares == [[25, 25, 50], [50, 0, 50], [0, 50, 50]]
    assert row["right_versus_rag"] == {"score": 0, "low": 0, "high": 0}
    assert (row["wrong_versus_rag"]["score"], row["median_words"]) == (-25, 2)
    assert graded.metrics("rag", 200, 0)["wrong_versus_tuned"]["score"] == 25


def test_the_auc_is_of_a_system_made_to_answer_every_question(graded):
    auc = graded.metrics("self-rag-tuned", 200, 0)["confidence_auc"]
    assert (auc["score"], auc["n"]) == (75, 4)
    assert "confidence_auc" not in graded.metrics("rag", 200, 0)


def test_an_answer_below_the_threshold_is_listed_as_refused(graded):
    assert graded.rows()[1]["systems"]["self-rag-tuned"] == {"answer": "", "grade": "refused", "confidence": 0.2}


def test_a_loss_is_one_in_the_cost_of_errors_on_real_questions():
    systems = {
        "self-rag-tuned": {"right": 60, "wrong": 35, "refused": 5, "score": 50},
        "rag": {"right": 50, "wrong": 10, "refused": 40, "score": 40},
    }
    results = {"systems": systems, "synthetic": False, "n": 15, "unanswerable": 5, "metric": "f1"}
    warning = loss_warning(results | {"wrong_cost": 2})
    assert all(words in warning for words in ("20 real questions", "35.0% wrong", "10.0% wrong", "selfrag tune"))
    for change in ({"wrong_cost": 1}, {"wrong_cost": 2, "synthetic": True}, {}):
        assert loss_warning(results | change) == ""
    systems["rag"]["score"] = 55
    assert "token F1 50.0 against 55.0" in loss_warning(results)
