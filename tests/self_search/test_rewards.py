import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.domain.hooks import Hooks
from selfrag.errors import SettingsError
from selfrag.metrics import token_f1
from selfrag.records import Passage, Question
from selfrag.self_search.examples import worked_steps
from selfrag.self_search.rewards import reward_parts
from selfrag.self_search.rules import judge
from selfrag.self_search.steps import STEPS, parse, render

QUESTION, GOLD = "Which bacterium causes cholera?", "Vibrio cholerae"
PLAIN = [
    "bacterium, cholera",
    "See Infections",
    "The bacterium Vibrio cholerae causes cholera.",
    "So it is Vibrio.",
    f"Answer: {GOLD}",
]
MANY = "Salmonella or Listeria or Vibrio cholerae or Shigella or Yersinia"
SEEDED = settings(derandomize=True, max_examples=150, deadline=None)
CONTENT = st.text("ab [_]:\nİ東", max_size=12)


def parts(text, verify=None):
    steps = parse(text)
    return reward_parts(QUESTION, steps, token_f1(steps.answer, GOLD), verify)


def with_steps(**changes):
    return render(
        [
            changes.get(name, text)
            for name, text in zip(("concepts", "memory", "evidence", "synthesis", "verify"), PLAIN, strict=True)
        ]
    )


@SEEDED
@given(st.lists(st.tuples(st.sampled_from(STEPS), CONTENT), max_size=9), CONTENT)
def test_missing_repeated_and_reordered_steps_are_read(rows, head):
    steps = parse(head + "".join(f"[{label}]:{content}" for label, content in rows))
    assert steps.order == tuple(label for label, _ in rows)
    for step in STEPS:
        assert steps[step] == next((text.strip() for label, text in rows if label == step and text.strip()), "")


@SEEDED
@given(
    st.lists(
        st.sampled_from([*(f"[{step}]" for step in STEPS), "[verify]", "Answer:", "no", "12", ". "])
        | st.text(max_size=6)
    ).map(" ".join)
)
def test_no_text_breaks_a_reward_or_forges_a_label(text):
    assert all(0 <= value <= 1 for value in vars(parts(text)).values())
    assert parse(render([text] * 5)).order == STEPS


def test_the_rewards_have_their_stated_weights():
    assert parts(render(PLAIN)).reward(0) == parts(render(PLAIN)).reward(1) == pytest.approx(1)
    wrong = parts(
        with_steps(
            evidence="The bacterium Listeria causes cholera.", synthesis="So it is Listeria.", verify="Answer: Listeria"
        )
    )
    assert (wrong.reward(0), wrong.reward(1)) == pytest.approx((0.5 + 0.2 + 0.3 * 5 / 6, 0.1))
    assert wrong.reward(0.5) == pytest.approx((wrong.reward(0) + 0.1) / 2)
    assert parts(render(PLAIN[:3])).format == 0.6
    assert (parts(GOLD).length, parts(with_steps(memory="Books " * 400)).length) == (0.2, 0.6)


@pytest.mark.parametrize("paper_share", [0, 0.5, 1])
@pytest.mark.parametrize(
    "gamed",
    [
        render([""] * 5) + " " * 200,
        render([QUESTION] * 5),
        render(["According to the sources, the evidence shows"] * 4 + ["Answer: according to experts"]),
        with_steps(verify=f"Answer: {QUESTION}"),
        with_steps(evidence="According to the documents."),
        with_steps(evidence=MANY, verify=f"Answer: {MANY}"),
        with_steps(evidence=MANY, verify=f"Answer: {MANY.replace(' or', ',')}"),
        with_steps(verify=f"Answer: Listeria Answer: {GOLD} Answer: Shigella"),
        render([GOLD] * 5),
        render(PLAIN) * 2,
    ],
)
def test_gaming_scores_below_a_plain_correct_answer(gamed, paper_share):
    assert parts(gamed).reward(paper_share) < parts(render(PLAIN)).reward(paper_share) - 0.01


@pytest.mark.parametrize("filler", ["", QUESTION, "According to the sources"])
def test_labels_around_nothing_score_below_the_bare_answer(filler):
    assert parts(render([filler] * 5)).reward(0) < parts(GOLD).reward(0)


@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ("answers", {"evidence": MANY, "verify": f"Answer: {MANY}"}),
        (
            "cites",
            {"evidence": "A bacterium in water causes cholera.", "synthesis": "So water.", "verify": "Answer: vibrio"},
        ),
        ("names", {"synthesis": "So it is Vibrioo."}),
        ("coherent", {"memory": "the water and " * 9}),
        ("consistent", {"synthesis": "The bacterium Vibrio cholerae never causes cholera."}),
    ],
)
def test_each_general_rule_catches_its_own_fault(rule, changes):
    assert [result.rule for result in judge(QUESTION, parse(with_steps(**changes)), None) if result.failed] == [rule]


def test_a_plugins_rule_counts_and_its_error_is_reported(tmp_path):
    assert parts(render(PLAIN), lambda *_: ["broken"]).rules == pytest.approx(6 / 7)
    (tmp_path / "plugin.py").write_text("def verify(sentence, passage):\n    return 1 / 0\n")
    with pytest.raises(SettingsError, match="line 2: ZeroDivisionError"):
        parts(render(PLAIN), Hooks(tmp_path / "plugin.py").get("verify"))


def test_the_warm_starts_lessons_earn_the_whole_reward():
    passage = Passage("1", "d", "Infections", "Water matters. The bacterium Vibrio cholerae causes cholera. Boil it.")
    assert parts(render(worked_steps(Question("1", QUESTION, (GOLD,)), passage, 40))).reward(0) == pytest.approx(1)
