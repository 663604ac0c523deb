import random
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.corpus.questions.prepare import prepare_questions
from selfrag.errors import DataError
from selfrag.records import Passage, Question
from selfrag.settings.schema import Settings

TEXTS = {
    "ferry1": "The ferry leaves the north pier at dawn and crosses the bay in under an hour. It seats 10,000 gulls.",
    "ferry2": "Tickets are sold on board by the cooperative of island pilots, and a day pass costs 10 euros.",
    "ferry3": "Dogs may travel on the open deck if they stay on a lead. Bicycles are never allowed in winter.",
    "tram1": "The tram has 10 stops between the station and the concatenated suburbs of the old town.",
    "tram2": "A tram pass costs 25 euros. 末班车在晚上十一点从中央车站出发。",
}
PASSAGES = [Passage(key, f"guide/src/{key[:-1]}.md", "", text, meta={"mode": key[:-1]}) for key, text in TEXTS.items()]


def prepare(*questions, passages=PASSAGES, **tables):
    return prepare_questions(questions, lambda: iter(passages), Settings(**tables))


def gold(text, answer, **fields):
    return prepare(Question("q", text, (answer,), **fields)).questions[0].gold


@pytest.mark.parametrize("doc", [None, "ferry"])
@pytest.mark.parametrize(
    "evidence",
    [
        "TICKETS are sold\n  on board",
        "the coop\xaderative",
        "the co-\noperative",
        "**Tickets** are [sold](https://example.com/buy-a-ticket-here-now) on <b>board</b>\\.",
        "Tickets are sold on board ... a day pass costs 10 euros",
        "Tickets are sold on board by the coperative of island pilots",
    ],
)
def test_evidence_is_found_despite_its_spelling(evidence, doc):
    assert gold("How?", "somehow", evidence=(evidence,), doc=doc) == ("ferry2",)


def test_evidence_is_found_in_a_script_without_spaces():
    assert gold("几点?", "十一点", evidence=("晚上十一点从中央",)) == ("tram2",)


def test_spanning_evidence_gives_each_passage_with_the_answers_first():
    evidence = (f"{TEXTS['ferry1']} {TEXTS['ferry2']} Dogs may travel",)
    assert gold("Price?", "10 euros", evidence=evidence) == ("ferry2", "ferry1")
    assert gold("When?", "at dawn", evidence=evidence) == ("ferry1", "ferry2")


@pytest.mark.parametrize("count", [3, 30])
def test_long_evidence_with_a_short_answer_gives_only_its_passage(count):
    passages = [Passage(str(n), "d", "", " ".join(f"w{n}x{i}" for i in range(50))) for n in range(count)]
    question = Question("q", "Which?", ("w1x7 w1x8",), evidence=(" ".join(p.text for p in passages),))
    assert prepare(question, passages=passages).questions[0].gold == ("1",)


def test_the_end_of_spanning_evidence_is_found_among_lookalikes():
    head, tail = " ".join(f"h{n}" for n in range(40)), " ".join(f"t{n}" for n in range(9))
    passages = [Passage(f"like{n}", f"other{n}", "", head[:90]) for n in range(50)]
    passages += [Passage("head", "d", "", head), Passage("tail", "d", "", tail)]
    question = Question("q", "Which?", ("h3",), evidence=(f"{head} {tail}",))
    assert prepare(question, passages=passages).questions[0].gold == ("head", "tail")


@pytest.mark.parametrize(
    ("text", "answer", "fields", "expected"),
    [
        ("How many stops has the tram?", "10", {}, ("tram1",)),
        ("What does a day pass cost?", "10", {}, ("ferry2",)),
        ("How many gulls has the ferry?", "10", {"doc": "ferry"}, ("ferry2",)),
        ("How many stops has the tram?", "10", {"filter": {"mode": "ferry"}}, ("ferry2",)),
        ("How many?", "10000", {}, ("ferry1",)),
        ("Where may dogs go?", "On a lead, out on the deck", {}, ("ferry3",)),
        ("Are bicycles allowed?", "No", {"doc": "ferry"}, ("ferry3",)),
        ("Are bicycles allowed?", "No", {}, ()),
        ("Which animal is in the suburbs?", "cat", {}, ()),
        ("How many planets?", "10", {}, ()),
        ("Where may dogs travel?", "Dogs may travel in crates", {}, ()),
    ],
)
def test_missing_evidence_is_found_from_the_answer(text, answer, fields, expected):
    assert gold(text, answer, **fields) == expected


