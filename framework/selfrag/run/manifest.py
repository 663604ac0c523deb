"""The records of a run folder, ``manifest.json`` and each ``stage.json``, and their migrations."""

from dataclasses import dataclass, field
from typing import Any

from selfrag.corpus.inputs import reader_versions
from selfrag.formats import Format, Json
from selfrag.settings.migrations import format_1_defaults
from selfrag.settings.schema import Settings

# What each stage's ``Stage.method`` was in format 1, in the order of the stages.
_FORMAT_1_METHODS = {
    "corpus": "aed2db130f394a7a",
    "index": "aed2db130f394a7a",
    "label": "2b0de4562addc55a",
    "critic": "4728f7797167b2af",
    "annotate": "538a61e275fa06a4",
    "generator": "91af7dd153680899",
    "self_search": "db794646d18ce0eb",
    "tune": "e9c0d638f054c97f",
    "eval": "aed2db130f394a7a",
    "card": "aed2db130f394a7a",
}


@dataclass(frozen=True)
class ExportInfo:
    """``files`` has the size of each file, and ``hashes`` the sha256 of each but the card, which users may edit."""

    corpus: bool
    files: dict[str, int]
    format: int = 1
    hashes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    """``defaults`` are those of the release that made the run, so that a later one does not change its recipe.

    ``models`` maps each model's name to its pinned revision, and ``licences`` to its licence; both fill as models are
    first used. ``source`` lists where the plugin may lie. ``readers`` are the library versions that chunked it.
    """

    id: str
    domain: str
    data: str
    profile: str
    settings: dict[str, Any]
    command: str
    seed: int = 0
    source: list[str] = field(default_factory=list)
    libraries: dict[str, str] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    licences: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    readers: list[str] = field(default_factory=list)
    export: ExportInfo | None = None


@dataclass(frozen=True)
class StageRecord:
    """A finished stage. ``fingerprint`` covers its inputs, ``method`` the code's recipe, and ``output`` what it made.

    ``after`` holds the outputs of the stages that it read, and ``position`` its place among the stages.
    ``files`` has the sha256 of each file that it wrote. Format 1 had none, and an export's manifest holds its own.
    """

    fingerprint: str
    output: str
    seconds: float
    metrics: dict[str, Any]
    settings: dict[str, Any]
    libraries: dict[str, str]
    after: dict[str, str]
    hardware: str = ""
    method: str = ""
    position: int = 0
    files: dict[str, str] | None = None

    def parsed_settings(self) -> Settings:
        return Settings.model_validate(self.settings)


def _record_the_defaults(manifest: Json) -> Json:
    readers = reader_versions(manifest.get("libraries", {}))
    return {**manifest, "defaults": format_1_defaults(manifest["profile"]), "readers": readers}


def _record_the_method(record: Json) -> Json:
    stage = record["stage"]
    return {**record, "method": _FORMAT_1_METHODS[stage], "position": list(_FORMAT_1_METHODS).index(stage)}


RUN_FORMAT = Format("run", [_record_the_defaults])
RECORD_FORMAT = Format("stage record", [_record_the_method])
EXPORT_FORMAT = Format("export")
