import pytest

from selfrag.text.llm_replies import answer_in


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("I don’t know.", ""),
        ("The text does not mention a fee. It describes the card.", ""),
        ("The text is about cards. It is not stated in the text.", ""),
        ("According to the text, cards are free.", "Cards are free."),
        ("**Answer:** iPhones are covered.", "iPhones are covered."),
        ("Cards are free. I don't know what a visa costs.", "Cards are free."),
        ("1. Open it.\n2. Press Reset.", "1. Open it.\n2. Press Reset."),
    ],
)
def test_an_answer_is_what_a_reply_states_before_it_declines(reply, answer):
    assert answer_in(reply) == answer


def test_a_closed_answer_is_one_of_the_choices():
    replies = "Yes, it does.", "The answer is **maybe**.", "It is not a yes.", "I don't know.", "Either yes or no."
    assert [answer_in(reply, ("yes", "no", "maybe")) for reply in replies] == ["yes", "maybe", "", "", ""]
