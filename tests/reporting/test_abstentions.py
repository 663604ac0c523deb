import pytest

from selfrag.cli.answer_view import show
from selfrag.records import Answer, Conflict, Event, Option, Passage
from selfrag.reporting.answers import caveat

CARE = Passage("p", "care.md", "Care", "Wipe the screen.")


def abstention(confidence, *candidates, nearest=(CARE,), action="search"):
    trace = Event(action, "", candidates=candidates), Event("abstain", "")
    return Answer("", True, confidence, 0.0, nearest=nearest, trace=trace)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (
            abstention(0.95, Option("Wipe it.", CARE, relevance=0.9)),
            "The best answer was withheld: its confidence (0.95)",
        ),
        (abstention(0.3), "The best answer was withheld: its confidence (0.30)"),
        (abstention(0.4, Option("Wipe it.", CARE, relevance=0.1)), "The best answer was withheld"),
        (abstention(0.1, Option("Wipe it.", CARE, relevance=0.1)), "The documents do not seem to answer this."),
        (
            abstention(0.1, Option("Wipe it.", CARE, conflict=Conflict("Never wipe it.", "Memo", 0.9))),
            'The best answer was withheld: it may contradict the verified fact "Never wipe it."',
        ),
        (abstention(0.0, nearest=()), "The search found no passage."),
        (abstention(0.0, Option("I don't know.", CARE, "it declines to answer")), "The model read the nearest"),
        (
            abstention(0.0, Option("Wipe it 3 times.", CARE, "the passage lacks the number 3")),
            "No answer that the model drafted passed the checks. The best was rejected because the passage lacks",
        ),
        (abstention(0.0, nearest=(), action="no-search"), "The model had nothing to say"),
        (abstention(0.0, nearest=(), action="feedback"), "An accepted correction"),
    ],
)
def test_an_abstention_gives_its_own_reason_in_the_terminal_too(capsys, answer, reason):
    said = caveat(answer)
    assert said.text.startswith(reason) and not said.doubtful
    show(answer)
    assert f"I don't know. {said.text}" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("filtered", [True, False])
def test_an_empty_search_blames_a_filter_only_if_there_may_be_one(filtered):
    assert ("filter" in caveat(abstention(0.0, nearest=()), filtered=filtered).text) == filtered
