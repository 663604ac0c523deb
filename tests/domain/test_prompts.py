import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.domain.discovery import bundled_root
from selfrag.domain.prompts import GENERIC, MAX_BYTES, Prompts
from selfrag.errors import SettingsError
from selfrag.records import Case
from selfrag.tokens import GROUPS

SOUND = 'Q: {{ instruction }}\nP: {{ passage }}\nOne of {{ labels | join(" or ") }}\n'
BUILT_IN = Prompts(GENERIC / "no plugin")


@pytest.fixture
def prompts(work):
    def write(text, name="relevance.jinja", encoding="utf-8"):
        (work / "prompts").mkdir(exist_ok=True)
        (work / "prompts" / name).write_bytes(text.encode(encoding))
        return Prompts(work)

    return write


@pytest.mark.parametrize("group", GROUPS)
def test_a_generic_prompt_ends_by_asking_for_one_label(group):
    last = BUILT_IN.render(Case(group, "Why?", "Because.", "", "So.")).splitlines()[-1]
    assert "exactly one" in last
    assert last.endswith(", ".join(GROUPS[group]))


def test_generic_and_bundled_prompts_have_no_problems():
    assert BUILT_IN.problems() == []
    for path in sorted(bundled_root().glob("domains/*/domain.toml")):
        assert Prompts(path.parent).problems() == []


def test_a_plugin_replaces_only_the_prompts_that_it_has(prompts):
    own = prompts(SOUND)
    assert own.render(Case("relevance", "Why?", "So.")) == "Q: Why?\nP: So.\nOne of [Irrelevant] or [Relevant]"
    assert own.render(Case("utility", "Why?")) == BUILT_IN.render(Case("utility", "Why?"))
    assert own.digest != BUILT_IN.digest
    assert own.problems() == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(["{{ 7 * 7 }}", "{% if", "{#", "<script>", "&", "\r\n"]) | st.text()).map("".join))
def test_users_text_stays_text(text):
    assert f"Passage: {text}\n\nReply" in BUILT_IN.render(Case("relevance", "Why?", text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_prompt_is_the_same_however_it_was_saved(prompts, encoding):
    text, case = "판단하라\n" + SOUND, Case("relevance", "Why?", "So.")
    clean = prompts(text)
    expected = clean.digest, clean.render(case)
    saved = prompts(text.replace("\n", "\r\n"), encoding=encoding)
    assert (saved.digest, saved.render(case)) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{% if passage %}", "Fix the Jinja syntax"),
        ("{{ passage | shout }}", "No filter named 'shout'"),
        ("{% if false %}{{ pasage }}{% endif %}", 'unknown variable "pasage". Did you mean "passage"?'),
        ("{{ passage.__class__ }}", 'the sandbox forbids the attribute "__class__"'),
        ('{{ passage["__class__"] }}', "unsafe"),
        ('{{ labels.append("x") }}', "unsafe"),
        ('{% include "other.txt" %}', "cannot read other files"),
        ("{{ labels[5] }}", "no element 5"),
        ("{{ labels | random }}", "No filter named 'random'"),
    ],
)
def test_a_fault_is_reported_with_its_file_and_line(prompts, line, message):
    broken = prompts(SOUND + line)
    [problem] = broken.problems()
    assert "relevance.jinja, line 4: " in problem
    assert message in problem
    with pytest.raises(SettingsError, match="line 4"):
        broken.render(Case("relevance", "Why?", "So."))


def test_a_prompts_own_variables_and_loops_are_allowed(prompts):
    text = "{% set n = 2 %}{% for i in range(n) %}{{ loop.index }}{% endfor %} " + SOUND
    assert prompts(text).problems() == []
    assert prompts(text).render(Case("relevance", "Why?")).startswith("12 Q")


def test_a_field_that_is_tested_but_never_shown_is_reported(prompts):
    [problem] = prompts("{{ instruction }} {% if passage %}yes{% endif %} {{ labels }}").problems()
    assert "never shows the passage" in problem


def test_a_label_that_is_never_named_is_reported(prompts):
    [problem] = prompts("{{ instruction }} {{ passage }} Say [Irrelevant] or yes.").problems()
    assert "never names [Relevant]." in problem


def test_a_misnamed_file_is_reported_and_a_hidden_one_is_not(prompts):
    prompts("", ".DS_Store")
    [problem] = prompts(SOUND, "Relevance.j2").problems()
    assert "Relevance.j2 is never read" in problem
    assert 'Did you mean "relevance.jinja"?' in problem


def test_an_oversized_or_undecodable_prompt_is_refused(prompts):
    assert "over the limit" in prompts(SOUND + " " * MAX_BYTES).problems()[0]
    assert "Save it as UTF-8" in prompts(SOUND + "é.", encoding="cp1252").problems()[0]
