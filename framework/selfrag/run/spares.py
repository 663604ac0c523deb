"""Spare copies of a run's small files that no stage can make again: its manifest, its records and its plugin."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from selfrag.files import read_json, replacing
from selfrag.progress import warn

SPARE = ".spare"
PLUGIN = "plugin"


def is_json(path: Path) -> bool:
    try:
        read_json(path)
    except (ValueError, FileNotFoundError):
        return False
    return True


def keep_records(root: Path, names: Iterable[str]) -> None:
    """Make the spares follow these JSON files of the run. The spare of a stage that is gone goes too."""
    for name in names:
        if (content := _content(root / name)) != _content(root / SPARE / name) and content and is_json(root / name):
            _copy(root / name, root / SPARE / name)
    for spare in (root / SPARE).glob("*/*.json"):
        if not (root / spare.parent.name).is_dir():
            shutil.rmtree(spare.parent)


def damaged_records(root: Path) -> list[Path]:
    """The JSON files that cannot be read, and whose spares stand in for them."""
    spares = [*(root / SPARE).glob("*.json"), *(root / SPARE).glob("*/*.json")]
    pairs = ((root / spare.relative_to(root / SPARE), spare) for spare in spares)
    return [path for path, spare in pairs if path.parent.is_dir() and not is_json(path) and is_json(spare)]


def damaged_plugin_files(root: Path, sources: Iterable[str]) -> list[Path]:
    """The files of the run's plugin that are missing, cut short or zeroed.

    A user may edit this copy, so any other change stands, as does one that the plugin at ``sources`` has too.
    """
    folder, damaged = root / SPARE / PLUGIN, []
    originals = [root / source for source in sources if (root / source / "domain.toml").is_file()][:1]
    for spare in sorted(path for path in folder.rglob("[!.]*") if path.is_file()):
        name, whole = spare.relative_to(folder), spare.read_bytes()
        present = _content(root / PLUGIN / name)
        if present == whole:
            continue
        is_lost = present is None or whole.startswith(present) or present.count(0) > whole.count(0)
        if is_lost and not any(_content(original / name) == present for original in originals):
            damaged.append(root / PLUGIN / name)
    return damaged


def restore(root: Path, paths: Iterable[Path]) -> None:
    for path in paths:
        _copy(root / SPARE / path.relative_to(root), path)
        warn(f"{path} was missing or damaged, and is restored from its spare copy.")


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)
