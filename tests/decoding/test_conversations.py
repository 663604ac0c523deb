"""Follow-ups, clarifying questions, parts and answers from several passages, through the whole decoder."""

import math
from dataclasses import dataclass, field
from functools import partial

import pytest

from selfrag import tokens
from selfrag.decoding.beam import Decoder
from selfrag.decoding.confidence import Calibration, Logistic
from selfrag.decoding.follow_ups import Conversation
from selfrag.evaluation.scoring import Prediction
from selfrag.records import Hit, Passage, Query, Turn
from selfrag.search.evidence import find_evidence
from selfrag.segments import Candidate, Step
from selfrag.settings.schema import DecodingSettings
from selfrag.text.quotes import SHORT
from selfrag.text.refusals import is_refusal
from selfrag.text.words import terms

SHOP = [
    ("Toaster", "The toaster has four slots for bread. Its warranty lasts for one year."),
    ("Kettle", "The kettle holds two litres of water. Its warranty lasts for three years. The lid is steel."),
    ("Delivery", "Parcels arrive within five days."),
]
KETTLE = "How much water does the kettle hold?", "two litres"
FIRST_RELEASE = {"max_passages": 1, "clarify": False, "small_talk": False}
# Confident where the cited passage has most of the question's terms.
BY_OVERLAP = Calibration(Logistic(0.0, {"term_overlap": (0.6, 30.0)}), Logistic(9.0, {}))


def shared_terms(pairs):
    return [2.0 * len(terms(question) & terms(text)) for question, text in pairs]


@dataclass
class World:
    """A lexical search, and a generator that refuses unless ``replies`` has its words, so that quotes answer."""

    pages: list
    replies: dict = field(default_factory=dict)
    external: bool = False
    relevance: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)

    def retrieve(self, queries, k):
        passages = [Passage(str(n), f"{title}.md", title, text) for n, (title, text) in enumerate(self.pages)]
        scored = ([Hit(p, shared_terms([(query.text, p.content)])[0]) for p in passages] for query in queries)
        return [sorted((hit for hit in hits if hit.score), key=lambda hit: -hit.score)[:k] for hits in scored]

    def gates(self, instructions):
        return [(0.1, 0.9, 0.0)] * len(instructions)

    def segments(self, requests):
        self.requests += requests
        return list(map(self._candidate, requests))

    def _candidate(self, request):
        text, support = self.replies.get(request.passage.title, ("I don't know.", 1.0))
        step = Step(request.mode, text, request.passage, tokens.RELEVANT, tokens.FULLY)
        relevant = self.relevance.get(request.passage.title, 0.9)
        grades = (1 - relevant, relevant), (support, 0.0, 1 - support), (0, 0, 1, 0, 0)
        return Candidate(step, math.log(0.95), *grades, None, external=self.external)

    def ask(self, question, *history, calibration=None, abstain=True, verify=None, **weights):
        turns = tuple(Turn(("user", "assistant")[index % 2], text) for index, text in enumerate(history))
        evidence = partial(find_evidence, shared_terms, SHORT)
        decoder = Decoder(self, self, verify=verify, find_evidence=evidence, rerank=shared_terms)
        w = DecodingSettings(**{"w_evidence": 12.0} | weights)
        return decoder.decode([Query(question, {}, turns)], w, calibration, traced=True, abstain=abstain)[0].answer


def standalone(answer):
    return next(event.query for event in answer.trace if event.action == "follow-up")


def sources(answer):
    return [[passage.title for passage in segment.passages] for segment in answer.segments]


@pytest.mark.parametrize("weights", [{}, FIRST_RELEASE])
def test_a_pronoun_stands_for_the_subject_of_the_last_turn(weights):
    answer = World(SHOP).ask("How long does its warranty last?", *KETTLE, **weights)
    assert standalone(answer) == "How long does the kettle's warranty last?"
    assert "three years" in answer.answer and sources(answer) == [["Kettle"]]
    assert "keep-passage" in [event.action for event in answer.trace]


@pytest.mark.parametrize(
    ("question", "history", "title"),
    [
        ("How long does the warranty last?", KETTLE, "Kettle"),
        ("Thanks! How long does its warranty last?", (*KETTLE, "great, thanks", "You are welcome."), "Kettle"),
        ("How long does its warranty last?", (*KETTLE, "How many slots has the toaster?", "four slots"), "Toaster"),
        ("And the toaster?", ("How long does the kettle's warranty last?", "for three years"), "Toaster"),
        ("What about the toaster?", (*KETTLE, "How long does its warranty last?", "for three years"), "Toaster"),
    ],
)
def test_a_follow_up_is_about_the_latest_subject(question, history, title):
    answer = World(SHOP).ask(question, *history)
    assert sources(answer) == [[title]] and "warranty lasts" in answer.answer


