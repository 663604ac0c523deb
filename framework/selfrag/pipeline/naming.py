"""Listing a run's presets, naming a trial as one, and choosing the default."""

import re
from collections.abc import Collection, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

from selfrag.errors import RunError, SettingsError, suggest
from selfrag.pipeline.carding import update_card
from selfrag.pipeline.context import STUDY, Context
from selfrag.pipeline.folder import RunFolder
from selfrag.pipeline.opening import open_run
from selfrag.pipeline.presets import Choices, Presets

EVERY_PRESET = "all"
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")


def change_presets(
    folder: RunFolder, add: Mapping[str, int], remove: Collection[str], default: str | None, trusted: bool
) -> dict[str, Any]:
    """Make every change or none, and list the presets as they then are."""
    changing = bool(add or remove or default)
    folder.manifest()
    with folder.writing() if changing else nullcontext(), closing(open_run(folder, trusted, {})) as context:
        if not folder.is_tuned():
            raise RunError(f"{folder.path} has no presets for its present model. Run: selfrag tune {folder.path}")
        if changing:
            _changed(context, add, remove, default).write(folder)
            update_card(context)
        return list_presets(context)


def list_presets(context: Context) -> dict[str, Any]:
    """A preset that was named in another study keeps its settings, and has no trial or figures in this one."""
    presets, summary = Presets(context), context.folder.finished("tune").metrics
    trials, dev = _trials(context), dict(summary["dev"])
    for name, own in Choices.read(context.folder).named.items():
        trial = trials.get(own["trial"], {}) if own["study"] == summary["study"] else {}
        here = trial.get("params") == own["params"]
        dev[name] = {"trial": own["trial"] if here else None, "figures": trial["figures"] if here else None}
    return {"default": presets.default, "presets": presets.params, "dev": dev}


def _trials(context: Context) -> dict[int, dict[str, Any]]:
    details = context.folder.read(context.folder / "tune" / STUDY, "Write it anew with: selfrag tune RUN --trials 0")
    return {trial["number"]: trial for trial in details["trials"]}


def _changed(context: Context, add: Mapping[str, int], remove: Collection[str], default: str | None) -> Choices:
    choices, summary = Choices.read(context.folder), context.folder.finished("tune").metrics
    named, trials = dict(choices.named), _trials(context)
    for name in remove:
        if name in summary["presets"]:
            raise SettingsError(f'"{name}" is built in. Only a preset that you added can be removed.')
        if named.pop(name, None) is None:
            fix = suggest(name, named) if named else "Add one with --add NAME=TRIAL."
            raise SettingsError(f'You have named no preset "{name}". {fix}')
    for name, number in add.items():
        if not _NAME.fullmatch(name):
            raise SettingsError(
                f'Cannot name a preset "{name}". Use up to 40 of a-z, 0-9, "-" and "_", a letter first.'
            )
        if name in (*summary["presets"], EVERY_PRESET):
            raise SettingsError(f'"{name}" is a built-in name. Choose another.')
        if name in named:
            raise SettingsError(f'There is a preset "{name}" already. To replace it, also give --remove {name}.')
        if number not in trials:
            raise SettingsError(f"The study has no trial {number}. Its trials are {min(trials)} to {max(trials)}.")
        named[name] = {"study": summary["study"], "trial": number, "params": trials[number]["params"]}
    known = [*summary["presets"], *named]
    if default is None:
        return replace(choices, named=named) if choices.default in known else Choices(named)
    if default not in known:
        raise SettingsError(f'This run has no preset "{default}". {suggest(default, known)}')
    return Choices(named, default, context.settings.tune.preset)
