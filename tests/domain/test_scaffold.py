import os
import re
import subprocess
import sys
import tomllib
from collections import Counter
from importlib.util import find_spec

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.cli.new import new
from selfrag.corpus.build import build_corpus
from selfrag.corpus.snapshot import Corpus
from selfrag.domain.discovery import bundled_root, load_domain
from selfrag.domain.prompts import Prompts
from selfrag.domain.scaffold.create import create_domain
from selfrag.domain.scaffold.render import NOTES, toml_value
from selfrag.errors import SettingsError
from selfrag.records import Document
from selfrag.settings.schema import Settings

BUNDLED = sorted(path.parent.name for path in bundled_root().glob("domains/*/domain.toml"))


@pytest.fixture
def docs(work):
    (work / "docs").mkdir()
    (work / "docs" / "leave.md").write_text("# Leave\n\nStaff get thirty days of leave a year.\n", encoding="utf-8")
    return work / "docs"


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def toml(domain):
    return (domain.folder / "domain.toml").read_text(encoding="utf-8")


def corpus(domain, out, data=None):
    build_corpus(domain.task(data, "laptop"), out)
    return Corpus(out)


def test_with_no_documents_the_labelled_sample_builds_cleanly(tmp_path, capsys):
    new("hr")
    assert re.search(r"selfrag check hr .*\n.*selfrag run hr ", capsys.readouterr().out)
    domain = load_domain("hr")
    built = corpus(domain, tmp_path / "corpus")
    assert built.report.documents == 9
    assert Counter(question.split for question in built.questions()) == {"train": 30, "dev": 12, "test": 12}
    assert all(question.gold for question in built.questions())
    assert built.report.skipped == built.report.unresolved == built.report.overlap == ()
    assert domain.spec.data["sample"].model_written
    assert Prompts(domain.folder).problems() == []
    assert {path.parent for path in Prompts(domain.folder).paths.values()} == {domain.folder / "prompts"}


def test_the_commented_settings_are_the_defaults(docs):
    domain = create_domain("hr", docs="docs")
    head, mark, tail = toml(domain).partition("\n[documents]")
    (domain.folder / "domain.toml").write_text(head + mark + re.sub(r"(?m)^# ", "", tail), encoding="utf-8")
    edited = load_domain("hr")
    assert {f"{table}.{key}" for table, values in edited.tables.items() for key in values} == set(NOTES)
    assert edited.task(profile="laptop").settings == Settings()


def test_the_example_hooks_are_off_and_work_once_uncommented(tmp_path):
    domain = create_domain("hr")
    path = domain.folder / "plugin.py"
    code = path.read_text(encoding="utf-8")
    assert not any(domain.hooks.get(name) for name in re.findall(r"def (\w+)", code))
    path.write_text(re.sub(r"(?m)^# ?", "", code), encoding="utf-8")
    hooks = load_domain("hr").hooks
    assert corpus(load_domain("hr"), tmp_path / "corpus").report.documents == 9
    glossary = hooks.get("glossary")(Document("a", "PTO stands for paid time off."))
    assert hooks.get("expand_query")("PTO?", glossary) == "PTO? paid time off"
    assert hooks.get("verify")("3 or 30 days", "30 days") == ["3 is not in the passage"]
    assert hooks.get("metric")(hooks.get("normalise_answer")("5%"), "5 Percent") == 1
    (tmp_path / "faq.txt").write_text("Who?|Us.", encoding="utf-8")
    [document], [question] = hooks.get("load_faq")(tmp_path)
    assert (question.doc, question.answers) == (document.id, ("Us.",))


def test_files_are_referred_to_and_never_copied(docs, tmp_path):
    outside = tmp_path.resolve() / "q.csv"
    outside.write_text("question,answer\nHow much leave do staff get?,thirty days\n", encoding="utf-8")
    domain = create_domain("hr", docs=str(docs), questions="../q.csv")
    assert (domain.spec.data["main"].documents, domain.spec.data["main"].questions) == ("../../docs", str(outside))
    assert {name.split("/")[0] for name in files(domain.folder)} == {"domain.toml", "plugin.py", "prompts"}
    assert [question.answers for question in corpus(domain, tmp_path / "corpus").questions()] == [("thirty days",)]


@pytest.mark.parametrize("name", ['it\'s "ours" #1', "사내 문서 [2024]", "a\\b\n{{ x }}"])
def test_any_folder_name_survives(docs, tmp_path, name):
    docs.rename(name)
    [passage] = corpus(create_domain("규정", docs=name), tmp_path / "corpus").passages()
    assert passage.text == "Staff get thirty days of leave a year."


def test_the_plugins_own_files_are_not_documents(docs, tmp_path, monkeypatch):
    monkeypatch.chdir(docs)
    built = corpus(create_domain("hr", docs=".", package=True), tmp_path / "corpus")
    assert ([passage.doc for passage in built.passages()], built.report.skipped) == (["leave.md"], ())


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_is_one_line_of_toml(text):
    assert "\n" not in toml_value(text)
    assert tomllib.loads(f"v = {toml_value(text)}")["v"] == text


