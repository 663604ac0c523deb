import math
from dataclasses import dataclass, field
from functools import partial

import pytest

from selfrag import tokens
from selfrag.decoding.beam import Decoder
from selfrag.records import Hit, Passage, Query
from selfrag.search.evidence import find_evidence
from selfrag.segments import Candidate, Step
from selfrag.settings.schema import DecodingSettings
from selfrag.text.entries import entry_name
from selfrag.text.polarity import asks_yes_or_no
from selfrag.text.quotes import SHORT
from selfrag.text.words import terms

HIRE = "A van costs 40 euros a day. Pets may not travel in the cab. The deposit is 200 euros."
PLANS = "Plan: Basic | Price: 5 euros\nPlan: Team | Price: 20 euros"
BREAKS = "We do not track your hours, nor do we ask you to log your breaks."


def shared_terms(pairs):
    return [5.0 * len(terms(question) & terms(text)) for question, text in pairs]


@dataclass
class Replies:
    """The generator's reply on each passage's text, in the order of the search."""

    replies: dict
    p: float = 0.95
    support: tuple = (0.9, 0.1, 0.0)
    yes: float = 0.0
    sections: dict = field(default_factory=dict)

    def gates(self, instructions):
        return [(0.1, 0.9, 0.0)] * len(instructions)

    def segments(self, requests):
        steps = [Step(r.mode, self.replies[r.passage.text], r.passage, tokens.RELEVANT, tokens.FULLY) for r in requests]
        grades = (0.1, 0.9), self.support, (0, 0, 1, 0, 0)
        return [Candidate(step, math.log(self.p), *grades, None, yes_log_odds=self.yes) for step in steps]

    def retrieve(self, queries, k):
        passages = [Passage(text, "doc", "Page", text, section=self.sections.get(text)) for text in self.replies]
        return [[Hit(passage, 1.0) for passage in passages][:k] for _ in queries]

    def decode(self, question, **weights):
        decoder = Decoder(self, self, find_evidence=partial(find_evidence, shared_terms, SHORT))
        return decoder.decode([Query(question)], DecodingSettings(**weights), traced=True)[0]

    def answer(self, question, **weights):
        return self.decode(question, **weights).answer


def test_a_sure_reply_that_keeps_to_its_passage_stands():
    answer = Replies({HIRE: "The deposit for a van is 200 euros."}).answer("What is the deposit?")
    assert answer.answer == "The deposit for a van is 200 euros."
    assert answer.segments[0].support == pytest.approx(0.95)
    assert "quote" not in [event.action for event in answer.trace]


@pytest.mark.parametrize(
    ("reply", "changes", "reason"),
    [
        ("The deposit is 300 euros.", {}, "lacks the number"),
        ("The deposit is 200 dollars.", {}, 'has "200 euros"'),
        ("The deposit is not 200 euros.", {}, "without the negation"),
        ("The deposit depends on your insurance.", {}, "adds words"),
        ("The passage does not mention a deposit.", {}, "declines"),
        ("It is the deposit.", {}, "repeats the question"),
        ("200 euros", {}, "no whole sentence"),
        ("It is 200 euros.", {"p": 0.5}, "unsure"),
    ],
)
def test_any_other_reply_gives_way_to_a_quote_and_the_trace_says_why(reply, changes, reason):
    answer = Replies({HIRE: reply}, **changes).answer("What is the deposit?")
    assert (answer.answer, answer.segments[0].support) == ("The deposit is 200 euros.", 1.0)
    (event,) = [event for event in answer.trace if event.action == "quote"]
    assert event.drafted == reply
    assert reason in event.note


def test_a_value_from_the_wrong_row_gives_way_to_the_right_row():
    asked = "What is the price of the Team plan?"
    assert Replies({PLANS: "The Team plan costs 5 euros."}).answer(asked).answer == "Plan: Team | Price: 20 euros"
    assert Replies({PLANS: "It is 20 euros."}, p=0.5).answer(asked).answer == "It is 20 euros."


def test_the_column_that_was_asked_for_decides():
    row = "Plan: Team | Monthly price: 20 | Yearly price: 200 | Audit log: Yes | Audit log export: No"
    yearly = "What is the yearly price of Team?"
    assert Replies({row: "The price of Team is 20."}).answer(yearly).answer == row
    assert Replies({row: "The price of Team is 200."}).answer(yearly).answer == "The price of Team is 200."
    assert Replies({row: "Yes, it has."}, yes=4.0).answer("Does Team have audit log export?").answer == f"No. {row}"
    assert Replies({row: "No, it has not."}, yes=-4.0).answer("Does Team have an audit log?").answer == f"Yes. {row}"