@pytest.mark.parametrize(
    "question", ["How long does the toaster's warranty last?", "When do parcels arrive?", "Do you sell gift cards?"]
)
def test_a_change_of_subject_is_not_dragged_back(question):
    answer = World(SHOP).ask(question, *KETTLE)
    assert standalone(answer) == question
    assert answer.answer == World(SHOP).ask(question).answer


@pytest.mark.parametrize("question", ["Tell me more", "What else does it have?"])
def test_asking_for_more_does_not_repeat_the_last_answer(question):
    answer = World(SHOP).ask(question, KETTLE[0], "The kettle holds two litres of water. [1]")
    assert sources(answer) == [["Kettle"]] and "two litres" not in answer.answer


def test_the_oldest_turns_go_first():
    turns = [Turn("user", f"What is item {number} for?") for number in range(100)]
    assert Conversation.of(turns, 16).questions == tuple(turn.content for turn in turns[-3:])
    assert Conversation.of([Turn("user", "kettle " * 10_000)], 100).questions[0].startswith("kettle")
    assert World(SHOP).ask("How long does its warranty last?", *KETTLE, history_tokens=0).clarification


@pytest.mark.parametrize(("reply", "years"), [("the kettle", "three years"), ("The second one.", "one year")])
def test_the_model_asks_which_is_meant_and_reads_the_reply(reply, years):
    asking = World(SHOP).ask(question := "How long does the warranty last?")
    assert (asking.abstained, asking.answer, asking.choices) == (True, "", ("Kettle", "Toaster"))
    assert asking.clarification == "Which do you mean: Kettle or Toaster?"
    answer = World(SHOP).ask(reply, question, asking.clarification)
    assert years in answer.answer and len(answer.segments) == 1


@pytest.mark.parametrize(
    ("question", "replies", "asks"),
    [
        ("How long does the warranty last?", ("The warranty lasts for 2 years.",) * 2, False),
        ("How long does the warranty last?", ("The warranty lasts for 2 years.", "It lasts for 90 days."), True),
        ("Does the warranty last for years?", ("Yes. It lasts for 2 years.", "Yes. Or for 90 days."), False),
    ],
)
def test_the_model_asks_which_is_meant_only_if_its_replies_differ(question, replies, asks):
    lasts = "The warranty lasts for 2 years, or for {} days in a shop."
    pages = [("Kettle", lasts.format(30)), ("Toaster", lasts.format(90))]
    world = World(pages, {title: (reply, 1.0) for (title, _), reply in zip(pages, replies, strict=True)})
    assert bool(world.ask(question).clarification) == asks


@pytest.mark.parametrize(
    ("texts", "joins"),
    [
        (("The limit on queues is 500.", "The limit on queues is 100."), False),
        (("The limit on queues in tier 1 is 500.", "The limit on queues in tier 2 is 100."), True),
    ],
)
def test_the_same_sentence_does_not_join_with_another_number(texts, joins):
    answer = World([("Quotas", text) for text in texts]).ask("What is the limit on queues?")
    assert answer.answer == " ".join(texts[: 1 + joins])


def test_passages_that_agree_need_no_clarification_and_are_both_cited():
    pages = [("Kettle", "The warranty lasts for two years."), ("Toaster", "The warranty lasts for two years. It hums.")]
    answer = World(pages).ask("How long does the warranty last?")
    assert answer.answer == "The warranty lasts for two years." and sources(answer) == [["Kettle", "Toaster"]]
    assert len(Prediction.of(answer).cited) == 2


@pytest.mark.parametrize("message", ["hi", "that's wrong", "who are you?", "Thanks a lot, bye!"])
def test_small_talk_calls_no_model(message):
    world = World(SHOP)
    answer = world.ask(message, *KETTLE)
    assert answer.answer and not (answer.abstained or world.requests or answer.segments[0].passage)
    assert World(SHOP).ask(message, **FIRST_RELEASE).abstained


def test_each_part_of_a_question_has_its_own_citation():
    answer = World(SHOP).ask("How much water does the kettle hold, and when do parcels arrive?")
    assert sources(answer) == [["Kettle"], ["Delivery"]]
    assert [event.segment for event in answer.trace if event.action == "search"] == [0, 1]


def test_a_later_part_may_refer_to_an_earlier_one():
    answer = World(SHOP).ask("How much water does the kettle hold and how long does its warranty last?")
    assert "two litres" in answer.answer and answer.answer.count("three years") == 1
    assert "one year" not in answer.answer


