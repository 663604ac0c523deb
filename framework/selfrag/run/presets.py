"""A run's presets, ready to decode with: those that its study chose, and those that its user named."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from selfrag.decoding.confidence import RETRIEVER_FEATURES, Calibration
from selfrag.errors import SettingsError, suggest
from selfrag.files import write_json
from selfrag.formats import Format
from selfrag.models.loading import located
from selfrag.progress import warn
from selfrag.run.folder import RunFolder
from selfrag.run.llm_tuning import as_borrowed, guest_study
from selfrag.run.manifest import StageRecord
from selfrag.run.stored_run import StoredRun
from selfrag.search.method import SearchMethod
from selfrag.settings.layers import merge
from selfrag.settings.migrations import with_present_keys
from selfrag.settings.schema import DecodingSettings, Settings
from selfrag.tuning.alternatives import MODE, RERANKER, SEARCH_PARAMS

USER_PRESETS = "presets.json"
FORMAT = Format("presets")


@dataclass(frozen=True)
class Preset:
    """``search`` is None where the preset searches as the run's settings say."""

    weights: DecodingSettings
    calibration: Calibration | None = None
    search: SearchMethod | None = None

    def changed(self, **values: Any) -> Self:
        return replace(self, weights=self.weights.model_copy(update=values))


@dataclass(frozen=True)
class UserPresets:
    """The presets that the user named. They lie outside the ``tune`` stage, and so outlive its studies.

    ``default`` holds while ``tune.preset`` is still ``instead_of``: whichever was changed last wins.
    """

    named: dict[str, dict[str, Any]]  # each with its study, trial, params, and any reranker's "model"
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
        if not ((guest := guest_study(run)) or run.folder.is_tuned()):
            warn("This generator is not tuned yet, so it has the configured weights. Repeat the selfrag run command.")
            return
        tune, user = guest or run.folder.finished("tune"), UserPresets.read(run.folder)
        searching, named = searching or run.settings, user.named
        self.params = tune.metrics["presets"] | {name: preset["params"] for name, preset in named.items()}
        for name, params in self.params.items():
            changes = {key: value for key, value in params.items() if key not in (*overrides, *SEARCH_PARAMS)}
            search = own = SearchMethod.of(searching)
            if MODE in params:
                model = named[name]["model"] if name in named else reranker_model(tune.metrics, params)
                search = _usable(name, SearchMethod(params[MODE], located(model, run.folder.path)), run, searching)
            calibration = as_borrowed(_calibration(tune, run.folder, search, searching.index.url), run)
            self._all[name] = Preset(_changed(base, changes), calibration, None if search == own else search)
        if user.default and user.instead_of == self.default:
            self.default = user.default

    def __getitem__(self, name: str | None) -> Preset:
        if (name := name or self.default) not in self._all:
            raise SettingsError(f'This run has no preset "{name}". {suggest(name, self._all)}')
        return self._all[name]


def reranker_model(summary: Mapping[str, Any], params: Mapping[str, Any]) -> str:
    """The model behind the label of a trial's reranker."""
    return next(str(row["model"]) for row in summary["search_methods"] if row[RERANKER] == params[RERANKER])


def _usable(name: str, chosen: SearchMethod, run: StoredRun, searching: Settings) -> SearchMethod:
    """A preset's search gives way to the caller's settings, and to an index that cannot serve it."""
    if "search.reranker" in run.overridden:
        chosen = replace(chosen, reranker=searching.search.reranker)
    if not chosen.fits(searching):
        warn(f'This index holds no vectors, so the preset "{name}" searches by bm25 and not by {chosen.mode}.')
    if "index.mode" in run.overridden or not chosen.fits(searching):
        chosen = replace(chosen, mode=searching.index.mode)
    return chosen


def _calibration(tune: StageRecord, folder: RunFolder, search: SearchMethod, url: str) -> Calibration | None:
    """The one fitted on that search, or else on its scale, or else the run's own without the retriever's scores."""
    tuned = tune.parsed_settings()
    fitted = {SearchMethod.of(tuned): tune.metrics["calibration"]} | {
        SearchMethod(row[MODE], located(row["model"], folder.path)): row["calibration"]
        for row in tune.metrics.get("search_methods", ())
    }
    alike = [method for method in fitted if _scale(method, tuned.index.url) == _scale(search, url)]
    row = fitted[search if search in alike else next(iter(alike or fitted))]
    return row and Calibration.from_row(row, () if alike else RETRIEVER_FEATURES)


def _changed(base: DecodingSettings, params: Mapping[str, Any]) -> DecodingSettings:
    """Stored parameters are settings, and may since have been renamed or removed."""
    changes = with_present_keys({"decoding": params})
    return Settings.model_validate(merge({"decoding": base.model_dump()}, changes)).decoding


def _scale(search: SearchMethod, url: str) -> tuple[str, ...]:
    """What the hits' scores are measured in."""
    return (search.reranker.partition("@")[0],) if search.reranker else (search.mode, url)