def test_the_passages_wording_outweighs_a_weak_yes_or_no_but_not_a_strong_one():
    asked = "Do I have to log my breaks?"
    weak = Replies({BREAKS: "Yes, you log your breaks."}, yes=1.0).answer(asked)
    assert weak.answer == f"No. {BREAKS}"
    assert 0.5 < weak.segments[0].support < 0.95
    assert Replies({BREAKS: "Yes, you do."}, yes=6.0).answer(asked).answer.startswith("Yes.")
    assert Replies({HIRE: "No, it is not."}, yes=-1.0).answer("Is the deposit 200 euros?").answer.startswith("Yes.")


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("can i bring my dog", True),
        ("Isn't parking free?", True),
        ("Is it 5 or 10 days?", False),
        ("Can you tell me the price?", False),
        ("Do you know how to reset it?", False),
        ("Island ferry times", False),
    ],
)
def test_which_questions_ask_for_a_yes_or_no(question, expected):
    assert asks_yes_or_no(question) == expected


def test_the_evidence_weight_chooses_the_passage_with_the_best_sentence():
    replies = Replies(
        {"A trailer has a deposit of 50 euros.": "It is 50 euros.", "The van deposit is 200 euros.": "It is 200 euros."}
    )
    assert replies.answer("What is the van deposit?").answer == "It is 50 euros."
    decoded = replies.decode("What is the van deposit?", w_evidence=1.0)
    assert decoded.answer.answer == "It is 200 euros."
    assert (decoded.features["evidence"], decoded.features["agreement"]) == (10.0, 1.0)


def test_quoting_can_be_turned_off():
    decoded = Replies({HIRE: "It depends."}, p=0.5).decode("What is the deposit?", quote_below=0.0)
    assert decoded.answer.answer == "It depends."
    assert "evidence" not in decoded.features


def test_the_quote_is_the_sentence_that_the_reply_draws_on_unless_another_is_far_better():
    text = "A build is slow with no optimiser. Pass --release to get one."
    replies = Replies({text: "You simply need to pass the handy --release flag."})
    question = "How do I get a faster build?"
    assert replies.decode(question).path.nodes[0].review.evidence.sentence == "Pass --release to get one."
    assert replies.answer("Why is a build slow with no optimiser?").answer == "A build is slow with no optimiser."


def test_prose_is_quoted_before_code_and_a_yes_never_shares_a_line_with_a_fence():
    code = "```\ncache = true\n```"
    asked = "Is there a cache?"
    assert (
        Replies({f"{code}\nA cache is built in.": "Yes."}, yes=4.0).answer(asked).answer == "Yes. A cache is built in."
    )
    assert Replies({code: "Yes."}, yes=4.0).answer(asked).answer == f"Yes.\n{code}"


WAIT, LOCK_WAIT = "The default is 30 seconds.", "It limits the wait for a lock. The default is 2 seconds."
ENTRIES = {WAIT: "Settings > idle_wait (integer)", LOCK_WAIT: "Settings > lock_wait (integer)"}


def test_one_settings_value_is_never_given_as_anothers():
    replies = Replies({WAIT: "The default wait for a lock is 30 seconds."}, sections=ENTRIES)
    assert replies.answer("What is the default wait?").answer == f"idle_wait: {WAIT}"
    replies = Replies({WAIT: "The default idle wait is 30 seconds."}, sections=ENTRIES)
    assert replies.answer("What is the default wait?").answer == "The default idle wait is 30 seconds."


def test_the_entry_that_a_question_names_answers_it_alone():
    said = {WAIT: "The default idle_wait is 30 seconds.", LOCK_WAIT: "The default lock_wait is 2 seconds."}
    answer = Replies(said, sections=ENTRIES).answer("What is the default lock_wait?", w_evidence=1.0)
    assert (answer.answer, answer.clarification) == ("The default lock_wait is 2 seconds.", "")


@pytest.mark.parametrize(
    ("section", "name"),
    [
        ("Keys > term.color", "term.color"),
        ("max_size (integer)", "max_size"),
        ("Files > shutil.copy(src, dst)", "shutil.copy"),
        ("Options > --jobs=N", "--jobs"),
        ("CreateTable", "CreateTable"),
        ("term.color > Examples", ""),
        ("getting started", ""),
        ("2024", ""),
        (None, ""),
    ],
)
def test_which_headings_name_an_entry(section, name):
    assert entry_name(section) == name
