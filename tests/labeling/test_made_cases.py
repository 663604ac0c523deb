import random
from pathlib import Path

from selfrag.labeling.gate_data.no_retrieval import no_retrieval_requests
from selfrag.labeling.gate_data.out_of_domain import out_of_domain_questions
from selfrag.text.perturb import perturbations
from selfrag.text.words import normalise


def test_a_number_an_entity_and_a_negation_are_each_swapped():
    text = "The pump by Acme is tested for 30 days."
    found = perturbations(text, text, "It was sold to Globex.", random.Random(0))
    assert found["entity"] == "The pump by Globex is tested for 30 days."
    assert found["negation"] == "The pump by Acme is not tested for 30 days."
    assert found["number"] in {text.replace("30", f"{digit}0") for digit in "12456789"}


def test_a_unit_and_a_table_row_are_swapped_too():
    table = "Plan: Basic | Storage: 5 GB\nPlan: Pro | Storage: 80 GB"
    found = perturbations("Basic has 5 GB.", table, "", random.Random(0))
    assert found["row"] in {"Pro has 5 GB.", "Basic has 80 GB."}
    assert found["unit"] in {f"Basic has 5 {unit}." for unit in ("byte", "kb", "mb", "tb")}


def test_a_change_that_the_passage_states_is_no_hard_case():
    assert perturbations("It is open", "It is open. It is not open on Sunday.", "", random.Random(0)) == {}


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
