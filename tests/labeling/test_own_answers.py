import random

import pytest

from selfrag import tokens
from selfrag.labeling.gold_override import GoldOverride
from selfrag.labeling.own_answers import OwnAnswer, agreement, label_own_answers
from selfrag.records import Passage, Question
from selfrag.segments import Listing, Step

GOLD = Passage("gold", "d", "Lockers", "A locker costs 5 euros a month.")
OTHER = Passage("other", "d", "Shelves", "A shelf costs 20 euros a year.")
COPY = Passage("copy", "e", "Prices", "Lockers are 5 euros each month.")
ASKED = Question("q", "What does a locker cost?", ("A locker costs 5 euros a month.",), gold=("gold",))


class Critic:
    def __init__(self):
        self.cases = []

    def label(self, cases):
        self.cases += cases
        return [{"support": tokens.PARTIALLY, "utility": "[Utility:5]"}.get(c.group, tokens.IRRELEVANT) for c in cases]


def labels(passage, text, question=ASKED, **fields):
    critic = Critic()
    judge = GoldOverride(critic)
    rows = label_own_answers([OwnAnswer(question, passage, text, **fields)], judge, False, random.Random(0))
    assert judge.counts == {"critic": len(critic.cases), "gold": 3 - len(critic.cases)}
    return [(row.steps[0].relevance, row.steps[0].support, row.utility, row.decoy) for row in rows], rows


def test_a_right_answer_is_useful_and_its_falsified_copy_never_is():
    found, rows = labels(GOLD, "It is 5 euros a month.")
    assert found == [
        (tokens.RELEVANT, tokens.FULLY, "[Utility:5]", False),
        (None, tokens.NO_SUPPORT, "[Utility:1]", True),
    ]
    assert rows[1].steps[0].text != rows[0].steps[0].text


def test_an_answer_from_a_wrong_passage_has_its_text_and_the_critics_support():
    found, rows = labels(OTHER, "A locker costs 20 euros a year.")
    assert found == [(tokens.IRRELEVANT, tokens.PARTIALLY, "[Utility:2]", True)]
    assert rows[0].steps[0].text == "A locker costs 20 euros a year."


def test_another_passage_that_holds_the_answer_is_relevant_and_one_that_does_not_is_not():
    assert labels(COPY, "It is 5 euros a month.")[0][0][0] == tokens.RELEVANT
    assert labels(OTHER, "It is 5 euros a month.")[0] == [(tokens.IRRELEVANT, tokens.NO_SUPPORT, "[Utility:1]", True)]


def test_an_invented_number_is_unsupported_on_the_right_passage():
    assert labels(GOLD, "A locker costs 9 pounds.")[0] == [(tokens.RELEVANT, tokens.NO_SUPPORT, "[Utility:1]", True)]


def test_every_answer_to_an_unanswerable_question_is_useless():
    found, _ = labels(OTHER, "A shelf costs 20 euros a year.", Question("u", "What does a locker cost?"))
    assert found == [(tokens.IRRELEVANT, tokens.FULLY, "[Utility:1]", True)]


def test_the_critic_grades_a_partial_match_within_a_step_of_the_overlap():
    found, rows = labels(GOLD, "It is paid each month.", rank=0.7, quality=0.5)
    assert (found[0][2], rows[0].listing) == ("[Utility:4]", Listing("q/0", 0.7, 0.5))


def test_a_later_segment_on_a_wrong_passage_is_a_negative_in_a_list_of_its_own():
    first = Step(tokens.RETRIEVAL, "Lockers are rented.", GOLD, tokens.RELEVANT, tokens.FULLY)
    row = labels(OTHER, OTHER.text, rank=1.0, prefix=(first,), quality=0.1)[1][0]
    assert (row.steps[0], row.steps[1].relevance, row.listing.key) == (first, tokens.IRRELEVANT, "q/1")


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        ("No, you cannot.", "Yes, you can bring a dog.", 0),
        ("Yes, on a lead.", "yes", 1),
        ("You can bring a dog.", "Only on a lead.", 0),
        ("No one may, except on a lead.", "On a lead.", 1),
    ],
)
def test_agreement_is_on_what_the_reference_adds_to_the_question(answer, reference, expected):
    assert agreement(answer, reference, "Can I bring a dog?") == expected
