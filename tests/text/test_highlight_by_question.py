import pytest

from selfrag.text.highlight import supporting_spans

MALARIA = "The parasites multiply in the liver. They then infect blood cells. Hypnozoites stay in the liver for months."


@pytest.mark.parametrize(
    ("question", "start"),
    [
        ("Where do hypnozoites stay?", MALARIA.rindex("in the liver")),
        ("Where do the parasites multiply?", MALARIA.index("in the liver")),
        ("Which blood cells do they infect?", MALARIA.index("in the liver")),
        ("", MALARIA.index("in the liver")),
    ],
)
def test_words_that_stand_twice_are_marked_in_the_sentence_that_the_question_is_about(question, start):
    assert supporting_spans("in the liver", MALARIA, question) == [(start, start + len("in the liver"))]
