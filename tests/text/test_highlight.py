import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.text.highlight import supporting_spans

PASSAGE = "The family has nine species. Most of the species infect birds, and one of the nine infects pigs."


@pytest.mark.parametrize(
    ("sentence", "marked"),
    [
        ("Nine", ["nine"]),
        ("It has nine species, which infect birds.", ["has nine species", "infect birds"]),
        ("None of the cats.", []),
    ],
)
def test_shared_runs_are_marked_but_not_little_words(sentence, marked):
    assert [PASSAGE[start:end] for start, end in supporting_spans(sentence, PASSAGE)] == marked


@settings(derandomize=True, max_examples=200)
@given(st.text("ab İß東 .", max_size=20), st.text("ab İß東 .", max_size=40))
def test_spans_are_in_order_and_within_the_passage(sentence, passage):
    edges = [edge for span in supporting_spans(sentence, passage) for edge in span]
    assert edges == sorted(set(edges)) and all(0 <= edge <= len(passage) for edge in edges)
