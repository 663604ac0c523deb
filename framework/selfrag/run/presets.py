"""A run's presets, ready to decode with: those that its study chose, and those that its user named."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from selfrag.decoding.confidence import RETRIEVER_FEATURES, Calibration
from selfrag.errors import SettingsError, suggest
from selfrag.files import write_json
from selfrag.formats import Format
from selfrag.progress import warn
from selfrag.run.folder import RunFolder
from selfrag.run.stored_run import StoredRun
from selfrag.settings.layers import merge
from selfrag.settings.migrations import with_present_keys
from selfrag.settings.schema import DecodingSettings, Settings

USER_PRESETS = "presets.json"
FORMAT = Format("presets")


@dataclass(frozen=True)
class Preset:
    weights: DecodingSettings
    calibration: Calibration | None = None

    def changed(self, **values: Any) -> Self:
        return replace(self, weights=self.weights.model_copy(update=values))


@dataclass(frozen=True)
class UserPresets:
    """The presets that the user named. They lie outside the ``tune`` stage, and so outlive its studies.

    ``default`` holds while ``tune.preset`` is still ``instead_of``: whichever was changed last wins.
    """

    named: dict[str, dict[str, Any]]  # each with its study, trial and params
    default: str = ""
    instead_of: str = ""

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        if not (path := folder / USER_PRESETS).is_file():
            return cls({})
        stored = FORMAT.migrate(folder.read(path, "Restore it, or delete it and name your presets again."), path)
        return cls(stored["named"], stored["default"], stored["instead_of"])

    def write(self, folder: RunFolder) -> None:
        write_json(folder / USER_PRESETS, {"format": FORMAT.version, **vars(self)})


class Presets:
    """``overrides``: decoding settings that take precedence over a preset. ``searching``: another index's settings."""

    def __init__(self, run: StoredRun, overrides: Collection[str] = (), searching: Settings | None = None) -> None:
        self.default, base = str(run.settings.tune.preset), run.settings.decoding
        self.params: dict[str, dict[str, Any]] = {}
        self._all: dict[str, Preset] = {self.default: Preset(base)}
        if not run.folder.record("generator"):
            return
        if not run.folder.is_tuned():
            warn("This generator is not tuned yet, so it has the configured weights. Repeat the selfrag run command.")
            return
        tune, user = run.folder.finished("tune"), UserPresets.read(run.folder)
        same = _scale(tune.parsed_settings()) == _scale(searching or run.settings)
        row = tune.metrics["calibration"]
        calibration = row and Calibration.from_row(row, () if same else RETRIEVER_FEATURES)
        self.params = tune.metrics["presets"] | {name: preset["params"] for name, preset in user.named.items()}
        for name, params in self.params.items():
            changes = {key: value for key, value in params.items() if key not in overrides}
            self._all[name] = Preset(_changed(base, changes), calibration)
        if user.default and user.instead_of == self.default:
            self.default = user.default

    def __getitem__(self, name: str | None) -> Preset:
        if (name := name or self.default) not in self._all:
            raise SettingsError(f'This run has no preset "{name}". {suggest(name, self._all)}')
        return self._all[name]


def _changed(base: DecodingSettings, params: Mapping[str, Any]) -> DecodingSettings:
    """Stored parameters are settings, and may since have been renamed or removed."""
    changes = with_present_keys({"decoding": params})
    return Settings.model_validate(merge({"decoding": base.model_dump()}, changes)).decoding


def _scale(settings: Settings) -> tuple[str, ...]:
    """What the hits' scores are measured in."""
    index = settings.index
    return (settings.search.reranker.partition("@")[0],) if settings.search.reranker else (index.mode, index.url)
