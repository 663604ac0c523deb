import shutil

import pytest

from selfrag import tokens
from selfrag.domain.prompts import GENERIC, Prompts
from selfrag.labeling.cases import Labelled
from selfrag.labeling.rubric import Rubric, Rule, added_examples, added_rules
from selfrag.labeling.teachers import open_rubric
from selfrag.models.critic import Critic
from selfrag.records import Case
from selfrag.settings.schema import Settings
from selfrag.training.critic import train_critic

WORST, BEST = tokens.UTILITY[0], tokens.UTILITY[4]
LINE = "[Utility:1]: it is off the topic, empty or unreadable."


def edited(folder, group, old, new):
    path = shutil.copytree(GENERIC, folder / "prompts") / f"{group}.jinja"
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
    return Prompts(folder)


def test_the_generic_prompts_add_nothing(tmp_path):
    prompts = edited(tmp_path, "utility", LINE, LINE)
    assert (added_rules(prompts), added_examples(prompts)) == ([], [])


@pytest.mark.parametrize(
    "line",
    [
        f"{LINE} It states a price.",
        f"{LINE[:-1]}, or it states a price.",
        f"{LINE[:-1]}; also if the answer states a price",
        "[Utility:1]: it states a price.",
        f"{LINE}\n- **[utility:1]** - The answer states a price.",
    ],
)
def test_a_condition_is_a_rule_however_it_is_added(tmp_path, line):
    assert added_rules(edited(tmp_path, "utility", LINE, line)) == [
        Rule(WORST, "sentence", "The answer states a price.")
    ]


def test_a_condition_that_compares_two_texts_makes_no_rule(tmp_path):
    assert added_rules(edited(tmp_path, "utility", LINE, f"{LINE} The amount or date differs. It lacks a step.")) == []


def test_a_condition_is_about_the_field_that_it_names(tmp_path):
    line = "[Partially supported]: "
    prompts = edited(tmp_path, "support", line, f"{line}the passage is a draft. ")
    assert added_rules(prompts) == [Rule(tokens.PARTIALLY, "passage", "The passage is a draft.")]


def test_an_added_example_is_a_labelled_case(tmp_path):
    example = "Request: Who signs?\nPassage: Draft: the dean signs.\nLabel: [Irrelevant]\n\nThe case to judge"
    assert added_examples(edited(tmp_path, "relevance", "The case to judge", example)) == [
        Labelled(Case("relevance", "Who signs?", "Draft: the dean signs."), tokens.IRRELEVANT, False)
    ]


def test_a_rule_never_raises_a_grade_nor_touches_another_group():
    rubric = Rubric([Rule(tokens.UTILITY[2], "sentence", "It is.")], lambda pairs: [1.0] * len(pairs))
    cases = [Case(group, "Why?", sentence="So.") for group in ("utility", "utility", "support")]
    assert rubric.apply(cases, [WORST, BEST, tokens.FULLY]) == [WORST, tokens.UTILITY[2], tokens.FULLY]
    assert rubric.changed.total() == 1


def answers_about(things):
    return [
        Case("utility", f"Tell me about the {thing}.", sentence=sentence)
        for number, thing in enumerate(things.split(), 12)
        for sentence in (f"The {thing} costs {number} euros a month.", f"The {thing} is in room {number}.")
    ]


def test_editing_a_rubric_changes_the_labels_and_the_trained_grades_as_it_asks(tmp_path):
    settings = Settings(critic={"min_steps": 24, "learning_rate": 0.005}, training={"precision": "float32"})
    cases, unseen = (
        answers_about("locker shelf drill lathe saw kiln bench oven loom press"),
        answers_about("desk easel"),
    )
    rules = added_rules(edited(tmp_path, "utility", LINE, f"{LINE} It states a price."))
    labels = open_rubric(rules, settings).apply(cases, [BEST] * len(cases))
    assert labels == [WORST, BEST] * 10
    for name, taught, expected in (("before", [BEST] * 20, [BEST] * 4), ("after", labels, [WORST, BEST] * 2)):
        rows = [Labelled(case, label, place < 2) for place, (case, label) in enumerate(zip(cases, taught, strict=True))]
        train_critic("utility", rows, settings, tmp_path / name)
        assert Critic(tmp_path / name, settings.critic, "cpu").label(unseen) == expected
