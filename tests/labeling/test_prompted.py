import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.domain.prompts import Prompts
from selfrag.labeling.prompted import PromptedTeacher, read_label
from selfrag.records import Case
from selfrag.tokens import FULLY, GROUPS, IRRELEVANT, NO_SUPPORT, RELEVANT

FORMS = ["{}", " {}.\n", "Label: {}", "**Label:** {}", "Label:\n{}", "**{}**", '"{}"', "{}\nIt is not relevant here."]


class ScriptedChat:
    """Replies by the instruction in the prompt and the attempt."""

    def __init__(self, **replies):
        self.replies = replies
        self.asked = []

    def complete(self, prompts, *, max_tokens, attempt=0, label=""):
        names = [next(name for name in self.replies if f"Request: {name}\n" in prompt) for prompt in prompts]
        self.asked.append(names)
        return [self.replies[name][attempt] for name in names]


@pytest.mark.parametrize(("group", "label"), [(group, label) for group in GROUPS for label in GROUPS[group]])
def test_a_label_is_read_in_any_usual_form_and_only_for_its_group(group, label):
    for form in FORMS:
        for spelling in (label, label[1:-1], label.upper(), label[1:-1].lower().replace(":", ": ")):
            reply = form.format(spelling)
            assert {g: read_label(reply, g) for g in GROUPS} == dict.fromkeys(GROUPS) | {group: label}, reply


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "not relevant",
        "Not [Relevant]",
        "Relevant?",
        "Relevant: no",
        "~~Relevant~~",
        "[Relevant] [Irrelevant]",
        "[Irrelevant], [Relevant]",
        "Relevant\nIrrelevant",
        "[Relevant]\nOn second thought, [Irrelevant].",
        "[Relevant]\n[Utility:5]",
        "The passage is relevant.",
        "Let me think.\n[Relevant]",
    ],
)
def test_prose_doubt_and_several_labels_are_no_label(reply):
    assert read_label(reply, "relevance") is None


def test_grades_and_support_are_never_guessed():
    assert [read_label(reply, "utility") for reply in ("4", "[Utility:6]", "Utility:45", "Utility:4.5")] == [None] * 4
    assert read_label("Not fully supported", "support") is None
    assert read_label("No support", "support") == NO_SUPPORT


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(), st.sampled_from(["Irrelevant", "not relevant", "non-relevant"]), st.text())
def test_a_denial_is_never_read_as_relevant(before, denial, after):
    assert read_label(before + denial + after, "relevance") != RELEVANT


def test_unclear_replies_are_retried_then_dropped_and_gold_is_never_asked(tmp_path):
    chat = ScriptedChat(clear=["Irrelevant"], late=[FULLY, "Hmm.", RELEVANT], never=["Yes", FULLY, "Perhaps", RELEVANT])
    cases = [Case("relevance", name, "Text.") for name in ("never", "clear", "late")]
    cases.insert(1, Case("support", "known", gold=FULLY))
    assert PromptedTeacher(chat, Prompts(tmp_path), 2).label(cases) == [None, FULLY, IRRELEVANT, RELEVANT]
    assert chat.asked == [["never", "clear", "late"], ["never", "late"], ["never", "late"]]
