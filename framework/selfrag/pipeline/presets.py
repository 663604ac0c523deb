"""A run's presets, ready to decode with: those that its study chose, and those that its user named."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

from selfrag.decoding.confidence import RETRIEVER_SIGNALS, Calibration
from selfrag.errors import RunError, SettingsError, suggest
from selfrag.files import write_json
from selfrag.pipeline.context import Context
from selfrag.pipeline.folder import RunFolder
from selfrag.progress import warn
from selfrag.settings.schema import DecodingSettings, Settings

CHOICES = "presets.json"
FORMAT = 1


@dataclass(frozen=True)
class Preset:
    weights: DecodingSettings
    calibration: Calibration | None = None

    def changed(self, **values: Any) -> Self:
        return replace(self, weights=self.weights.model_copy(update=values))


@dataclass(frozen=True)
class Choices:
    """The user's own. They lie outside the ``tune`` stage, and so outlive its studies.

    ``default`` holds while ``tune.preset`` is still ``instead_of``: whichever was changed last wins.
    """

    named: dict[str, dict[str, Any]]  # each with its study, trial and params
    default: str = ""
    instead_of: str = ""

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        if not (path := folder / CHOICES).is_file():
            return cls({})
        found = folder.read(path, "Restore it, or delete it and name your presets again.")
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            raise RunError(f"{path} is not in format {FORMAT}. Upgrade selfrag, or delete that file.")
        return cls(found["named"], found["default"], found["instead_of"])

    def write(self, folder: RunFolder) -> None:
        write_json(folder / CHOICES, {"format": FORMAT, **vars(self)})


class Presets:
    """``kept`` names the decoding settings that win over a preset's. ``searching`` are the retriever's, if other."""

    def __init__(self, context: Context, kept: Collection[str] = (), searching: Settings | None = None) -> None:
        self.default, base = str(context.settings.tune.preset), context.settings.decoding
        self.params: dict[str, dict[str, Any]] = {}
        self._all: dict[str, Preset] = {self.default: Preset(base)}
        if not context.folder.record("generator"):
            return
        if not context.folder.is_tuned():
            warn("This generator is not tuned yet, so it has the configured weights. Repeat the selfrag run command.")
            return
        tune, choices = context.folder.finished("tune"), Choices.read(context.folder)
        same = _scale(Settings(**tune.settings)) == _scale(searching or context.settings)
        row = tune.metrics["calibration"]
        calibration = row and Calibration.from_row(row, () if same else RETRIEVER_SIGNALS)
        self.params = tune.metrics["presets"] | {name: own["params"] for name, own in choices.named.items()}
        for name, params in self.params.items():
            changes = {key: value for key, value in params.items() if key not in kept}
            self._all[name] = Preset(DecodingSettings(**base.model_dump() | changes), calibration)
        if choices.default and choices.instead_of == self.default:
            self.default = choices.default

    def __getitem__(self, name: str | None) -> Preset:
        if (name := name or self.default) not in self._all:
            raise SettingsError(f'This run has no preset "{name}". {suggest(name, self._all)}')
        return self._all[name]


def _scale(settings: Settings) -> tuple[str, ...]:
    """What the hits' scores are measured in."""
    index = settings.index
    return (settings.search.reranker.partition("@")[0],) if settings.search.reranker else (index.mode, index.url)
