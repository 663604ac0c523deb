from collections import Counter

import numpy as np

from selfrag.feedback import question_log
from selfrag.feedback.entries import Feedback
from selfrag.feedback.gaps import by_topic, find_gaps
from selfrag.feedback.question_log import QuestionLog
from selfrag.feedback.questions import UNKNOWN, as_questions, unlike
from selfrag.records import Question


def gold(*feedback):
    return [question.answers for question in as_questions([Feedback("Q?", *each) for each in feedback])]


def test_each_kind_of_feedback_gives_its_gold_answer():
    assert gold(("A", True)) == [("A",)] and gold(("A", False, "B")) == [("B",)]
    assert gold(("", True)) == gold(("A", False, "I don't know.")) == [()]
    assert gold(("A", False)) == [UNKNOWN] and gold(("", False)) == []


def test_a_thumb_down_undoes_only_the_answer_that_it_is_about():
    assert gold(("A", False, "B"), ("A", False)) == gold(("A", False), ("A", False, "B")) == [("B",)]
    assert gold(("A", True), ("A", False)) == [UNKNOWN]


def test_a_question_keeps_its_split_as_feedback_grows_and_when_it_is_reworded():
    feedback = [Feedback(f"What does part {n} cost?", "A", True) for n in range(500)]
    splits = [question.split for question in as_questions(feedback)]
    assert [question.split for question in as_questions(feedback[:50])] == splits[:50]
    reworded = [Feedback(f"cost of part {n}", "A", True) for n in range(50)]
    assert [question.split for question in as_questions(reworded)] == splits[:50]
    assert {split: round(count / 100) for split, count in Counter(splits).items()} == {"train": 2, "dev": 2, "test": 1}


def test_only_a_near_repeat_under_the_same_filter_is_alike():
    texts = "When does unused annual leave finally expire?", "When does sick pay end?"
    asked = [*(Question("", text) for text in texts), Question("", texts[0], filter={"doc": "uk.md"})]
    assert unlike(asked, [Question("", "when does unused annual leave expire")]) == asked[1:]


def test_gaps_are_what_is_still_refused_or_rated_down_grouped_by_topic(tmp_path, monkeypatch):
    monkeypatch.setattr(question_log, "KEPT", 6)
    log = QuestionLog(tmp_path)
    refused = ["Too old?", "Mended?", "Is parking free?", "is parking free", "Where is the parking?"]
    log.add([*((text, "refused") for text in refused), ("Mended?", "answered"), ("Fine?", "answered")])
    rated = [Feedback("Is lunch paid?", "No.", False), Feedback("Spam?", "", False, status="rejected")]

    def embed(texts):
        return np.array([[1.0, 0.0] if "parking" in text else [0.0, 1.0] for text in texts])

    parking, lunch = by_topic(find_gaps(log.entries(), rated), embed)
    assert (parking.name, parking.count, [gap.refused for gap in parking.questions]) == ("parking", 3, [2, 1])
    assert [(gap.question, gap.rated_down) for gap in lunch.questions] == [("Is lunch paid?", 1)]
