import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.text.dates import MONTHS
from selfrag.text.grounding import Mention, ungrounded, unsupported_mentions

seeded = settings(max_examples=200, derandomize=True, deadline=None)
PIECES = "May may 1 2nd 3.5 1,000 , . - − : / ( ) \\ \n twenty one million twice Acme U.S. AWS's é ٣ ½ İ 2020 of Mon to"
texts = st.lists(st.sampled_from([*PIECES.split(" "), " ", " ", " ", " "]), max_size=24).map("".join) | st.text()


@pytest.mark.parametrize(
    ("sentence", "passage"),
    [
        ("You get two keys.", "You get 2 keys."),
        ("It holds 25, or 250 at most.", "twenty-five, or two hundred and fifty"),
        ("It costs 1,000, not 3.5.", "it costs 1 , 000 , not 3 . 5"),
        ("It costs 1 , 000.", "It costs 1000."),
        ("It costs 1000.", "It costs 1,000."),
        ("It has 3 million users.", "3,000,000 users"),
        ("It is the third, on the thirteenth.", "3rd, on the 13th"),
        ("It is version 5, twice.", r"version 5\.0, 2 times"),
        ("Keep it at -5 degrees.", "Keep it at −5 degrees."),
        ("It takes 7 to 9 hours, or 10-12.", "7–9 hours, or between 10 and 12"),
        ("It ran until 1995.", "1990–95"),
        ("It shuts at 5 pm and opens at 9:00.", "open 09:00 to 17:00"),
        ("1. Open it. 2. Close the one that is left.", "open it and close it"),
        ("First, pick from three sizes: small, medium and large.", "small, medium or large"),
        ("It takes one hour.", "It takes an hour."),
        ("It opened on May 1, 2020.", "opened 1st may 2020"),
        ("It opened on 3 September 2020.", "Sept. 3 , 2020"),
        ("It opened on September 3rd.", "2020-09-03"),
        ("It is open on Tuesdays.", "Open Mon–Fri."),
        ("Children under 5 may enter.", "under five"),
        ("Ask Acme's office in Zürich about Wi-Fi.", "acme office , zurich , wifi"),
        ("The WiFi of the Smiths.", "smith has wi - fi"),
        ("It is run by the CDC.", "Centers for Disease Control"),
        ("Use Amazon Web Services in the U.S.", "Use AWS in the United States."),
        ("However, see Booking Machines. Typically I do.", "You can book a machine."),
        ("He is Italian.", "born in Italy"),
        ("Use EC2.", r"use ec2\."),
    ],
)
def test_another_form_of_the_same_is_grounded(sentence, passage):
    assert ungrounded(sentence, passage) == []


@pytest.mark.parametrize(
    ("sentence", "passage", "text", "kind"),
    [
        ("A locker costs 9 euros.", "A locker costs 5 euros, or 19 with a key.", "9", "number"),
        ("Five hours.", "Up to four hours.", "Five", "number"),
        ("14.", "Within 30 days.", "14", "number"),
        ("It takes one week.", "It takes two weeks.", "one", "number"),
        ("It is 3.5.", "It is 3 or 5.", "3.5", "number"),
        ("It has 3 million.", "It has 3 billion.", "3 million", "number"),
        ("Keep it at -5.", "Keep it at 5.", "-5", "number"),
        ("It is due on May 2.", "It is due on May 1, in 2 copies.", "May 2", "date"),
        ("It was 1 May 2020.", "May 1, 2019, and again in 2020", "1 May 2020", "date"),
        ("It is open on Sunday.", "Open Monday to Friday.", "Sunday", "date"),
        ("It was built by Jane Doe.", "It was built by John Smith.", "Jane Doe", "name"),
        ("It is in Austria.", "It is in Australia.", "Austria", "name"),
        ("PVC is banned.", "Acrylic is allowed.", "PVC", "name"),
        ("Use EC2.", "Use S3.", "EC2", "name"),
    ],
)
def test_what_the_passage_lacks_is_named(sentence, passage, text, kind):
    assert ungrounded(sentence, passage) == [Mention(text, kind)]


@pytest.mark.parametrize(
    ("sentence", "lacks"),
    [
        ("No, you cannot book for five hours.", []),
        ("No, not for five hours, only for six.", ["six"]),
        ("Yes, you can book for five hours.", ["five"]),
        ("No more than five hours.", ["five"]),
    ],
)
def test_only_a_denial_may_repeat_the_questions_number(sentence, lacks):
    found = unsupported_mentions(sentence, "Book for up to four hours.", "can i book for 5 hours")
    assert [mention.text for mention in found] == lacks


@seeded
@given(texts, texts)
def test_any_text_is_grounded_in_a_passage_that_quotes_it(text, other):
    assert ungrounded(text, text) == []
    assert all(mention.text for mention in ungrounded(text, other))


@seeded
@given(st.integers(0, 10**9), st.integers(0, 10**9), st.sampled_from(["{}", "{:,}", "{}.0"]))
def test_a_number_is_grounded_by_its_value_alone(said, stated, form):
    assert ungrounded(f"It costs {said:,} euros.", f"it costs {form.format(said)} euros") == []
    assert bool(ungrounded(f"It costs {said:,} euros.", f"it costs {form.format(stated)} euros")) == (said != stated)


@seeded
@given(st.sampled_from(MONTHS), st.integers(1, 27), st.sampled_from(["{d} {m}", "{m:.3}. {d}", "the {d}th of {m}"]))
def test_a_date_is_grounded_in_any_order_but_not_by_another_day(month, day, form):
    passage = f"due {form.format(m=month, d=day)} , in {day + 1} copies"
    assert ungrounded(f"It is due on {month.title()} {day}.", passage) == []
    assert [mention.kind for mention in ungrounded(f"It is due on {month.title()} {day + 1}.", passage)] == ["date"]
