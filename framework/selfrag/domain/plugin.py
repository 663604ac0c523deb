"""A loaded plugin, and one of its data sets with its settings resolved."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from selfrag.domain.hooks import Hooks
from selfrag.domain.schema import FORMAT, DataSet, Spec, read_toml, validate
from selfrag.errors import SettingsError, suggest
from selfrag.settings.layers import merge, nest
from selfrag.settings.recipes import PROFILES, default_profile
from selfrag.settings.schema import Settings


@dataclass(frozen=True)
class Domain:
    folder: Path
    spec: Spec
    tables: Mapping[str, Any]
    hooks: Hooks

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read and validate ``domain.toml``. None of the plugin's code runs."""
        folder = folder.resolve()
        path = folder / "domain.toml"
        values = read_toml(path)
        if values.get("format", FORMAT) != FORMAT:
            raise SettingsError(f"{path} has format {values['format']!r}, not {FORMAT}. Upgrade selfrag.")
        spec = validate(Spec, {key: values.pop(key) for key in Spec.model_fields if key in values}, str(path))
        validate(Settings, values, str(path))
        for name, data in spec.data.items():
            validate(Settings, merge(values, data.settings), f"{path}, [data.{name}.settings]")
        for name, layer in spec.profile.items():
            if name not in PROFILES:
                raise SettingsError(f'{path}: no profile "{name}". {suggest(name, PROFILES)}')
            validate(Settings, merge(values, layer), f"{path}, [profile.{name}]")
        return cls(folder, spec, values, Hooks(folder / "plugin.py"))

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def default_data(self) -> str:
        return self.spec.default_data or next(iter(self.spec.data))

    def task(
        self, data: str | None = None, profile: str | None = None, overrides: Mapping[str, Any] | None = None
    ) -> "Task":
        """Choose a data set and resolve its settings. ``overrides`` takes dotted keys."""
        data = data or self.default_data
        if data not in self.spec.data:
            raise SettingsError(f'The domain "{self.name}" has no data set "{data}". {suggest(data, self.spec.data)}')
        profile = profile or default_profile()
        if profile not in PROFILES:
            raise SettingsError(f'There is no profile "{profile}". {suggest(profile, PROFILES)}')
        layers = PROFILES[profile], self.tables, self.spec.profile.get(profile, {}), self.spec.data[data].settings
        values = merge(*layers)
        if certificates := values.get("index", {}).get("ca_certs"):
            values = merge(values, {"index": {"ca_certs": str(self.folder / Path(certificates).expanduser())}})
        return Task(self, data, profile, validate(Settings, merge(values, nest(overrides or {})), "--set"))


@dataclass(frozen=True)
class Task:
    """All that the stages need to know of what they build."""

    domain: Domain
    data_name: str
    profile: str
    settings: Settings

    @property
    def data(self) -> DataSet:
        return self.domain.spec.data[self.data_name]

    @property
    def hooks(self) -> Hooks:
        return self.domain.hooks
