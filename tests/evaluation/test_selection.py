import runpy
from pathlib import Path

import pytest

from selfrag import tokens
from selfrag.decoding.beam import Decoder
from selfrag.domain.scorer import Scorer
from selfrag.evaluation.ablations import ABLATIONS
from selfrag.evaluation.candidates import choices
from selfrag.evaluation.grader import Grader
from selfrag.evaluation.selection import selection_metrics
from selfrag.metrics import token_f1
from selfrag.records import Query, Question
from selfrag.reporting import tables
from selfrag.settings.schema import DecodingSettings

BEAM = runpy.run_path(str(Path(__file__).parents[1] / "decoding" / "test_beam.py"))
Scripted, SEARCH, SKIP = BEAM["Scripted"], BEAM["SEARCH"], BEAM["SKIP"]
COLOURS = {
    ("", "a"): {"text": "red", "rel": 0.2, "p": 0.6},
    ("", "b"): {"text": "blue", "rel": 0.9, "p": 0.5},
    ("", "c"): {"text": "green", "rel": 0.5, "p": 0.4},
}


def texts(world, **weights):
    (choice,) = choices(Decoder(world, world), [Query("q")], DecodingSettings(**weights))
    return choice.chosen and choice.chosen.text, [path and path.text for path in choice.candidates]


def measure(golds, script=COLOURS):
    world, w = Scripted(script, "abc"), DecodingSettings(grounded=False)
    questions = [Question(str(n), f"Which colour is {n}?", (gold,)) for n, gold in enumerate(golds)]
    found = choices(Decoder(world, world), [Query(question.text) for question in questions], w)
    return selection_metrics(found, questions, Grader(Scorer("f1", token_f1)), w, 200, 0)


def test_the_chosen_answer_stands_between_the_first_passages_and_the_best_of_k():
    answers = measure(["red", "blue", "blue", "green", "pink"])["answers"]
    for key in ("right", "score"):
        assert {name: row[key]["score"] for name, row in answers.items()} == pytest.approx(
            {"first_passage": 20, "chosen": 40, "best_of_k": 80}
        )
    gain = answers["chosen"]["right_versus_first"]
    assert gain["low"] < 0 < gain["score"] == pytest.approx(20)


def test_a_signal_is_scored_on_pairs_within_a_question_and_a_tie_counts_half():
    found = measure(["red", "blue", "blue", "green", "pink"])
    assert found["compared"]["right"] == {"pairs": 8, "questions": 4}
    assert {name: row["right"]["score"] for name, row in found["pairwise_accuracy"].items()} == pytest.approx(
        {"relevance": 62.5, "support": 50, "utility": 50, "rank": 50, "fluency": 50, "combined": 62.5}
    )
    assert tables.pairwise_table({"metric": "f1", "selection": found})[1][1].startswith("62.5 (")


def test_candidates_that_are_all_wrong_measure_no_signal():
    results = {"metric": "f1", "selection": measure(["pink"])}
    assert tables.pairwise_table(results) == []
    assert "no signal can be measured" in tables.selection_notes(results)[0]


def test_one_segment_candidates_need_no_request_beyond_the_search():
    world = Scripted(COLOURS, "abc")
    assert texts(world) == ("blue", ["red", "blue", "green"])
    searched, *replayed = world.batches
    assert [request in searched for batch in replayed for request in batch] == [True, True]


def test_a_rejected_candidate_is_no_answer_and_is_in_no_pair():
    script = COLOURS | {("", "a"): {"text": ""}}
    assert texts(Scripted(script, "abc")) == ("blue", [None, "blue", "green"])
    assert measure(["blue"], script)["compared"]["right"]["pairs"] == 1


def test_a_long_answer_that_fell_out_of_the_beam_is_finished():
    script = {("", "a"): {"text": "weak", "rel": 0.1, "then": SEARCH}, ("", "b"): {"text": "strong", "then": SEARCH}}
    for start in ("weak", "strong"):
        script |= {(start, "a"): {"text": "end"}, (start, "b"): {"text": "other", "rel": 0.1}}
    assert texts(Scripted(script), beam=1) == ("strong end", ["weak end", "strong end"])


def test_an_answer_with_no_passage_is_its_only_candidate():
    assert texts(Scripted({("", None): {"text": "hello"}}, gate=SKIP)) == ("hello", ["hello"])
    assert texts(Scripted({}, hits="")) == (None, [None])


@pytest.mark.parametrize("preset", [{}, {"selector": "geometric"}, {"forbid": (tokens.IRRELEVANT,)}])
def test_no_reflection_ignores_the_critique_tokens_under_any_preset(preset):
    world = Scripted(COLOURS, "abc")
    assert [world.answer(**preset | change).answer for change in ({}, ABLATIONS["no-reflection"])] == ["blue", "red"]
