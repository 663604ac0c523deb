import pytest

from selfrag.text.refusals import is_refusal


@pytest.mark.parametrize(
    "text",
    [
        "I don't know.",
        "I don’t know",
        "Sorry, I cannot answer that.",
        "The passage does not provide information on the size of the lockers.",
        "No, there is no family discount mentioned in the passage.",
        "The wattage is not specified in the given text.",
        "There is no mention of dogs in the passage.",
    ],
)
def test_a_refusal_is_recognised(text):
    assert is_refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        "No, you do not have to log your breaks.",
        "No, the passage states that members must be sixteen or over.",
        "Phones are not provided by the help desk.",
        "If you don't know your password, reset it.",
        "Unknown devices are blocked.",
        "",
    ],
)
def test_a_negative_answer_is_no_refusal(text):
    assert not is_refusal(text)