def test_a_hub_data_set_is_kept_as_typed():
    assert create_domain("hr", docs="hf://datasets/us/ours").spec.data["main"].documents == "hf://datasets/us/ours"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        *[(name, {}, "cannot name a domain") for name in ("", "../up", "a b", ".hid", "a\n", "x" * 300, "domain.toml")],
        ("규정", {"package": True}, "cannot name a package"),
        ("hr", {"docs": "nowhere"}, '--docs: "nowhere" does not exist'),
        ("hr", {"docs": ""}, "does not exist"),
        ("hr", {"docs": "empty"}, "is empty"),
        ("hr", {"docs": "hf://us/ours"}, "hf://datasets/OWNER/NAME"),
        ("hr", {"docs": "docs", "questions": "no.csv"}, '--questions: "no.csv" does not exist'),
        ("hr", {"questions": "docs/leave.md"}, "Add --docs"),
        ("hr", {"like": "biomedicl"}, 'Did you mean "biomedical"?'),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(docs, work, name, options, message):
    (work / "empty").mkdir()
    with pytest.raises(SettingsError, match=re.escape(message)):
        create_domain(name, **options)
    assert sorted(path.name for path in work.iterdir()) == ["docs", "empty"]


def test_an_existing_plugin_is_never_overwritten(plugin):
    folder = plugin()
    with pytest.raises(SettingsError, match="never overwritten"):
        create_domain("notes")
    assert files(folder) == {"domain.toml"}


def test_a_failure_half_way_leaves_nothing(plugin, work):
    (plugin() / "plugin.py").touch()
    with pytest.raises(SettingsError, match="docs, which is missing"):
        create_domain("hr", like="notes")
    assert [path.name for path in (work / "domains").iterdir()] == ["notes"]


@pytest.mark.parametrize("source", BUNDLED)
def test_a_copy_of_a_bundled_plugin_holds_all_it_needs(source, tmp_path):
    original, copy = load_domain(source), create_domain("ours", like=source)
    assert (copy.name, copy.tables, copy.spec.card) == ("ours", original.tables, original.spec.card)
    assert (copy.hooks.digest, Prompts(copy.folder).digest) == (original.hooks.digest, Prompts(original.folder).digest)
    assert re.findall("#.*", toml(copy))[1:] == re.findall("#.*", toml(original))
    for name, data in copy.spec.data.items():
        if data.manifest:
            theirs = original.folder / original.spec.data[name].manifest
            assert data.manifest in files(copy.folder)
            assert (copy.folder / data.manifest).read_bytes() == theirs.read_bytes()
    assert copy.spec.data["starter"].questions in files(copy.folder)
    assert corpus(copy, tmp_path / "copy", "starter").digest == corpus(original, tmp_path / "theirs", "starter").digest


@pytest.mark.parametrize("source", BUNDLED)
def test_a_copy_on_other_documents_claims_nothing_of_the_old_ones(source, docs, tmp_path):
    original, copy = load_domain(source), create_domain("ours", like=source, docs="docs")
    card, [data] = copy.spec.card, copy.spec.data.values()
    assert (card.title, card.summary, card.licence, card.intended_use, card.limits) == ("ours", "", "", "", ())
    assert (data.documents, data.credit, data.loader, data.model_written) == ("../../docs", "", "", False)
    assert f"# {toml_value(original.spec.card.limits[0])}," in toml(copy)
    assert copy.tables["index"] == original.tables["index"]
    assert "corpora" not in toml(copy)
    assert all(labels.manifest in files(copy.folder) for labels in copy.spec.labels.values())
    assert corpus(copy, tmp_path / "corpus").report.documents == 1


def test_a_copy_of_a_users_plugin_still_refers_to_their_files(plugin, docs, tmp_path):
    folder = plugin(data="questions = ['../../work/docs/leave.md', 'hf://datasets/a/b']", parent=tmp_path / "far")
    (folder / "docs").mkdir()
    (folder / "docs" / "own.md").touch()
    copy = create_domain("ours", like=str(folder))
    assert copy.spec.data["main"].questions == ("../../docs/leave.md", "hf://datasets/a/b")
    assert "docs/own.md" in files(copy.folder)


def test_other_documents_replace_an_existing_index_and_the_old_files(plugin, docs):
    folder = plugin("[index]\nstemmer = 'german'\nurl = 'http://localhost:1'\nexisting.name = 'wiki'")
    (folder / "docs").mkdir()
    for name in ("docs/own.md", "facts.jsonl", "words.txt"):
        (folder / name).touch()
    copy = create_domain("ours", like="notes", docs="docs")
    index = copy.task(profile="laptop").settings.index
    assert (index.stemmer, index.existing) == ("german", None)
    assert files(copy.folder) & {"docs/own.md", "facts.jsonl", "words.txt"} == {"words.txt"}


def test_a_package_refers_to_outside_files_from_anywhere(docs):
    assert create_domain("hr", docs="docs", package=True).spec.data["main"].documents == str(docs)


def test_an_installed_package_is_discovered_with_its_data(tmp_path):
    folder = create_domain("HR-policies.v2", package=True).folder
    assert load_domain("HR-policies.v2").folder == folder
    assert tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"] == []
    own = {name for name in files(folder) if name != "pyproject.toml" and not name.startswith("tests/")}
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, check=True)
    site = tmp_path.resolve() / "site"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", site, folder]
    subprocess.run(pip + ["--no-build-isolation"] * bool(find_spec("hatchling")), check=True)
    code = "from selfrag.domain.discovery import load_domain; print(load_domain('HR-policies.v2').folder)"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONPATH": site})
    assert found.decode().strip() == str(site / "selfrag_domain_hr_policies_v2")
    assert files(site / "selfrag_domain_hr_policies_v2") == own
