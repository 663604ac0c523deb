import pytest

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.grader import Grader
from selfrag.metrics import exact_match, token_f1
from selfrag.records import Question

F1 = Scorer("f1", token_f1)
BREAKS = "Do I have to log my breaks?"
RETURNS = "How long do I have to return a kettle?"
BRIDGE = (
    "The bridge was designed by Ada Mills and Tom Reed, who had won a competition that the harbour board held after "
    "a storm destroyed the ferry pier."
)


def grade(question, gold, answer, grader=None):
    return (grader or Grader(F1)).grade([answer], [Question("1", question, (gold,) if gold else ())])[0]


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        (RETURNS, "14 days", "You have fourteen days to return a kettle.", "You have 30 days to return a kettle."),
        (
            RETURNS,
            "You have 14 days to return a kettle by post.",
            "14 days",
            "You have days to return a kettle by post.",
        ),
        ("What is the fee?", "$2,500.50", "The fee is 2500.5 dollars.", "The fee is $2,500."),
        ("What is the dose?", "between 3 and 6 mg", "It is 3-6 mg.", "It is between 3 and 9 mg."),
        ("What does oil do?", "reducing friction", "Oil reduces friction.", "Oil doesn't reduce friction."),
        ("What is in it?", "flour, eggs, milk, salt and sugar", "Flour, eggs, milk and sugar.", "It has salt."),
        (
            "Who signs leave forms?",
            "Leave forms are signed by your manager.",
            "Your manager.",
            "Leave forms are signed.",
        ),
        ("Is it tea or coffee?", "coffee", "It is coffee.", "It is tea or coffee."),
        ("Which class?", "S3", "It is S3.", "It is M3."),
        ("Which option?", "A", "A.", "B."),
        ("首都はどこですか", "東京", "東京です", "大阪です"),
        ("who designed the bridge", BRIDGE, "Ada Mills and Tom Reed designed it.", "The bridge was designed."),
        (
            "who designed the bridge",
            BRIDGE,
            "Ada Mills and Tom Reed.",
            "Jo Finch, who had won a competition of the board.",
        ),
        (
            "who designed the bridge",
            BRIDGE,
            "It was Ada Mills and Tom Reed.",
            "The bridge carries four lanes of traffic.",
        ),
        (BREAKS, "No", "No, we do not ask that.", "Yes."),
        (BREAKS, "no", "You don't have to log your breaks.", "You have to log your breaks."),
        (BREAKS, "No. We do not ask you to log them.", "Nor do we ask you to log breaks.", "We ask you to log breaks."),
        (BREAKS, "Yes. Log each one in the app.", "Breaks must be logged.", "The canteen opens at noon."),
        ("Is parking free?", "No, it costs 5 euros.", "Parking costs five euros.", "Parking is free."),
        ("Who may enter?", "No one under 18", "No one under eighteen may enter.", "No."),
    ],
)
def test_an_answer_is_right_when_it_states_the_gold_one_and_nothing_against_it(question, gold, right, wrong):
    assert (grade(question, gold, right), grade(question, gold, wrong)) == ("right", "wrong")


def test_any_answer_to_an_unanswerable_question_is_wrong_and_a_refusal_is_refused():
    assert [grade(RETURNS, "", answer) for answer in ("14 days", "", "I don't know.")] == [
        "wrong",
        "refused",
        "refused",
    ]
    assert grade(RETURNS, "14 days", " ") == "refused"


def test_a_copied_passage_is_wrong_where_the_gold_answer_is_short():
    assert [grade(RETURNS, "14 days", "14 days" + " and more" * n) for n in (29, 30)] == ["right", "wrong"]


def test_the_plugins_normal_form_applies():
    scorer = Scorer("f1", token_f1, lambda text: text.replace("TB", "tuberculosis"))
    assert [grade("Which disease?", "tuberculosis", "It is TB.", g) for g in (Grader(scorer), None)] == [
        "right",
        "wrong",
    ]


def test_a_closed_answer_must_equal_the_gold_one():
    grader = Grader(Scorer("accuracy", exact_match), closed=True)
    assert [grade("?", "not supported", answer, grader) for answer in ("not supported", "supported")] == [
        "right",
        "wrong",
    ]


@pytest.mark.parametrize(("probability", "expected"), [(0.9, "right"), (0.1, "wrong")])
def test_the_judge_reads_only_what_the_words_leave_in_doubt(probability, expected):
    asked = []
    grader = Grader(F1, lambda pairs: asked.extend(pairs) or [probability] * len(pairs))
    answers = ["Talk to a doctor.", "Consult a doctor.", "Drink water.", "Consult a doctor."]
    grades = grader.grade(answers, [Question("1", "What should I do?", ("talk to your doctor",))] * 4)
    assert grades == ["right", expected, "wrong", expected]
    assert asked == [("Consult a doctor.", "What should I do? talk to your doctor")]
