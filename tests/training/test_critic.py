import random

import pytest

from selfrag import tokens
from selfrag.labeling.cases import Labelled
from selfrag.labeling.gate_data.no_retrieval import no_retrieval_requests
from selfrag.labeling.gate_data.out_of_domain import out_of_domain_questions
from selfrag.models.critic import Critic, base_critic, judge_cases
from selfrag.records import Case
from selfrag.settings.schema import Settings
from selfrag.text.sentences import evidence_window
from selfrag.training.critic import train_critic


@pytest.mark.parametrize("base", ["reranker", "llama"])
def test_a_critic_learns_its_labels_and_gives_them_after_reloading(tiny, base, tmp_path):
    labels = {"apple apple apple": tokens.RELEVANT, "stone stone stone": tokens.IRRELEVANT}
    rows = [
        Labelled(Case("relevance", f"question {n}", text), label, held_out=n % 5 == 0)
        for n in range(20)
        for text, label in labels.items()
    ]
    settings = Settings(critic={"model": tiny[base], "learning_rate": 0.02, "epochs": 15})
    result = train_critic("relevance", rows, settings, tmp_path)
    assert (result.trained_on, result.held_out, result.agreement, result.majority) == (32, 8, 100, 50)
    assert result.low == pytest.approx(67.6, abs=0.1)
    assert Critic(tmp_path, settings.critic, "cpu").label([row.case for row in rows]) == [row.label for row in rows]


def test_the_evidence_window_finds_a_claim_at_the_end_of_a_long_passage():
    window = evidence_window("Rain fell all day. " * 200 + "Owls hunt mice at night.", "owls hunt mice")
    assert window == "Owls hunt mice at night."


def test_the_retrieve_critic_starts_out_knowing_when_a_passage_holds_the_next_sentence():
    passage = "Hold the button for three seconds. The light turns blue when the remote is paired with the TV."
    sentences = ["The light turns blue when the remote is paired with the TV.", "Wipe the screen with a dry cloth."]
    cases = [Case("retrieve", "How do I pair it?", passage, "Hold the button.", sentence) for sentence in sentences]
    result = judge_cases(base_critic("retrieve", Settings().critic, "cpu", continues=True), cases)
    assert [tokens.likeliest("retrieve", p) == tokens.CONTINUE for p in result] == [True, False]


def test_human_labels_are_measured_apart_from_the_teachers(tiny, tmp_path):
    def rows(source, count):
        cases = [Case("support", "", f"passage {n}", sentence=f"claim number {n}") for n in range(count)]
        return [Labelled(c, (tokens.FULLY, tokens.NO_SUPPORT)[n % 2], n < 4, source) for n, c in enumerate(cases)]

    settings = Settings(critic={"support_model": tiny["nli"], "min_steps": 0})
    result = train_critic("support", rows("", 10) + rows("panel", 20), settings, tmp_path)
    assert (result.trained_on, result.held_out) == (6, 4)
    assert [(name, part.trained_on, part.held_out) for name, part in result.people.items()] == [("panel", 16, 4)]


@pytest.mark.slow
def test_the_retrieve_critic_tells_requests_that_need_a_search_from_those_that_do_not(tmp_path):
    needs = [(text, tokens.RETRIEVAL) for text in out_of_domain_questions(for_training=True)]
    free = [(text, tokens.NO_RETRIEVAL) for text in no_retrieval_requests(48, random.Random(0))]
    rows = [Labelled(Case("retrieve", text), label, n % 4 == 0) for n, (text, label) in enumerate(needs + free)]
    result = train_critic("retrieve", rows, Settings(), tmp_path)
    assert result.low > result.majority
