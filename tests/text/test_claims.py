import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfrag.text.claims import parsed_claims


@pytest.mark.parametrize(
    ("sentence", "statement"),
    [
        ("Based on the given passages, owls hunt mice (Passage 2).", "owls hunt mice."),
        ("Passage 1 states that owls hunt mice.", "owls hunt mice."),
        ("Owls do not hunt eels, as stated in passage 1.", "Owls do not hunt eels."),
        ("The passages do not say, but owls hunt eels.", "but owls hunt eels."),
        ("Sure, owls hunt eels.", "Sure, owls hunt eels."),
        ("The document is signed by two people.", "The document is signed by two people."),
        ("The 3 fees that every member of the club pays are the following:",) * 2,
        ("Here are the steps that you need to take to feed an owl:", ""),
        ("Unable to answer based on given passages.", ""),
        ("I hope this helps you with your owl!", ""),
    ],
)
def test_only_what_a_sentence_asserts_is_its_statement(sentence, statement):
    assert [claim.statement for claim in parsed_claims(sentence)] == [statement]


@given(
    st.lists(
        st.sampled_from(["Owls", "é", "1.", "[2]", " ", "  ", "\n", "\r", "- ", ".", "Dr.", "Sure", ":", "(passage 1)"])
    )
)
def test_a_claims_assertion_keeps_each_character_in_its_place(parts):
    for claim in parsed_claims("".join(parts)):
        assert all(kept in (written, " ") for kept, written in zip(claim.asserted, claim.text, strict=True))
