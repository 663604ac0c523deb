"""A run's copy of its plugin, and where the original lies."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from selfrag.facts.reader import FACTS
from selfrag.files import relative_path, replacing
from selfrag.run.folder import RunFolder
from selfrag.run.spares import PLUGIN, SPARE

PLUGIN_FILES = ("domain.toml", "plugin.py", FACTS, "prompts/*.jinja")


def copy_plugin(source: Path, folder: RunFolder, patterns: Sequence[str] = PLUGIN_FILES) -> None:
    """Make the run's files that match ``patterns`` the same as the plugin's, and their spare copies too."""
    for target in (folder / SPARE / PLUGIN, folder / PLUGIN):
        _mirror(source, target, patterns)


def _mirror(source: Path, target: Path, patterns: Sequence[str]) -> None:
    names = {path.relative_to(source) for pattern in patterns for path in source.glob(pattern)}
    for name in names:
        with replacing(target / name) as temporary:
            shutil.copyfile(source / name, temporary)
    for path in (path for pattern in patterns for path in target.glob(pattern)):
        if path.relative_to(target) not in names:
            path.unlink()


def plugin_locations(plugin: Path, folder: RunFolder) -> list[str]:
    """Where to look for the plugin later: first beside the run, as in a copied project, then where it is now."""
    return [relative_path(plugin, folder.path.resolve()), str(plugin)]
