import os
import subprocess
import sys

import pytest

from selfrag.domain.plugin import Domain
from selfrag.errors import SettingsError
from selfrag.settings.layers import parse_overrides
from selfrag.settings.profiles import PROFILES
from selfrag.settings.schema import Settings


def refusal(call, *arguments):
    with pytest.raises(SettingsError) as caught:
        call(*arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("toml", "data", "message"),
    [
        ("[chunking]\nword = 50", "", 'unknown setting "chunking.word". Did you mean "words"?'),
        ("[chunkng]\nwords = 50", "", 'unknown setting "chunkng". Did you mean "chunking"?'),
        ("[card]\ntitel = 'x'", "", 'unknown setting "card.titel". Did you mean "title"?'),
        ("[index.existing]\nname = 'x'\ntxt = 'y'", "", 'Did you mean "text"?'),
        ("", "question = 'q.csv'", 'unknown setting "data.main.question". Did you mean "questions"?'),
        ("", "settings.decoding.bem = 1", '[data.main.settings]: unknown setting "decoding.bem"'),
        ("[profile.gpus]", "", 'Did you mean "gpu"?'),
        ("[profile.gpu]\nsead = 1", "", '[profile.gpu]: unknown setting "sead". Did you mean "seed"?'),
        ("[chunking]\nwords = 1", "", 'fix "chunking.words": Input should be greater than or equal to 20'),
        ("[chunking]\nby = 'page'", "", "'clause'"),
        ("[answer]\nstyle = 'closed'", "", "needs two or more choices"),
        ("[decoding]\nw_rel = nan", "", 'fix "decoding.w_rel"'),
        ("format = 99", "", "has domain format 99"),
        ('format = "1"', "", "It must be a whole number, as in: format = 1"),
        ('[card]\ntitle = "C:\\users"', "", "line 3"),
    ],
)
def test_a_wrong_setting_is_named_with_its_file_and_fix(plugin, toml, data, message):
    said = refusal(Domain.read, plugin(toml, data=data))
    assert "domain.toml" in said
    assert message in said


def test_all_wrong_settings_are_named_at_once_without_their_values(plugin):
    said = refusal(Domain.read, plugin("[teacher]\napi_key = 'hunter2'\nrows = 'hunter2'"))
    assert len(said.splitlines()) == 2
    assert "hunter2" not in said


def test_each_layer_overrides_those_before_it(plugin):
    keys = ["w_rel", "w_sup", "w_use", "w_rank"]

    def layer(table, first, value):
        return f"[{table}]\n" + "".join(f"{key} = {value}\n" for key in keys[first:])

    toml = layer("decoding", 0, 11) + layer("profile.gpu.decoding", 1, 12)
    domain = Domain.read(plugin(toml, data=layer("data.main.settings.decoding", 2, 13)))
    gpu = domain.task(profile="gpu", overrides=parse_overrides(["decoding.w_rank=14"])).settings.decoding
    laptop = domain.task(profile="laptop").settings.decoding
    assert [getattr(gpu, key) for key in keys] == [11, 12, 13, 14]
    assert [getattr(laptop, key) for key in keys] == [11, 11, 13, 13]
    assert (gpu.k, laptop.k) == (PROFILES["gpu"]["decoding"]["k"], Settings().decoding.k)


def test_a_plugins_setting_overrides_the_profiles(plugin):
    assert Domain.read(plugin("decoding.k = 9")).task(profile="gpu").settings.decoding.k == 9


def test_the_default_data_set_is_the_named_one_or_else_the_first(plugin):
    second = "[data.archive]\ndocuments = 'old'"
    assert Domain.read(plugin(data=second)).task(profile="laptop").data_name == "main"
    domain = Domain.read(plugin("default_data = 'archive'", data=second))
    assert domain.task(profile="laptop").data.documents == "old"
    assert 'Did you mean "archive"?' in refusal(domain.task, "archiv")
    assert 'Did you mean "laptop"?' in refusal(domain.task, None, "laptp")


def test_set_values_take_the_type_of_their_setting(plugin):
    pairs = ["seed=7", "index.hooks=false", 'index.synonyms=["a, b"]', "search.reranker=", "questions.sheet=2024"]
    settings = Domain.read(plugin()).task(None, "laptop", parse_overrides([*pairs, "generator.model=a=b"])).settings
    assert (settings.seed, settings.index.hooks, settings.index.synonyms) == (7, False, ("a, b",))
    assert (settings.search.reranker, settings.questions.sheet, settings.generator.model) == ("", "2024", "a=b")


def test_a_wrong_set_argument_is_blamed_on_the_flag(plugin):
    assert "KEY=VALUE" in refusal(parse_overrides, ["seed"])
    assert "not a TOML value" in refusal(parse_overrides, ["index.synonyms=[a"])
    said = refusal(Domain.read(plugin()).task, None, "laptop", {"generator.epoch": 1})
    assert said.startswith('--set: unknown setting "generator.epoch". Did you mean "epochs"?')


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_windows_lines_change_nothing(plugin, encoding):
    path = plugin("card.title = '사내 규정'") / "domain.toml"
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    assert Domain.read(path.parent).spec.card.title == "사내 규정"


def test_a_legacy_encoding_is_refused_with_the_fix(plugin):
    path = plugin("card.title = '사내 규정'") / "domain.toml"
    path.write_bytes(path.read_text(encoding="utf-8").encode("cp949"))
    assert "Save it as UTF-8" in refusal(Domain.read, path.parent)


def test_korean_text_is_read_under_an_ascii_locale(plugin):
    folder = plugin("card.title = '사내 규정'")
    (folder / "plugin.py").write_text("def environment():\n    return '휴가'\n", encoding="utf-8")
    code = (
        "import locale; from selfrag.domain.discovery import load_domain; d = load_domain('notes');"
        "assert 'utf' not in locale.getpreferredencoding().lower();"
        "print(ascii(d.spec.card.title + d.hooks.get('environment')()))"
    )
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).decode().strip() == ascii("사내 규정휴가")
