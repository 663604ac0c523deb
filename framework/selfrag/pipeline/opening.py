"""Opening a run or an export, wherever it now lies."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfrag.domain.discovery import load_domain
from selfrag.domain.plugin import Domain, Task
from selfrag.domain.schema import validate
from selfrag.errors import RunError, SettingsError
from selfrag.pipeline.context import Context
from selfrag.pipeline.folder import MANIFEST, RunFolder
from selfrag.pipeline.lookup import cached_index
from selfrag.pipeline.stages import ANSWERING
from selfrag.pipeline.trust import came_with_a_run, require_trust
from selfrag.settings.layers import merge
from selfrag.settings.schema import Settings


def locate_run(name: str | Path) -> RunFolder:
    """A folder, or else a Hub id."""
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
    index: str | Path | None = None,
    untrained: bool = False,
) -> Context:
    """The run under the settings that its stages ran with, even if a later, unfinished command asked for others.

    ``index`` names other documents to search. With ``untrained``, a run that has only its index opens too.
    """
    manifest = folder.manifest()
    values = manifest["settings"] if untrained and not folder.record("generator") else _as_trained(folder, manifest)
    domain = Domain.read(folder / "plugin")
    require_trust(domain.hooks, trusted)
    documents = _documents(index, manifest["data"], trusted) if index else folder
    values = {**values, "index": documents.finished("index").settings["index"], "device": "auto"}
    settings = validate(Settings, merge(values, overrides), "--set" if overrides else str(folder / MANIFEST))
    task = Task(domain, manifest["data"], manifest["profile"], settings)
    return Context(task, folder, manifest, elsewhere=documents if index else None)


def open_documents(name: str, context: Context) -> Context:
    """The same run, searching other documents."""
    documents = _documents(name, context.task.data_name, False)
    index = Settings(**documents.finished("index").settings).index
    task = replace(context.task, settings=context.settings.model_copy(update={"index": index}))
    other = Context(task, context.folder, context.manifest, elsewhere=documents)
    other.check_index()
    return other


def _as_trained(folder: RunFolder, manifest: Mapping[str, Any]) -> dict[str, Any]:
    generator, latest = folder.finished("generator"), manifest["settings"]
    values = dict((folder.finished("tune") if folder.is_tuned() else generator).settings)
    values["tune"] = {**values["tune"], "preset": latest["tune"]["preset"]}
    judging = {key: value for key, value in latest["eval"].items() if key in ("judge", "judged", "timed")}
    values["eval"] = (folder.finished("eval").settings if folder.is_evaluated() else values)["eval"] | judging
    recalling = folder.record("self_search")
    answering = {key: value for key, value in latest.get("self_search", {}).items() if key in ANSWERING}
    values["self_search"] = recalling.settings["self_search"] | answering if recalling else {}
    return values | {"strategies": latest.get("strategies", {})}


def _documents(name: str | Path, data: str, trusted: bool) -> RunFolder:
    """A run that holds an index, or a domain, which is then indexed in the user's cache."""
    if (path := Path(name).expanduser()).joinpath(MANIFEST).is_file():
        return RunFolder(path)
    try:
        domain = load_domain(name)
    except SettingsError as error:
        raise SettingsError(f"An index is named by a run folder or by a domain. {error}") from error
    if came_with_a_run(domain.folder):
        require_trust(domain.hooks, trusted)
    return cached_index(domain.task(data if data in domain.spec.data else None))
