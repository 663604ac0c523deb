"""Opening a run or an export, wherever it now lies."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfrag.domain.plugin import Domain, Task
from selfrag.domain.schema import validate
from selfrag.errors import RunError, SettingsError
from selfrag.progress import warn
from selfrag.run import spares
from selfrag.run.folder import MANIFEST, RECORD, RunFolder
from selfrag.run.integrity import require_exported, require_intact
from selfrag.run.llm_tuning import with_its_writer
from selfrag.run.manifest import Manifest
from selfrag.run.staging import sweep_staging
from selfrag.run.stored_run import StoredRun
from selfrag.run.trust import require_trust
from selfrag.settings.layers import flatten, merge
from selfrag.settings.migrations import with_present_keys
from selfrag.settings.schema import Settings
from selfrag.settings.servers import with_llm_answering

# These change no stage's files, so the latest command's values hold.
SELF_SEARCH_ANSWERING = ("passes", "fallback_below", "real_search")
LLM_TRANSPORT = ("thinking_tokens", "requests", "cache")
JUDGING = ("judge", "judged", "timed")
# The stages whose files answering loads. The corpus and the index check their own as they are read.
ANSWERING = ("generator", "critic", "self_search")
_EXPORT_SETTINGS = (RECORD, "presets.json", "strategies.json")


def locate_run(name: str | Path) -> RunFolder:
    """A folder, or else a Hub id."""
    sweep_staging()
    path = Path(name).expanduser()
    if path.exists():
        return RunFolder(path)
    nearby = sorted(str(found.parent) for found in Path("runs").glob(f"*/{MANIFEST}"))
    missing = f'There is no run at "{name}". ' + (
        f"Runs here: {', '.join(nearby)}." if nearby else "Make one with: selfrag run DOMAIN"
    )
    if isinstance(name, Path) or path.parent.exists() or not re.fullmatch(r"(?!runs/)\w[\w.-]*/\w[\w.-]*", name):
        raise RunError(missing)
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        hf_hub_download(name, MANIFEST)
        return RunFolder(Path(snapshot_download(name)))
    except Exception as error:
        raise RunError(
            f"{missing}\nThe Hub gave no run of that name either ({type(error).__name__}). "
            "A private one needs HF_TOKEN."
        ) from error


def open_run(
    folder: RunFolder,
    trusted: bool,
    overrides: Mapping[str, Any],
    *,
    documents: RunFolder | None = None,
    untrained: bool = False,
    checked: Collection[str] = ANSWERING,
) -> StoredRun:
    """The run under the settings that its stages ran with, even if a later, unfinished command asked for others.

    ``documents`` is another run to search. With ``untrained``, a run that has only its index opens too.
    The files of the stages ``checked`` must be as they were written.
    """
    manifest = folder.manifest()
    for path in spares.damaged_records(folder.path):
        warn(f"{path} is missing or damaged, so its spare is read. To restore it, run: selfrag refresh {folder.path}")
    require_intact(folder, checked)
    if export := manifest.export:
        read = [name for name in export.files if name.startswith("models/") or name.endswith(_EXPORT_SETTINGS)]
        require_exported(folder, export, read)
    values = manifest.settings if untrained and not folder.record("generator") else _as_trained(folder, manifest)
    domain = read_plugin(folder)
    require_trust(domain.hooks, trusted)
    values = {**values, "index": (documents or folder).finished("index").settings["index"], "device": "auto"}
    overrides = with_llm_answering(overrides, values)
    source = "--set" if overrides else str(folder / MANIFEST)
    settings = validate(Settings, merge(values, with_present_keys(overrides)), source)
    task = Task(domain, manifest.data, manifest.profile, settings)
    run = StoredRun(task, folder, manifest, documents, overridden=frozenset(flatten(with_present_keys(overrides))))
    return with_its_writer(run)


def read_plugin(folder: RunFolder) -> Domain:
    """The run's copy of its plugin. None of its code runs."""
    manifest = folder.manifest()
    if manifest.export:
        require_intact(folder, [spares.PLUGIN])
    for path in spares.damaged_plugin_files(folder.path, manifest.source):
        raise folder.damaged(str(path), spares.PLUGIN)
    try:
        return Domain.read(folder / spares.PLUGIN)
    except SettingsError as error:
        raise folder.damaged(f"{error}\n{folder / spares.PLUGIN}") from error


def with_documents(run: StoredRun, documents: RunFolder) -> StoredRun:
    """The same run, searching another run's documents."""
    settings = run.settings.model_copy(update={"index": documents.finished("index").parsed_settings().index})
    return replace(run, task=replace(run.task, settings=settings), other_documents=documents)


def _as_trained(folder: RunFolder, manifest: Manifest) -> dict[str, Any]:
    generator, latest = folder.finished("generator"), manifest.settings
    values = dict((folder.finished("tune") if folder.is_tuned() else generator).settings)
    values["tune"] = {**values["tune"], "preset": latest["tune"]["preset"]}
    judging = {key: value for key, value in latest["eval"].items() if key in JUDGING}
    values["eval"] = (folder.finished("eval").settings if folder.is_evaluated() else values)["eval"] | judging
    values |= {table: latest.get(table, {}) for table in ("feedback", "tracking")}
    self_search = folder.record("self_search")
    answering = {key: value for key, value in latest.get("self_search", {}).items() if key in SELF_SEARCH_ANSWERING}
    values["self_search"] = self_search.settings["self_search"] | answering if self_search else {}
    values["llm"] = values["llm"] | {key: latest["llm"][key] for key in LLM_TRANSPORT}
    return values | {"strategies": latest.get("strategies", {}), "patches": latest.get("patches", True)}