def test_closed_answers_take_their_choices_spelling_and_the_passage_most_like_the_question():
    closed = {"style": "closed", "choices": ("Dawn", "Never")}
    [question] = prepare(Question("q", "When are bicycles allowed?", ("dawn.",), "ferry"), answer=closed).questions
    assert (question.answers, question.gold) == (("Dawn",), ("ferry3",))
    with pytest.raises(DataError, match=r'"dusk" is not one of answer\.choices\..*Valid: Dawn, Never'):
        prepare(Question("q", "When?", ("dusk",)), answer=closed)


def test_rough_names_are_resolved_in_doc_and_filter():
    prepared = prepare(Question("q", "Price?", ("25 euros",), "guide\\Tram.md", filter={"doc": "tram"}))
    [question] = prepared.questions
    assert (question.doc, question.filter) == ("guide/src/tram.md", {"doc": "guide/src/tram.md"})
    assert (question.gold, prepared.unresolved) == (("tram2",), ())


def test_what_is_not_found_is_kept_and_reported():
    prepared = prepare(
        Question("a", "Price?", ("25 euros",), "bus.md"),
        Question("b", "Cost?", ("25 euros",), "ferry", ("A tram pass costs 25 euros",)),
        Question("c", "Colour?", ("green",)),
        Question("d", "Fare?", ("25 euros",), "tram"),
        Question("e", "Unanswerable?"),
        Question("f", "Charge?", ("25 euros",), "bus.md", ("A tram pass costs 25 euros",)),
        passages=[*PASSAGES, Passage("old", "old/tram.md", "", "Closed.")],
    )
    assert [question.gold for question in prepared.questions] == [(), (), (), (), (), ("tram2",)]
    causes = ['"bus.md" is not in', 'is not in "guide/src/ferry.md"', "holds its answer", "fits 2", '"bus.md" is not']
    for line, key, cause in zip(prepared.unresolved, "abcdf", causes, strict=True):
        assert line.startswith(f"Question {key} ")
        assert cause in line


def test_shared_ids_become_distinct_whatever_the_order():
    questions = [Question("1", "Who?"), Question("1", "Why?"), Question("1", "Why?"), Question("2", "When?")]
    forward, backward = ({(q.id, q.text) for q in prepare(*order).questions} for order in (questions, questions[::-1]))
    assert forward == backward
    assert len({key for key, _ in forward}) == 4
    assert ("2", "When?") in forward


def test_passages_are_streamed():
    class Text(str):
        pass

    alive, most = weakref.WeakSet(), 0

    def passages():
        nonlocal most
        for n in range(2000):
            alive.add(text := Text(f"Room {n} is on the ground floor."))
            most = max(most, len(alive))
            yield Passage(str(n), "plan", "", text)

    questions = [Question("a", "Where is room 1500?", ("ground floor",)), Question("b", "Which?", ("77",), "plan")]
    assert [q.gold for q in prepare_questions(questions, passages, Settings()).questions] == [("1500",), ("77",)]
    assert most < 30


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 399), st.integers(4, 90), st.booleans())
def test_any_quotation_gives_only_and_all_passages_that_hold_a_real_part(start, length, named):
    words = [f"w{n}" for n in random.Random(0).choices(range(60), k=500)]
    passages = [Passage(str(at), "d", "", " ".join(words[at : at + 25])) for at in range(0, 500, 25)]
    held = {str(at): min(at + 25, start + length) - max(at, start) for at in range(0, 500, 25)}
    quoted = (" ".join(words[start : start + length]),)
    found = prepare(Question("q", "?", ("x",), "d" if named else None, quoted), passages=passages).questions[0].gold
    assert {key for key, count in held.items() if count >= 8} <= set(found)
    assert all(held[key] > 0 for key in found)
