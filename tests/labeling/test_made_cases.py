import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.decoding.arithmetic import worked_out
from selfrag.labeling.gate_data.no_retrieval import self_contained
from selfrag.labeling.gate_data.out_of_domain import out_of_domain_questions
from selfrag.labeling.synthetic.rearranged import rearrangements
from selfrag.text.perturb import perturbations
from selfrag.text.words import normalise

WORDS = "The filter it is are can has not shows by to that of and , ; ( ) [3] 12 40% pumps cleaned Acme because"


def test_a_number_an_entity_and_a_negation_are_each_swapped():
    text = "The pump by Acme is tested for 30 days."
    found = perturbations(text, text, "It was sold to Globex.", random.Random(0))
    assert found["entity"] == "The pump by Globex is tested for 30 days."
    assert found["negation"] == "The pump by Acme is not tested for 30 days."
    assert found["number"] in {text.replace("30", f"{digit}0") for digit in "12456789"}


def test_a_change_that_the_passage_states_is_no_hard_case():
    assert perturbations("It is open", "It is open. It is not open on Sunday.", "", random.Random(0)) == {}


@pytest.mark.parametrize(
    ("sentence", "question", "answer"),
    [
        ("The filter is cleaned by rinsing it in water.", "How is the filter cleaned?", "by rinsing it in water"),
        ("The basic plan includes two seats [4].", "What does the basic plan include?", "two seats"),
        ("About 40% of the pumps failed in winter.", "What percentage of the pumps failed in winter?", "About 40%"),
    ],
)
def test_a_sentence_is_rearranged_around_its_answer(sentence, question, answer):
    assert (question, answer) in [(asked.question, asked.answer) for asked in rearrangements(sentence)]


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=14).map(" ".join))
def test_a_rearranged_answer_is_always_a_piece_of_its_sentence(sentence):
    assert all(asked.answer in sentence and asked.question.endswith("?") for asked in rearrangements(sentence))


@pytest.mark.parametrize(
    ("written", "asked", "expected"),
    [
        ("12 + 7 =", "What is 12 plus 7?", "12 + 7 = 19"),
        ("1 / 4 = 9", "1 over 4", "1 / 4 = 0.25"),
        ("5 / 0 =", "5 / 0", "5 / 0 is undefined."),
        ("7 - 8 =", "What is 7 times 8?", "7 * 8 = 56"),
        ("7 x 8 =", "7x8", "7 * 8 = 56"),
        ("9 - 40 =", "Subtract 9 from 40.", "40 - 9 = 31"),
        ("1 + 1 =", "What is 1,200 + -300?", "1200 + -300 = 900"),
        ("1 + 1 =", "10-3", "10 - 3 = 7"),
        ("1 + 1 =", "10 -3", "10 - 3 = 7"),
        ("1 + 2 =", "1 + 2 * 3", ""),
        ("5 * 80 =", "What is 5% of 80?", ""),
        ("2 + 8 =", "What is 2 to the power of 8?", ""),
        ("9 from 40.", "Subtract 9 from 40.", "40 - 9 = 31"),
        ("31 to 8?", "What do you get when you add 31 to 8?", "31 + 8 = 39"),
        ("81 / 9.", "Evaluate 81 / 9.", "81 / 9 = 9"),
        ("9 to 5", "Shorten: from 9 to 5", "9 to 5"),
        ("Hello!", "Hi", "Hello!"),
    ],
)
def test_the_sum_that_is_worked_out_is_the_one_asked(written, asked, expected):
    assert worked_out(written, asked) == expected


def test_what_measures_the_gate_and_the_confidence_is_never_trained_on():
    trained = {normalise(request) for request, _ in self_contained(5000, random.Random(0))}
    unseen = (Path(__file__).parents[2] / "benchmarks" / "no_search.txt").read_text(encoding="utf-8").splitlines()
    assert not trained & set(map(normalise, unseen))
    assert not set(out_of_domain_questions(for_training=True)) & set(out_of_domain_questions(for_training=False))
