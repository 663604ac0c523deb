import shutil
import sys

import pytest

import selfrag
from selfrag.cli.main import main
from selfrag.domain.discovery import bundled_root

TOML = """name = "clinic"
[card]
title = "A <script>alert(1)</script> {{ 7*7 }} 병원"
limits = ["Not | medical *advice*."]
[data.own]
documents = "documents"
questions = "questions.jsonl"
"""


@pytest.fixture(scope="session")
def make_domain():
    def make(folder, plugin="def normalise_answer(text):\n    return text\n"):
        shutil.copytree(bundled_root() / "corpora" / "biomedical" / "starter", folder)
        (folder / "domain.toml").write_text(TOML, encoding="utf-8")
        (folder / "plugin.py").write_text(plugin, encoding="utf-8")
        return folder

    return make


@pytest.fixture(scope="session")
def finished(make_domain, quick, tmp_path_factory):
    """A domain's folder, and a finished run of it that no test changes."""
    root = tmp_path_factory.mktemp("finished")
    domain = make_domain(root / "clinic")
    return domain, selfrag.adapt(domain, out=root / "run", profile="laptop", settings=quick)


@pytest.fixture
def copied(finished, tmp_path):
    """The same, moved to where a test may change both."""
    return shutil.copytree(finished[0], tmp_path / "clinic"), shutil.copytree(finished[1].path, tmp_path / "run")


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["selfrag", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return err if code else out

    return call
