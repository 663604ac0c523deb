"""A run's copy of its plugin, and where the original lies."""

import shutil
from collections.abc import Sequence
from os.path import relpath
from pathlib import Path

from selfrag.facts.reader import FACTS
from selfrag.files import replacing
from selfrag.run.folder import RunFolder

PLUGIN_FILES = ("domain.toml", "plugin.py", FACTS, "prompts/*.jinja")


def copy_plugin(source: Path, folder: RunFolder, patterns: Sequence[str] = PLUGIN_FILES) -> None:
    """Make the run's files that match ``patterns`` the same as the plugin's."""
    target = folder / "plugin"
    names = {path.relative_to(source) for pattern in patterns for path in source.glob(pattern)}
    for name in names:
        with replacing(target / name) as temporary:
            shutil.copyfile(source / name, temporary)
    for path in (path for pattern in patterns for path in target.glob(pattern)):
        if path.relative_to(target) not in names:
            path.unlink()


def plugin_locations(plugin: Path, folder: RunFolder) -> list[str]:
    """Where to look for the plugin later: first beside the run, as in a copied project, then where it is now."""
    return [relpath(plugin, folder.path.resolve()), str(plugin)]
