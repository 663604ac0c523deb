import pytest

from selfrag.text.alignment import alignment
from selfrag.text.polarity import split_polarity

PASSAGE = "The van costs 60 euros a day. The trailer costs 25 euros a day. Dogs are not allowed in the cab."


def aligned(question, answer, heading="Hire"):
    return alignment(question, answer, heading, PASSAGE)


def test_an_answer_from_the_sentence_about_the_question_beats_one_from_its_neighbour():
    question = "What does a trailer cost a day?"
    assert aligned(question, "A trailer costs 25 euros a day.") == 1
    assert aligned(question, "A trailer costs 60 euros a day.") < 0.7


def test_an_echo_scores_nothing_unless_it_says_yes_or_no():
    assert aligned("Are dogs allowed?", "Dogs are allowed.") == 0
    assert aligned("Are dogs allowed?", "No, dogs are not allowed.") == 1


def test_the_heading_counts_for_the_question_but_not_for_the_answer():
    assert aligned("hire van cost", "60 euros") == 1 > aligned("hire van cost", "60 euros", heading="")
    assert aligned("What is the van for?", "Hire.") == 0


@pytest.mark.parametrize(("question", "answer", "passage"), [("", "x", "x"), ("the?", "x", "x"), ("van", "red", "")])
def test_nothing_to_compare_scores_nothing(question, answer, passage):
    assert alignment(question, answer, "", passage) == 0


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Yes, it is.", ("yes", "it is.")),
        ("no", ("no", "")),
        ("No more than five.", ("", "No more than five.")),
        ("Nothing is.", ("", "Nothing is.")),
    ],
)
def test_polarity(answer, expected):
    assert split_polarity(answer) == expected
