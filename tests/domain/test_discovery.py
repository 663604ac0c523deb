import json

import pytest

from selfrag.cli.domains import domains
from selfrag.domain.discovery import bundled_root, load_domain, locations
from selfrag.errors import SettingsError


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Register an entry point, as pip would."""

    def register(name, module):
        site = tmp_path.resolve() / "site"
        info = site / f"{module}-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n", encoding="utf-8")
        (info / "entry_points.txt").write_text(f"[selfrag.domains]\n{name} = {module}\n", encoding="utf-8")
        monkeypatch.syspath_prepend(site)
        return site

    return register


def test_a_folder_comes_first_then_local_installed_and_bundled_plugins(plugin, install, work):
    assert load_domain("biomedical").folder == bundled_root() / "domains" / "biomedical"
    installed = plugin(name="theirs", parent=install("biomedical", "theirs"))
    assert (load_domain("biomedical").folder, locations()["biomedical"].origin) == (installed, "installed")
    local = plugin(name="biomedical")
    assert (load_domain("biomedical").folder, locations()["biomedical"].origin) == (local, "local")
    folder = plugin(name="biomedical", parent=work)
    assert load_domain("biomedical").folder == folder
    assert load_domain(local / "domain.toml").folder == local


def test_a_folder_of_documents_does_not_hide_the_plugin_of_its_name(plugin, work):
    (work / "notes").mkdir()
    folder = plugin()
    assert load_domain("notes").folder == folder


def test_an_unknown_name_gets_the_nearest_one(plugin):
    plugin()
    with pytest.raises(SettingsError, match=r'no domain "ntes"\. Did you mean "notes"\?'):
        load_domain("ntes")


def test_a_stale_entry_point_is_named_and_skipped(install, capsys):
    install("gone", "gone_module")
    assert "gone" not in locations()
    assert "gone_module" in capsys.readouterr().err


def test_a_broken_plugin_is_named_and_does_not_stop_the_list(plugin, capsys):
    plugin("oops", name="a-broken")
    plugin("default_data = 'old'\ncard.summary = '[bold]Ours'", data="[data.old]\ndocuments = 'x'")
    domains(as_json=True)
    printed = capsys.readouterr()
    rows = {row["name"]: row for row in json.loads(printed.out)}
    assert "not valid TOML" in rows["a-broken"]["error"]
    assert '"a-broken" is broken' in printed.err
    assert [rows["notes"][key] for key in ("origin", "data", "summary")] == ["local", ["old", "main"], "[bold]Ours"]
    assert rows["biomedical"]["origin"] == "bundled"
    domains(as_json=False)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["notes", "local", "old,", "main", "[bold]Ours"] in lines
    assert ["a-broken", "local", "broken"] in lines
