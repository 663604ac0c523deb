import pytest

from selfrag.cli.answer_view import show
from selfrag.records import Answer, Event, Passage, Segment
from selfrag.reporting.answers import Caveat, caveat, marked_segments
from selfrag.settings.schema import Settings

CARE = Passage("p", "care.md", "Care", "Wipe the screen.")


def cited(confidence, support, text="Wipe it."):
    return Answer(text, False, confidence, 0.0, (Segment(text, True, 0.9, support, CARE),))


@pytest.mark.parametrize(
    ("wrong_cost", "confidence", "doubtful"), [(2, 0.64, True), (2, 0.65, False), (0, 0.19, True), (0, 0.2, False)]
)
def test_low_confidence_depends_on_how_abstention_was_set(capsys, wrong_cost, confidence, doubtful):
    settings = Settings(tune={"wrong_cost": wrong_cost})
    assert caveat(cited(confidence, 0.9), settings).doubtful == doubtful
    show(cited(confidence, 0.9), settings)
    assert (f"Doubtful: confidence is low ({confidence:.2f})." in capsys.readouterr().out) == doubtful


def test_an_unsupported_segment_is_doubtful_at_any_confidence():
    assert caveat(cited(0.9, 0.0, "Wipe it with Windex."), Settings()) == Caveat(
        'Doubtful: its source does not support it (the passage lacks the name "Windex"). '
        "Check it before you rely on it.",
        True,
    )
    assert caveat(cited(0.9, 0.5), Settings()) == caveat(cited(0.9, None), Settings()) == Caveat()


def test_a_greeting_rests_on_no_document_and_is_not_doubtful():
    segments, trace = (Segment("Hello!", False, None, None, None),), (Event("no-search", ""),)
    greeting = Answer("Hello!", False, 0.1, 0.0, segments, trace=trace)
    assert caveat(greeting, Settings()) == Caveat("This reply rests on no document.", False)
    assert marked_segments(greeting) == (["Hello!"], [])
