"""Checking a run's or an export's files against the hashes that were recorded when they were written.

A ``thorough`` check reads every byte. Any other reads a large file again only if the file system says that it changed.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from selfrag.errors import Damaged
from selfrag.files import file_sha256, fingerprint, read_json, recalled_sha256, write_json
from selfrag.run.folder import FINETUNED, RECORD, RunFolder
from selfrag.run.manifest import ExportInfo, StageRecord

Hasher = Callable[[Path], str]
_HASHES = ".hashes.json"
_MAX_STRAY_FILES = 2


def file_hashes(folder: Path, hasher: Hasher = file_sha256) -> dict[str, str]:
    """The sha256 of each file that a stage wrote, by its path within the folder."""
    paths = sorted(path for path in folder.rglob("[!.]*") if path.is_file() and path != folder / RECORD)
    return {path.relative_to(folder).as_posix(): hasher(path) for path in paths}


def output_digest(metrics: Any, hashes: Mapping[str, str]) -> str:
    """A later stage reruns only if what it reads has really changed."""
    return fingerprint(metrics, list(hashes.items()))


def find_damage(folder: RunFolder, stage: str, *, thorough: bool = False) -> str:
    """What is damaged in a run's finished stage, as the subject of a sentence; empty if nothing is."""
    hasher = file_sha256 if thorough else recalled_sha256
    while (record := folder.record(stage)) and (damage := _damage(folder / stage, record, hasher)):
        if folder.record(stage) == record:  # or else another process has replaced the stage meanwhile
            return damage
    return ""


def require_intact(folder: RunFolder, stages: Iterable[str], *, thorough: bool = False) -> None:
    """Raise ``Damaged`` for the first of these stages that is finished and not as it was written."""
    if export := folder.manifest().export:
        parts = tuple(f"{stage}/" for stage in stages)
        return require_exported(folder, export, [name for name in export.files if name.startswith(parts)])
    for stage in stages:
        if damage := find_damage(folder, stage, thorough=thorough):
            raise folder.damaged(damage, stage)


def require_exported(folder: RunFolder, export: ExportInfo, names: Iterable[str], *, thorough: bool = False) -> None:
    """An export from before hashes were recorded has only sizes, which show a file that is cut."""
    hasher = file_sha256 if thorough else recalled_sha256
    for name in names:
        path, expected = folder / name, export.hashes.get(name)
        if not path.is_file() or (hasher(path) != expected if expected else path.stat().st_size < export.files[name]):
            raise folder.damaged(str(path))


def record_baseline(workspace: Path) -> None:
    """The fine-tuned baseline is no stage, so it has no record to hold its hashes."""
    write_json(workspace / _HASHES, file_hashes(workspace))


def require_intact_baseline(folder: RunFolder) -> None:
    root = folder / FINETUNED
    try:
        hashes = read_json(root / _HASHES) if (root / _HASHES).is_file() else {}
    except ValueError:
        hashes = {_HASHES: ""}
    if path := _first_changed(root, hashes, recalled_sha256):
        raise Damaged(f"{path} is missing or damaged. Delete {root}; selfrag eval --baselines all trains it again.")


def _damage(root: Path, record: StageRecord, hasher: Hasher) -> str:
    if record.files is not None:
        return _first_changed(root, record.files, hasher)
    # An index changes in place, and checks its own files. Its output is then the fingerprint of its inputs.
    is_intact = root.name == "index" or _gives_its_output(record, file_hashes(root, hasher))
    return "" if is_intact else f"A file in {root}"


def _first_changed(root: Path, hashes: Mapping[str, str], hasher: Hasher) -> str:
    changed = (name for name, digest in hashes.items() if not (root / name).is_file() or hasher(root / name) != digest)
    return next((str(root / name) for name in changed), "")


def _gives_its_output(record: StageRecord, hashes: dict[str, str]) -> bool:
    """A record with no ``files`` has one digest of them all. A file that the user put beside them is no damage."""
    strays = (stray for count in range(_MAX_STRAY_FILES + 1) for stray in combinations(hashes, count))
    written = ({name: digest for name, digest in hashes.items() if name not in stray} for stray in strays)
    digests = [partial(output_digest, metrics) for metrics in (record.metrics, _with_number_keys(record.metrics))]
    return any(digest(files) == record.output for files in written for digest in digests)


def _with_number_keys(value: Any) -> Any:
    """Metrics as they were hashed: JSON turns the keys of recall at k into strings, which sort differently."""
    if isinstance(value, list):
        return list(map(_with_number_keys, value))
    if not isinstance(value, dict):
        return value
    numbered = all(key.isdecimal() for key in value)
    return {int(key) if numbered else key: _with_number_keys(each) for key, each in value.items()}
