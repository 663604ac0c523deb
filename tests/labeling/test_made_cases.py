import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.labeling.gate_data.no_retrieval import no_retrieval_requests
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


def test_requests_that_need_no_search_are_distinct_and_hold_no_sums():
    requests = no_retrieval_requests(240, random.Random(0))
    assert len(set(requests)) == 240
    assert not any(character.isdigit() for request in requests for character in request)
    assert {"hi", "who are you", "thats wrong"} <= set(map(normalise, requests))


def test_what_measures_the_gate_and_the_confidence_is_never_trained_on():
    trained = {normalise(request) for request in no_retrieval_requests(5000, random.Random(0))}
    unseen = (Path(__file__).parents[2] / "benchmarks" / "no_search.txt").read_text(encoding="utf-8").splitlines()
    assert not trained & set(map(normalise, unseen))
    assert not set(out_of_domain_questions(for_training=True)) & set(out_of_domain_questions(for_training=False))
