import pytest

DATA = '\n[data.main]\ndocuments = "docs"\n'


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """An empty current folder."""
    folder = tmp_path.resolve() / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def plugin(work):
    """Write a plugin with one data set, whose table follows ``toml`` and is continued by ``data``."""

    def write(toml="", *, data="", name="notes", parent=work / "domains"):
        folder = parent / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "domain.toml").write_text(f'name = "{name}"\n{toml}{DATA}{data}', encoding="utf-8")
        return folder

    return write
