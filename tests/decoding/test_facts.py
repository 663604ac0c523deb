import math
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag import tokens
from selfrag.decoding.beam import Decoder
from selfrag.decoding.facts import Facts, VerifiedRetriever, as_evidence, claim_of
from selfrag.records import Conflict, Hit, Passage, Query
from selfrag.segments import Candidate, Step
from selfrag.settings.schema import DecodingSettings as Weights

OLD, NEW = (
    Passage(name, name, "", f"Read on. A refund takes {days} days.") for name, days in (("old", 30), ("new", 14))
)
FACT = Conflict("Refunds take 14 days.", "Terms", 0.9)


@dataclass
class World:
    """The outdated passage ranks first, and the model quotes whichever it reads."""

    checked: list = field(default_factory=list)

    def gates(self, instructions):
        return [(0.0, 1.0, 0.0)] * len(instructions)

    def segments(self, requests):
        steps = [Step(r.mode, r.passage.text[-8:-1], r.passage, tokens.RELEVANT, tokens.FULLY) for r in requests]
        return [Candidate(step, math.log(0.9), (0.1, 0.9), (1.0, 0.0, 0.0), (0, 0, 1, 0, 0), None) for step in steps]

    def retrieve(self, queries, k):
        return [[Hit(OLD, 2.0, 1.0), Hit(NEW, 1.9, 0.8)] for _ in queries]

    def conflicts(self, checks):
        self.checked += checks
        return [FACT if "30" in text else None for _, text in checks]

    def answer(self, verify=None, **weights):
        decoder = Decoder(self, self, False, verify, Facts(self.conflicts))
        return decoder.decode([Query("How long?")], Weights(w_rank=1, **weights), traced=True)[0].answer


def test_zero_weights_turn_the_facts_off():
    world = World()
    assert world.answer(beta=0, delta=0).answer == "30 days" and world.checked == []


def test_beta_reranks_before_the_cut_to_k_and_the_trace_names_the_fact():
    answer = World().answer(k=1, delta=0)
    assert (answer.answer, answer.segments[0].passage.doc) == ("14 days", "Terms")
    assert [o.passage.doc for o in World().answer(k=3, delta=0).trace[1].candidates] == ["Terms", "new", "old"]
    assert (answer.trace[0].action, answer.trace[0].conflict) == ("fact", FACT) and FACT.fact in answer.trace[0].note


@pytest.mark.parametrize("selector", ["weights", "pareto", "geometric"])
def test_a_candidate_loses_delta_times_its_chance_of_contradiction(selector):
    answer = World().answer(beta=0, delta=2, selector=selector)
    won, lost = answer.trace[0].candidates
    assert (answer.answer, won.conflict, lost.conflict) == ("14 days", None, FACT)
    assert lost.score - won.score == pytest.approx(0.2 - 2 * 0.9)


def test_an_answer_that_contradicts_a_fact_and_has_no_rival_loses_its_confidence():
    assert World().answer(k=1, beta=0).confidence == pytest.approx(0.9 * 0.1)
    assert World().answer(k=1, beta=0, abstain_below=0.3).abstained


def test_a_rule_is_a_hard_constraint_that_the_trace_names_unless_rules_are_off():
    def verify(sentence, passage):
        return ["no 30"] * ("30" in sentence)

    assert [option.lost for option in World().answer(verify, beta=0, delta=0).trace[0].candidates] == ["", "no 30"]
    assert World().answer(verify, beta=0, delta=0, rules=False).answer == "30 days"


def test_a_short_answer_is_checked_with_its_sentence_or_its_question():
    assert claim_of("How long?", "30 days", OLD.text) == "A refund takes 30 days."
    assert claim_of("How long?", "60 days", OLD.text) == "How long? 60 days"


@settings(derandomize=True, max_examples=150)
@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 0.49)), max_size=8), st.integers(1, 4), st.floats(0.1, 3))
def test_checking_only_the_leaders_ranks_as_checking_all(rows, k, beta):
    rows.sort(reverse=True)
    world = World()
    world.retrieve = lambda *_: [[Hit(Passage(str(n), "", "", str(n)), 0, row[0]) for n, row in enumerate(rows)]]
    verified = VerifiedRetriever(
        world, Facts(lambda checks: [Conflict("", "", rows[int(t)][1]) for _, t in checks]), Weights(alpha=2, beta=beta)
    )
    scores = sorted((2 * similarity - beta * chance for similarity, chance in rows), reverse=True)
    assert [hit.rank_score for hit in verified.retrieve([Query("q")], k)[0]] == scores[:k]


@pytest.mark.parametrize(
    ("score", "reranked", "pool", "place", "similarity"),
    [
        (9.0, True, [2.0, 1.9], 0, 1.0),
        (1.95, True, [2.0, 1.9], 1, 0.9),
        (-5.0, True, [2.0, 1.9], 2, 0.0),
        (1.0, True, [2.0], 1, 0.0),
        (1.0, True, [], 0, 1.0),
        (0.9, False, [2.0, 1.9], 1, 0.9),
        (0.7, False, [], 0, 0.7),
    ],
)
def test_a_fact_that_bears_on_the_question_ranks_among_the_passages(score, reranked, pool, place, similarity):
    documents, stated, fact = World(), World(), as_evidence("Gifts are not refunded.", "Terms")
    documents.retrieve = lambda *_: [[Hit(NEW, each, rank) for each, rank in zip(pool, (1.0, 0.8), strict=False)]]
    stated.retrieve = lambda *_: [[Hit(fact, score)]]
    verified = VerifiedRetriever(documents, Facts(documents.conflicts, stated, reranked), Weights())
    hit = verified.retrieve([Query("q")], 3)[0][place]
    assert (hit.passage, hit.rank_score) == (fact, pytest.approx(similarity))


def test_a_fact_that_is_found_and_contradicted_stands_once_at_the_better_rank():
    world, stated = World(), World()
    stated.retrieve = lambda *_: [[Hit(as_evidence(FACT.fact, FACT.source), -5.0)]]
    hits = VerifiedRetriever(world, Facts(world.conflicts, stated, True), Weights()).retrieve([Query("q")], 9)[0]
    assert [hit.passage.doc for hit in hits] == ["Terms", "new", "old"]


@pytest.mark.parametrize(
    ("question", "score", "best", "answer_score", "alone"),
    [
        ("How long is a refund?", 7.0, 9.0, 6.0, True),
        ("How long is a refund?", 5.0, 4.0, 6.0, False),
        ("How long is a refund?", 4.0, 1.0, 6.0, True),
        ("How long is a refund?", 1.0, -8.0, 6.0, False),
        ("How long is a refund for students?", 7.0, 6.0, 6.0, False),
        ("How long is a refund?", 9.0, 1.0, 0.0, False),
    ],
)
def test_a_fact_that_answers_the_question_has_no_rival(question, score, best, answer_score, alone):
    world, stated, fact = World(), World(), as_evidence(FACT.fact, FACT.source)
    world.retrieve = lambda *_: [[Hit(Passage("p", "p", "", "Students may ask for a refund."), best, 1.0)]]
    stated.retrieve = lambda *_: [[Hit(fact, score)]]
    verified = VerifiedRetriever(world, Facts(world.conflicts, stated, True, answer_score), Weights())
    assert ([hit.passage for hit in verified.retrieve([Query(question)], 3)[0]] == [fact]) == alone
