from selfrag.files import fingerprint
from selfrag.records import Answer, Passage, Segment
from selfrag.reporting.answers import marked_segments
from selfrag.serving import schemas
from selfrag.serving.sources import sources_of

MALARIA = Passage("m", "m.md", "Malaria", "Parasites multiply in the liver. Hypnozoites stay in the liver for months.")
FACT = Passage(fingerprint("Rest helps."), "a doctor", "", "Rest helps.")


def answer_of(*segments):
    parts = tuple(Segment(text, True, None, None, first, tuple(others)) for text, first, *others in segments)
    return Answer(" ".join(part.text for part in parts), False, 0.9, 0.0, parts)


def test_the_marked_sentence_is_the_one_that_was_asked_about():
    (source,) = sources_of(answer_of(("in the liver", MALARIA)), "Where do hypnozoites stay?")
    source = schemas.Source(**source)
    assert [MALARIA.text[a:b] for a, b in source.sentences] == ["Hypnozoites stay in the liver for months."]
    assert source.marks == [[50, 62]]


def test_each_passage_is_numbered_once_as_in_the_terminal_with_the_marks_of_all_its_segments():
    answer = answer_of(("Parasites multiply", MALARIA), ("```\nRest for months\n```", FACT, MALARIA))
    first, second = sources_of(answer, "")
    assert [(s["number"], s["kind"]) for s in (first, second)] == [(1, "document"), (2, "fact")]
    assert [MALARIA.text[a:b] for a, b in first["marks"]] == ["Parasites multiply", "for months"]
    assert marked_segments(answer)[0] == ["Parasites multiply [1]", "```\nRest for months\n```\n[2][1]"]
