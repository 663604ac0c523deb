import pytest

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.compare import System, compare, majority
from selfrag.evaluation.intervals import interval, resample
from selfrag.evaluation.scoring import Prediction, choose_threshold
from selfrag.metrics import exact_match, token_f1
from selfrag.records import Question
from selfrag.settings.schema import Settings

F1 = Scorer("f1", token_f1)


def questions(*answers, doc=None):
    return [Question(str(n), "?", (text,) if text else (), doc and doc(n)) for n, text in enumerate(answers)]


def test_intervals_resample_documents_not_questions():
    values = [1.0] * 100 + [0.0] * 100
    alone, grouped = questions(*"x" * 200), questions(*"x" * 200, doc=lambda n: f"d{n // 20}")
    narrow, wide = (interval(values, resample(asked, 4000, 0)) for asked in (alone, grouped))
    assert (narrow.score, narrow.low, narrow.high) == pytest.approx((50, 43, 57), abs=1)
    assert (wide.score, wide.low, wide.high) == pytest.approx((50, 20, 80), abs=1)


def test_the_headline_is_on_answerable_questions_where_abstaining_scores_nothing():
    asked = questions("red fox", "blue", "", "")
    ours = System(
        [Prediction("red fox", 0.9), Prediction("blue", 0.1), Prediction("x", 0.1), Prediction("x", 0.9)], 0.5
    )
    result = compare({"rag": System([Prediction("red", 1)] * 4), "ours": ours}, asked, F1, Settings())
    metrics = result["systems"]["ours"]
    assert (result["n"], result["unanswerable"]) == (2, 2)
    assert [metrics[key] for key in ("score", "coverage", "never_abstaining", "unanswerable_refused")] == [
        50,
        50,
        100,
        50,
    ]
    assert metrics["versus_rag"]["score"] == pytest.approx(50 - 100 / 3)


def test_differences_are_paired():
    said = [Prediction(text, 1) for text in "xyxyxyxy"]
    metrics = compare({"rag": System(said), "same": System(said)}, questions(*"x" * 8), F1, Settings())["systems"][
        "same"
    ]
    assert metrics["high"] - metrics["low"] > 40
    assert metrics["versus_rag"] == {"score": 0, "low": 0, "high": 0}


def test_a_closed_set_reports_macro_f1_beside_the_majority_of_train():
    test = questions("yes", "no", "no", "no")
    systems = {
        "rag": System([Prediction(q.answers[0], 1) for q in test]),
        "majority": majority(questions("yes", "yes", "no"), test),
    }
    closed = Settings(answer={"style": "closed", "choices": ["yes", "no"]})
    metrics = compare(systems, test, Scorer("accuracy", exact_match), closed)["systems"]
    assert (metrics["majority"]["score"], metrics["majority"]["macro_f1"], metrics["rag"]["macro_f1"]) == (25, 20, 100)


def test_a_weak_system_may_not_win_by_never_answering():
    asked = questions(*["", "gold"] * 10)
    wrong = [Prediction("wrong", n / 20) for n in range(20)]
    threshold, total = choose_threshold(wrong, asked, F1, 0.9)
    assert (threshold, total) == (pytest.approx(0.125), 2)
    assert choose_threshold([Prediction("gold", 0.5)] * 2, questions("gold", "gold"), F1, 0.9) == (0, 2)


def test_the_best_gold_answer_counts_after_the_plugins_normalisation():
    scorer = Scorer("f1", token_f1, lambda text: text.replace("colour", "color"))
    assert scorer.score("colour", Question("q", "?", ("shade", "color"))) == 1
