import pytest

from selfrag.search.analysis import Analysis
from selfrag.settings.schema import IndexSettings
from selfrag.text.words import terms


def test_short_words_stay_and_question_words_go():
    assert terms("What is HIV?") == {"hiv"}
    assert terms("Who funds the WHO?") == {"fund", "who"}
    assert terms("booked lockers") == terms("Booking a locker") != terms("bookshop lockers")


@pytest.mark.parametrize(
    "text", ["Can I renew the café's 2 permits?", "How does IT reset passwords", "東京 trains", ""]
)
def test_terms_are_those_that_the_index_searches_for(text):
    index = Analysis(IndexSettings())
    assert terms(text) == {index.term(word) for word in index.words(text) if not index.is_query_stopword(word)}
