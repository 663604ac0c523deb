import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.text.quotes import LONG, MARGIN, SHORT, best_quote, quotable_spans


def parts(text):
    return [text[start:end] for start, end in quotable_spans(text)]


def quote(text, best, close=None, limits=SHORT):
    scores = [{best: 9.0, close: 9.0 - MARGIN / 2}.get(index, -9.0) for index in range(len(parts(text)))]
    return best_quote(text, quotable_spans(text), scores, limits)[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask Dr. Lee. She signs it.", ["Ask Dr. Lee.", "She signs it."]),
        ("Peter M. Blau wrote it. Others read it.", ["Peter M. Blau wrote it.", "Others read it."]),
        ("naps help, e.g. at noon. coffee does not.", ["naps help, e.g. at noon.", "coffee does not."]),
        ("Use approx. ten drops.", ["Use approx. ten drops."]),
        ("1. Open the lid.\n2. Fill it.", ["1. Open the lid.", "2. Fill it."]),
        ("Plan: Pro | Price: 9\n---\nPlan: Max | Price: 20", ["Plan: Pro | Price: 9", "Plan: Max | Price: 20"]),
    ],
)
def test_a_passage_is_cut_where_a_reader_would(text, expected):
    assert parts(text) == expected


def test_a_close_second_sentence_joins_in_the_passages_order_and_a_distant_one_does_not():
    text = "Vans cost 40 a day. Trailers cost 15. The deposit is 200."
    assert quote(text, 2) == "The deposit is 200."
    assert quote(text, 2, close=0) == "Vans cost 40 a day. The deposit is 200."


def test_a_sentence_brings_what_it_refers_to_and_its_exception():
    text = "We sell kettles. Kettles have a warranty. It lasts two years. However, limescale is excluded. Call us."
    assert quote(text, 2) == "Kettles have a warranty. It lasts two years. However, limescale is excluded."


def test_a_sentence_that_refers_back_is_never_put_after_another_one():
    text = "Dogs are welcome. Smoking needs a permit. This costs 20 euros."
    assert quote(text, 0, close=2) == "Dogs are welcome."


def test_a_heading_a_question_or_a_lead_in_is_answered_by_what_follows():
    assert quote("To descale it:\n1. Add vinegar.\n2. Boil.", 0) == "To descale it:\n1. Add vinegar.\n2. Boil."
    assert quote("Can I pause my plan?\nYou can pause it for a month.", 0) == "You can pause it for a month."
    assert quote("Refunds take five days.\nExchanges", 1) == "Refunds take five days."
    assert quote("Never cut:\nPVC\nGlass\nClean the lens weekly.", 0) == "Never cut:\nPVC\nGlass"
    assert quote("See the following:", 0) == ""


def test_a_procedure_that_is_cut_says_so():
    text = "\n".join(f"{n}. Turn the dial by one more notch, and wait." for n in range(1, 10))
    assert quote(text, 0).endswith("5. Turn the dial by one more notch, and wait. …")
    assert quote(text, 0, limits=LONG) == text


def test_a_table_row_stands_alone_and_a_pointer_comes_last():
    assert quote("Plan: Pro | Price: 9\nPlan: Max | Price: 20", 1, close=0) == "Plan: Max | Price: 20"
    assert quote("Backups run nightly. For more information, see Backups.", 1) == "Backups run nightly."


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["It", "Van", "not", "1.", "2)", "a.", "b?", "c:", "|", "\n", "-"])), st.randoms())
def test_a_quote_has_only_the_passages_words_in_their_order(pieces, rng):
    text = " ".join(pieces)
    spans = quotable_spans(text)
    _, quoted = best_quote(text, spans, [rng.uniform(-9, 9) for _ in spans])
    source = iter(text.lower().split())
    assert all(word in source for word in quoted.lower().removesuffix("…").split())
