import pytest

from selfrag.text.alterations import alterations

DOSE = "Adults take 5 mg per day. Refunds take 5 to 10 days."
TIMES = "Refunds take 5 days and shipping takes 14 days."
FOUNDERS = "The clinic was founded by Alice Smith. The school was founded by Bob Jones."
PLANS = "Plan: Basic | Price: 3 euros | Support: email\n\nPlan: Pro | Price: 9 euros | Support: phone"
POSTAGE = (
    "|Region|Service|Price|\n|-|-|-|\n|Europe|Standard|5 euros|\n|Europe|Express|12 euros|\n|Asia|Express|31 euros|"
)
BREAKS = "We do not track hours, nor do we ask you to log your breaks. Lockers are cleaned daily."


@pytest.mark.parametrize(
    ("passage", "question", "sentence", "words", "kind"),
    [
        (DOSE, "", "Adults take 50 mg per day.", "50", "number"),
        (TIMES, "", "Refunds take 14 days.", "14 days", "number"),
        (DOSE, "", "Adults take 5 g per day.", "5 g per day", "unit"),
        (DOSE, "", "Adults take five milligrams a week.", "five milligrams a week", "unit"),
        (DOSE, "", "Refunds take up to 10 weeks.", "10 weeks", "unit"),
        (PLANS, "", "It is $3.", "$3", "unit"),
        (FOUNDERS, "", "The clinic was founded by José Núñez.", "José Núñez", "name"),
        (FOUNDERS, "", "The clinic was founded by Bob Jones.", "Bob Jones", "name"),
        (BREAKS, "", "Lockers aren't cleaned daily.", "aren't", "negation"),
        (BREAKS, "", "We ask you to log your breaks.", "We ask you to log your breaks", "negation"),
        (PLANS, "", "Basic costs 9 euros.", "9", "row"),
        (PLANS, "What support does Basic have?", "By phone.", "phone", "row"),
        (POSTAGE, "How much is express to Asia?", "12 euros", "12", "row"),
        (POSTAGE, "", "Express to Europe is 12 euros, and express to Asia is 5 euros.", "5", "row"),
    ],
)
def test_a_changed_fact_is_marked(passage, question, sentence, words, kind):
    marks = alterations(sentence, passage, question)
    assert [(sentence[mark.start : mark.end], mark.kind) for mark in marks] == [(words, kind)]


@pytest.mark.parametrize(
    ("passage", "question", "sentence"),
    [
        (DOSE, "", "Adults take five milligrams daily."),
        (DOSE, "", "Refunds take at least 5 business days."),
        (TIMES, "", "Shipping takes 14 days, while refunds take 5 days."),
        ("Refunds take 5 days, or 9 days from abroad.", "", "Refunds take 9 days."),
        (FOUNDERS, "", "The school was founded by Bob Jones."),
        (BREAKS, "", "You don't log your breaks."),
        (BREAKS, "", "If lockers are not cleaned, say so."),
        ("Do not bring food, drinks or large bags.", "", "No large bags."),
        ("Avoid feeding the ducks.", "", "Do not feed the ducks."),
        ("People who do not smoke live longer.", "", "People live longer."),
        (PLANS, "What does Basic cost?", "Basic is 3 euros and Pro is 9 euros."),
        (PLANS, "Is Basic 9 euros?", "No, it is 3 euros."),
        (PLANS, "What does Basic cost?", "Pro costs 9 euros."),
        (PLANS, "", "Basic is not 9 euros."),
        (POSTAGE, "How much is express to Asia?", "31 euros"),
        (POSTAGE, "How much is express?", "12 euros"),
        ("|\n| |\na | b", "", "It is a."),
    ],
)
def test_a_faithful_sentence_is_not(passage, question, sentence):
    assert alterations(sentence, passage, question) == []
