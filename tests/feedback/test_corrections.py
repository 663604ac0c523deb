import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.feedback.corrections import Corrections, is_correction
from selfrag.feedback.entries import Feedback
from selfrag.feedback.rewording import plainly_differ, spelling
from selfrag.records import Query
from selfrag.reporting.answers import caveat
from selfrag.settings.schema import FeedbackSettings

LEAVE = Feedback("When does unused leave expire?", "In March.", False, "On 1 May.", id="a")
REFUND = Feedback("How long does a refund take?", "", False, "14 days.", id="b")


def found(corrections, *questions, filter=None):
    return [match and match.feedback.id for match in corrections.match([Query(q, filter or {}) for q in questions])]


def following(*feedback, **changes):
    corrections = Corrections(FeedbackSettings(**changes), "cpu")
    corrections.follow(feedback)
    return corrections


def test_the_real_models_find_a_rewording_and_not_a_neighbour():
    corrections = following(LEAVE, REFUND)
    assert found(corrections, "When will my unused leave run out?", "how much time does a refund take") == ["a", "b"]
    neighbours = ["Why does unused leave expire?", "How long does a delivery take?", "Where is the canteen?"]
    assert found(corrections, *neighbours, "How long does a refund of a gift card take?") == [None] * 4


def test_a_question_as_it_was_asked_needs_no_model_and_the_later_correction_holds(no_model_loads):
    later = Feedback("when does unused leave expire", "", False, "On 1 June.", id="c")
    with no_model_loads():
        assert found(following(LEAVE, REFUND, later), "Hi, WHEN does unused leave expire, please?") == ["c"]
        assert found(following(LEAVE, reworded=False), "When will unused leave expire?") == [None]


def test_a_correction_holds_only_under_its_own_filter():
    corrections = following(LEAVE, Feedback(LEAVE.question, "", False, "Never.", {"doc": "uk.md"}, id="uk"))
    filters = ({}, {"doc": "uk.md"}, {"doc": "us.md"})
    assert [found(corrections, LEAVE.question, filter=each)[0] for each in filters] == ["a", "uk", None]


def test_a_model_that_cannot_load_costs_only_the_rewordings(tmp_path, capsys):
    corrections = following(LEAVE, embedder=str(tmp_path))
    assert found(corrections, "When will leave expire?", LEAVE.question, "And pay?") == [None, "a", None]
    assert capsys.readouterr().err.count("only for their questions as they were asked") == 1


def test_a_correction_is_cited_as_one_and_a_refusal_makes_the_model_abstain():
    secret = Feedback("What does Ann earn?", "£40,000", False, "I don't know.")
    cited, withheld = (m.answer() for m in following(LEAVE, secret).match([LEAVE.query, secret.query]))
    assert (cited.answer, cited.confidence, caveat(cited).text) == ("On 1 May.", 1.0, "")
    assert is_correction(cited.segments[0].passage) and cited.segments[0].passage.section == LEAVE.question
    assert withheld.abstained and "accepted correction" in caveat(withheld).text


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ("What does error E12 mean?", "What does error E13 mean?", True),
        ("What is the 2025 rate?", "What is the rate?", True),
        ("Is leave paid for two weeks?", "Is leave paid for three weeks?", True),
        ("What does the Basic plan cost?", "What does the Team plan cost?", True),
        ("How often is the filter changed?", "Why is the filter changed?", True),
        ("Is there a canteen?", "Where is the canteen?", True),
        ("List the five steps.", "What are the 5 steps?", False),
        ("What is one way to pay?", "How do I pay?", False),
        ("Where do I reset my PIN?", "how can i reset my pin", False),
    ],
)
def test_numbers_names_and_what_is_asked_for_tell_questions_apart(first, second, differ):
    assert plainly_differ(first, second) == plainly_differ(second, first) == differ


@pytest.mark.parametrize(
    "pair", [("C#?", "C++?"), ("Is -5 ok?", "Is 5 ok?"), ("1.5?", "15?"), ("?", "!"), ("hi", "hey")]
)
def test_marks_that_carry_meaning_are_part_of_the_spelling(pair):
    assert spelling(pair[0]) != spelling(pair[1])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.text(min_size=1, max_size=60).filter(str.strip))
def test_any_question_finds_its_own_correction(question):
    assert found(following(Feedback(question, "", False, "So.", id="x")), f" {question} ") == ["x"]
