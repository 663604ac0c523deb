"""How a new plugin gets its files: by a path in its ``domain.toml``, or by a copy."""

import os
import shutil
from collections.abc import Container
from pathlib import Path

from selfrag.errors import SettingsError

HUB = "hf://datasets/"


def reference(path: Path, folder: Path, *, absolute: bool) -> str:
    """``path`` for the plugin in ``folder``: relative where both are in the current folder, and so move together."""
    # A link keeps its own name, as the name's ending says how to read the file.
    path = path.parent.resolve() / path.name if path.is_file() else path.resolve()
    is_relative = not absolute and all(each.is_relative_to(Path.cwd()) for each in (path, folder))
    text = (Path(os.path.relpath(path, folder)) if is_relative else path).as_posix()
    try:
        text.encode("utf-8")
    except UnicodeEncodeError as error:
        raise SettingsError(f"The path {text!a} is not valid Unicode. Rename it, or use a UTF-8 locale.") from error
    return text


def copy_files(source: Path, target: Path, skip: Container[Path] = ()) -> None:
    """Copy a file or folder, less hidden files and caches. Copies are writable even where the originals are not."""
    if source in skip:
        return
    if source.is_dir():
        for child in sorted(source.iterdir()):
            if not child.name.startswith(".") and child.name != "__pycache__":
                copy_files(child, target / child.name, skip)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
