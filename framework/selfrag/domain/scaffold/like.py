"""A new plugin made from another, with the other's comments kept."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit

from selfrag.domain.discovery import bundled_root
from selfrag.domain.plugin import Domain
from selfrag.domain.scaffold.paths import HUB, copy_files, reference
from selfrag.domain.scaffold.render import fill, toml_value
from selfrag.domain.schema import DataSet
from selfrag.errors import SettingsError
from selfrag.files import write_text

# These carry the other plugin's name, or are products of its use.
_NOT_COPIED = ("domain.toml", "pyproject.toml", "README.md", "tests", "build", "dist", "runs", "domains")
# These describe the other plugin's files or server index, and would misread or replace the user's documents.
_DATA_SETTINGS = {"documents": ("columns", "exclude"), "questions": ("columns", "sheet"), "index": ("existing",)}
_COMMENTS_ON_DATA = re.compile(r"(?:^#.*\n)+(?=\[data[.\]])", re.MULTILINE)


def copy_plugin(source: Domain, staging: Path, name: str, data: dict[str, str], *, absolute: bool) -> None:
    """Fill ``staging`` from ``source``. With ``data``, a data set of those paths takes the place of the source's."""
    raw = (source.folder / "domain.toml").read_bytes()
    text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").replace("\r\n", "\n")
    document: Any = tomlkit.parse(_COMMENTS_ON_DATA.sub("", text) if data else text)
    document["name"] = name
    skip = {source.folder / entry for entry in _NOT_COPIED}
    if data:
        paths = {path for each in source.spec.data.values() for _, named in _paths(each) for path in named}
        skip |= {_locate(source, path) for path in (*paths, "facts.jsonl")} - {source.folder}
    copy_files(source.folder, staging, skip)
    moved = partial(_moved, source, staging, absolute)
    for key, labels in source.spec.labels.items():
        document["labels"][key]["manifest"] = moved(labels.manifest)
    if data:
        _forget_data(document, source, name)
        text = f"{tomlkit.dumps(document).rstrip()}\n\n{fill('data.toml', data=data)}"
    else:
        _bring_data(document, source, moved)
        text = tomlkit.dumps(document)
    write_text(staging / "domain.toml", f'# Started from the "{source.name}" plugin.\n{text}')


def _paths(data: DataSet) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The keys that hold paths. Beside a manifest, the other keys name its downloads."""
    for key in ("manifest",) if data.manifest else ("documents", "questions"):
        if value := getattr(data, key):
            yield key, (value,) if isinstance(value, str) else value


def _locate(source: Domain, path: str) -> Path:
    return Path(os.path.normpath(source.folder / Path(path).expanduser()))


def _moved(source: Domain, staging: Path, absolute: bool, given: str) -> str:
    """Copy bundled data in, so that the plugin outlives an upgrade. A user's own files are still referred to."""
    corpora = bundled_root() / "corpora"
    if given.startswith(HUB):
        return given
    path = _locate(source, given)
    if not path.exists():
        raise SettingsError(f'The domain "{source.name}" refers to {path}, which is missing. Add --docs PATH.')
    if path.is_relative_to(source.folder):
        inside = path.relative_to(source.folder)
    elif path.is_relative_to(corpora):
        inside = Path("data", *path.relative_to(corpora).parts)
    else:
        return reference(path, staging, absolute=absolute)
    if not (staging / inside).exists():
        copy_files(path, staging / inside)
    return inside.as_posix()


def _bring_data(document: Any, source: Domain, moved: Callable[[str], str]) -> None:
    for name, data in source.spec.data.items():
        table = document["data"][name]
        for key, paths in _paths(data):
            if isinstance(table[key], str):
                table[key] = moved(paths[0])
            else:
                for index, path in enumerate(paths):
                    table[key][index] = moved(path)


def _forget_data(document: Any, source: Domain, name: str) -> None:
    del document["data"]
    document.pop("default_data", None)
    for layer in (document, *document.get("profile", {}).values()):
        for table, keys in _DATA_SETTINGS.items():
            for key in keys:
                layer.get(table, {}).pop(key, None)
    if (card := document.get("card")) is None:
        return
    card["title"] = name
    for key in ("summary", "licence", "intended_use"):
        if key in card:
            card[key] = ""
    if limits := source.spec.card.limits:
        # Some hold for the whole field and some only for the old data, and only the user can tell which.
        lines = "".join(f"  # {toml_value(limit)},\n" for limit in limits)
        card["limits"] = tomlkit.array(f'[\n  # From "{source.name}". Uncomment those that hold for you.\n{lines}]')
