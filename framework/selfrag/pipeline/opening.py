"""Opening a finished run, wherever it now lies."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from selfrag.domain.plugin import Domain, Task
from selfrag.domain.resolve import merge
from selfrag.domain.schema import validate
from selfrag.domain.settings import Settings
from selfrag.errors import RunError
from selfrag.pipeline.context import Context
from selfrag.pipeline.folder import MANIFEST, RunFolder
from selfrag.pipeline.trust import require_trust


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
        raise RunError(f"{missing}\nThe Hub gave no run of that name either ({type(error).__name__}).") from error


def open_run(folder: RunFolder, trusted: bool, overrides: Mapping[str, Any]) -> Context:
    """The run under the settings that its stages ran with, even if a later, unfinished command asked for others."""
    manifest = folder.manifest()
    generator, index = folder.finished("generator"), folder.finished("index")
    tune = folder.record("tune") if folder.is_tuned() else None
    values = {**(tune or generator).settings, "index": index.settings["index"], "device": "auto"}
    values["tune"] = {**values["tune"], "preset": manifest["settings"]["tune"]["preset"]}
    judging = {key: value for key, value in manifest["settings"]["eval"].items() if key in ("judge", "judged")}
    values["eval"] = (folder.finished("eval").settings if folder.is_evaluated() else values)["eval"] | judging
    domain = Domain.read(folder / "plugin")
    require_trust(domain.hooks, trusted)
    settings = validate(Settings, merge(values, overrides), "--set" if overrides else str(folder / MANIFEST))
    return Context(Task(domain, manifest["data"], manifest["profile"], settings), folder, manifest)