@pytest.mark.parametrize("abstain", [True, False])
def test_a_part_that_the_documents_lack_is_said_to_be_missing(abstain):
    ask = partial(World(SHOP).ask, calibration=BY_OVERLAP, abstain_below=0.5, abstain=abstain)
    answer = ask("When do parcels arrive? Who designed the kettle's blue logo?")
    assert answer.missing == ("Who designed the kettle's blue logo?",) and sources(answer) == [["Delivery"]]
    assert answer.answer.endswith('I found no answer to "Who designed the kettle\'s blue logo".')
    assert not is_refusal(answer.answer) and answer.confidence > 0.5
    assert ask("Who painted the toaster's red box? Who designed the kettle's blue logo?").abstained == abstain


def test_a_comparison_answers_for_each_side():
    answer = World(SHOP).ask("Compare the warranty of the kettle and the toaster")
    assert sources(answer) == [["Kettle"], ["Toaster"]]
    assert "three years" in answer.segments[0].text and "one year" in answer.segments[1].text


BENEFITS = [
    ("Health", "Staff benefits include dental cover."),
    ("Travel", "Staff benefits include a yearly rail pass."),
    ("Summary", "Dental cover is among staff benefits."),
]


def test_a_list_draws_on_several_passages_without_repeats():
    answer = World(BENEFITS).ask("What are the staff benefits?")
    assert answer.answer == "Staff benefits include dental cover. Staff benefits include a yearly rail pass."
    assert [(s.passage.title, s.relevance, s.support) for s in answer.segments] == [
        ("Health", 0.9, 1),
        ("Travel", 0.9, 1),
    ]
    assert [o.passage.title for event in answer.trace for o in event.candidates if not o.lost] == ["Health", "Travel"]
    assert sources(World(BENEFITS).ask("What are the staff benefits?", max_passages=1)) == [["Health"]]


@pytest.mark.parametrize(("relevance", "reply", "joins"), [(0.9, True, True), (0.2, True, False), (0.9, False, False)])
def test_another_passage_joins_one_answer_only_if_it_answers_too(relevance, reply, joins):
    pages = [("One", "Owls hunt small mice in barns."), ("Two", "Owls hunt moths in barns.")]
    replies = {title: (text, 1.0) for title, text in pages[: 1 + reply]}
    answer = World(pages, replies, relevance={"Two": relevance}).ask("What small prey do owls hunt in barns?")
    assert "mice" in answer.answer and ("moths" in answer.answer) == joins


def test_a_further_sentence_keeps_to_the_rules():
    answer = World(BENEFITS).ask("What are the staff benefits?", verify=lambda text, _: ["no"] * ("rail" in text))
    assert sources(answer) == [["Health"]]


def test_w_sup_leaves_out_an_outside_models_unsupported_sentence_and_changes_no_request():
    replies = {"Health": ("Staff get dental cover.", 0.9), "Travel": ("Staff travel free by rail.", 0.3)}
    lax, strict = (World(BENEFITS[:2], replies, external=True) for _ in range(2))
    assert len(lax.ask("What are the staff benefits?", w_sup=0.0).segments) == 2
    assert strict.ask("What are the staff benefits?", w_sup=2.0).answer == "Staff get dental cover."
    assert lax.requests == strict.requests


def test_a_high_w_sup_puts_a_quote_in_the_place_of_a_doubted_reply():
    world = World(BENEFITS[:1], {"Health": ("Staff benefits: dental cover.", 0.6)})
    texts = [world.ask("What are the staff benefits?", w_sup=weight).answer for weight in (0.0, 1.0, 2.0)]
    assert texts == ["Staff benefits: dental cover."] * 2 + [BENEFITS[0][1]]


def test_steps_and_code_keep_their_lines_across_passages():
    first = "To reset the router:\n1. Unplug it.\n2. Run this:\n```\nif up:\n    reset --all\n```"
    pages = [("Router", first), ("Router", "3. Wait a minute.\n4. Plug it in.\nThe case is grey.")]
    answer = World(pages, {"Router": ("Unplug it.", 1.0)}).ask("How do I reset the router?")
    assert answer.answer == f"{first}\n3. Wait a minute.\n4. Plug it in."
    assert [segment.passage.id for segment in answer.segments] == ["0", "1"]


def test_the_question_chooses_the_length():
    page = ("Otters", "Otters eat fish. Otters sleep afloat. Otters use stones as tools. Otters live for twelve years.")
    assert World([page]).ask("Tell me about otters").answer == page[1]
    assert World([page]).ask("Tell me about otters", max_passages=1).answer.count(".") == 2


@pytest.mark.parametrize(("selector", "reason"), [("pareto", "at once"), ("geometric", "geometric mean")])
def test_the_trace_gives_a_weight_free_selectors_own_reason(selector, reason):
    replies = {"Health": ("Staff benefits include dental cover.", 0.9), "Travel": ("A yearly rail pass.", 0.3)}
    answer = World(BENEFITS[:2], replies).ask("What are the staff benefits?", selector=selector, max_passages=1)
    assert [reason in option.lost for option in answer.trace[0].candidates] == [False, True]
