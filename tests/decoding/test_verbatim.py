from types import SimpleNamespace

import pytest

from selfrag import tokens
from selfrag.decoding.beam import Decoder
from selfrag.decoding.verbatim import verbatim
from selfrag.evaluation.candidates import choices
from selfrag.records import Hit, Passage, Query, Segment
from selfrag.segments import Candidate, Step
from selfrag.settings.schema import DecodingSettings

SENTENCES = [
    "You can tune the sound.",
    "Go to Settings > Sound > Expert Settings and pick a mode.",
    "The mode applies to the present source alone.",
    "Some models lack it.",
]
PASSAGE, OTHER = (
    Passage("a", "tv", "Sound", " ".join(SENTENCES)),
    Passage("b", "tv", "Reset", "Hold the power key down."),
)
GARBLED = "Go to Settings > Speaker > Speaker > Expert Settings and pick a mode."


def texts(*written, whole=False, permits=lambda *_: True):
    segments, events = verbatim([Segment(t, True, 0.5, 0.2, p) for t, p in written], permits, whole=whole)
    return [segment.text for segment in segments], len(events)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ([(GARBLED, PASSAGE)], ([SENTENCES[1]], 1)),
        ([(SENTENCES[2], PASSAGE)], ([SENTENCES[2]], 0)),
        ([(GARBLED, PASSAGE), ("Some models lack", PASSAGE)], ([" ".join(SENTENCES[1:])], 1)),
        ([(GARBLED, PASSAGE), ("Hold the power key", OTHER), (GARBLED, PASSAGE)], ([SENTENCES[1], OTHER.text], 2)),
        ([("Yes", PASSAGE), ("You are welcome.", None)], (["Yes", "You are welcome."], 0)),
    ],
)
def test_an_answer_becomes_the_sentences_that_it_draws_on(written, expected):
    assert texts(*written) == expected


def test_a_doubted_answer_quotes_its_first_passage_whole():
    assert texts((GARBLED, PASSAGE), (OTHER.text, OTHER), whole=True) == ([PASSAGE.text, OTHER.text], 1)


def test_a_quote_that_contradicts_a_fact_is_not_given():
    assert texts((GARBLED, PASSAGE), whole=True, permits=lambda *_: False) == ([GARBLED], 0)


def test_the_plugins_rules_read_the_quote_and_a_low_isuse_counts_only_under_its_weight():
    def segments(requests):
        step = Step(tokens.RETRIEVAL, GARBLED, PASSAGE, tokens.RELEVANT, tokens.FULLY)
        return [Candidate(step, -0.1, (0.1, 0.9), (1, 0, 0), (0.6, 0, 0, 0, 0.4), None) for _ in requests]

    generator = SimpleNamespace(gates=lambda texts: [(0, 1, 0)] * len(texts), segments=segments)
    retriever = SimpleNamespace(retrieve=lambda queries, k: [[Hit(PASSAGE, 1.0, 1.0)] for _ in queries])
    decoder = Decoder(generator, retriever, verify=lambda text, _: ["no such menu"] * ("Speaker" in text))

    def answer(**settings):
        return decoder.decode([Query("How do I pick a sound mode?")], DecodingSettings(**settings))[0].answer.answer

    assert (answer(), answer(verbatim=True, w_use=0), answer(verbatim=True)) == ("", SENTENCES[1], PASSAGE.text)
    (choice,) = choices(decoder, [Query("How do I pick a sound mode?")], DecodingSettings(verbatim=True, w_use=0))
    assert choice.text(choice.chosen) == choice.text(choice.candidates[0]) == SENTENCES[1]
