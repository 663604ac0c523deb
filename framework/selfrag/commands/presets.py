"""Listing a run's presets, naming a trial as one, and choosing the default."""

import re
from collections.abc import Collection, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

from selfrag.commands.card import update_card
from selfrag.decoding.signals import with_default_weights
from selfrag.errors import RunError, SettingsError, suggest
from selfrag.run.components import Components
from selfrag.run.folder import STUDY_DETAILS, RunFolder
from selfrag.run.llm_tuning import tuning_folder
from selfrag.run.open import open_run
from selfrag.run.presets import Presets, UserPresets, reranker_model
from selfrag.run.stored_run import StoredRun
from selfrag.tuning.alternatives import RERANKER

EVERY_PRESET = "all"
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")


def change_presets(
    folder: RunFolder, add: Mapping[str, int], remove: Collection[str], default: str | None, trusted: bool
) -> dict[str, Any]:
    """Make every change or none, and list the presets as they then are."""
    changing = bool(add or remove or default)
    folder.manifest()
    with (
        folder.writing() if changing else nullcontext(),
        closing(Components.of(open_run(folder, trusted, {}))) as components,
    ):
        if not folder.is_tuned():
            raise RunError(f"{folder.path} has no presets for its present model. Run: selfrag tune {folder.path}")
        if changing:
            _changed(components.run, add, remove, default).write(folder)
            update_card(components)
        return list_presets(components.run)


def list_presets(run: StoredRun) -> dict[str, Any]:
    """A preset that was named in another study keeps its settings, and has no trial or metrics in this one."""
    presets, summary = Presets(run), tuning_folder(run).finished("tune").metrics
    trials, dev = _trials(run), dict(summary["dev"])
    for name, preset in UserPresets.read(run.folder).named.items():
        trial = trials.get(preset["trial"], {}) if preset["study"] == summary["study"] else {}
        here = bool(trial) and with_default_weights(trial["params"]) == with_default_weights(preset["params"])
        dev[name] = {"trial": preset["trial"] if here else None, "figures": trial["figures"] if here else None}
    return {"default": presets.default, "presets": presets.params, "dev": dev}


def _trials(run: StoredRun) -> dict[int, dict[str, Any]]:
    folder = tuning_folder(run)
    details = folder.read(folder / "tune" / STUDY_DETAILS, "Write it anew with: selfrag tune RUN --trials 0")
    return {trial["number"]: trial for trial in details["trials"]}


def _changed(run: StoredRun, add: Mapping[str, int], remove: Collection[str], default: str | None) -> UserPresets:
    user, summary = UserPresets.read(run.folder), run.folder.finished("tune").metrics
    named, trials = dict(user.named), _trials(run)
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
        params = trials[number]["params"]
        model = {"model": reranker_model(summary, params)} if RERANKER in params else {}
        named[name] = {"study": summary["study"], "trial": number, "params": params, **model}
    known = [*summary["presets"], *named]
    if default is None:
        return replace(user, named=named) if user.default in known else UserPresets(named)
    if default not in known:
        raise SettingsError(f'This run has no preset "{default}". {suggest(default, known)}')
    return UserPresets(named, default, run.settings.tune.preset)
