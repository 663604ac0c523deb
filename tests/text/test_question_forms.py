"""The wording rules behind conversations and longer answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.text.question_forms import compared_sides, form_of, parts_of
from selfrag.text.quotes import Limits, best_quote, quotable_spans
from selfrag.text.references import fragment_of, refers_back, with_fragment
from selfrag.text.small_talk import small_talk_kind, without_small_talk


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Hi there, how are you?", "greeting"),
        ("No, that’s not right.", "complaint"),
        ("thanks but this doesn't help", ""),
        ("ok thank you so much", "thanks"),
        ("What can you do?", "identity"),
        ("Hi, what is wrong with my printer?", ""),
        ("What can you do about noise?", ""),
        ("HIV", ""),
        ("?", ""),
    ],
)
def test_small_talk_is_a_whole_message_of_remarks(message, kind):
    assert small_talk_kind(message) == kind


def test_opening_remarks_are_dropped():
    assert without_small_talk("OK, thanks! And the price, please?") == "And the price, please?"


@pytest.mark.parametrize(
    ("question", "parts"),
    [
        ("What is Plus, and how much does it cost?", ("What is Plus?", "How much does it cost?")),
        ("Is the gym open? Also, who runs the sauna?", ("Is the gym open?", "Who runs the sauna?")),
        ("When and where was the bridge built?", None),
        ("What are the terms and conditions?", None),
        ("Can I bring a dog? If so, where?", None),
        ("What is the difference between what is billed and what is used?", None),
    ],
)
def test_parts(question, parts):
    assert parts_of(question) == (parts or (question,))


@pytest.mark.parametrize(
    ("question", "sides"),
    [
        ("What is the difference between the Basic and Team plans?", ("the Basic plans", "Team plans")),
        ("How does the price of tea compare to that of coffee?", ("the price of tea", "the price of coffee")),
        ("Which is heavier, the drill or the saw?", ("the drill is heavier", "the saw is heavier")),
        ("What is a saw?", ()),
    ],
)
def test_sides(question, sides):
    assert compared_sides(question) == sides


def test_forms():
    questions = "How many days?", "How do I pay?", "Explain the fees", "Why is it late?", "Can I pay by card?"
    assert list(map(form_of, questions)) == ["fact", "procedure", "broad", "open", "fact"]


def test_a_pronoun_may_need_no_earlier_turn():
    assert refers_back("Is it free?") and refers_back("Who runs those courses?")
    assert not any(map(refers_back, ["Is it possible to pay by card?", "Who runs IT?", "Is there a gym?"]))


@pytest.mark.parametrize(
    ("last", "follow_up", "standalone"),
    [
        ("When do you open on weekdays?", "And on holidays?", "When do you open on holidays?"),
        ("What does the Basic plan cost?", "What about the Team plan?", "What does the Team plan cost?"),
        ("What was the fee in 2019?", "How about 2021?", "What was the fee in 2021?"),
        ("How big is the kettle?", "What about the warranty?", ""),
    ],
)
def test_a_fragment_replaces_its_counterpart(last, follow_up, standalone):
    assert with_fragment(last, fragment_of(follow_up), ()) == standalone


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["Do this:", "1. Go. Wait.", "2. Stop", "- a b", "Fine.", "```\nx = 1\n  Y. Z\n```"])),
    st.data(),
)
def test_a_quote_never_cuts_a_code_block(lines, data):
    spans = quotable_spans(text := "\n".join(lines))
    scores = [data.draw(st.integers(0, 9)) for _ in spans]
    _, quote = best_quote(text, spans, scores, Limits(2, 8, data.draw(st.booleans())))
    assert quote.count("```") == 2 * f"\n{quote.removesuffix(' …')}\n".replace("```\n```", "```\n\n```").count(
        "\n```\nx = 1\n  Y. Z\n```\n"
    )
