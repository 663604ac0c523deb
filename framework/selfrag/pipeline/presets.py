"""A run's presets, ready to decode with."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

from selfrag.decoding.confidence import RETRIEVER_SIGNALS, Calibration
from selfrag.domain.settings import DecodingSettings, Settings
from selfrag.errors import SettingsError, suggest
from selfrag.pipeline.context import Context
from selfrag.progress import warn


@dataclass(frozen=True)
class Preset:
    weights: DecodingSettings
    calibration: Calibration | None = None

    def changed(self, **values: Any) -> Self:
        return replace(self, weights=self.weights.model_copy(update=values))


class Presets:
    """``kept`` names the decoding settings that win over a preset's. ``searching`` are the retriever's, if other."""

    def __init__(self, context: Context, kept: Collection[str] = (), searching: Settings | None = None) -> None:
        self.default, base = context.settings.tune.preset, context.settings.decoding
        self._all: dict[str, Preset] = {self.default: Preset(base)}
        if not context.folder.is_tuned():
            warn("This generator is not tuned yet, so it has the configured weights. Repeat the selfrag run command.")
            return
        tune, now = context.folder.finished("tune"), searching or context.settings
        same = _scale(Settings(**tune.settings)) == _scale(now)
        for name, params in tune.metrics["presets"].items():
            row = tune.metrics.get("calibrations", {}).get(name)
            weights = base.model_copy(update={key: value for key, value in params.items() if key not in kept})
            self._all[name] = Preset(weights, row and Calibration.from_row(row, () if same else RETRIEVER_SIGNALS))

    def __contains__(self, name: str) -> bool:
        return name in self._all

    def __getitem__(self, name: str | None) -> Preset:
        if (name := name or self.default) not in self._all:
            raise SettingsError(f'This run has no preset "{name}". {suggest(name, self._all)}')
        return self._all[name]


def _scale(settings: Settings) -> tuple[str, ...]:
    """What the hits' scores are measured in."""
    index = settings.index
    return (settings.search.reranker.partition("@")[0],) if settings.search.reranker else (index.mode, index.url)
