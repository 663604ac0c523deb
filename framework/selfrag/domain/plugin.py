"""A loaded plugin, and one of its data sets with its settings resolved."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from selfrag.domain.hooks import Hooks
from selfrag.domain.schema import FORMAT, DataSet, Spec, read_toml, validate
from selfrag.errors import SettingsError, suggest
from selfrag.settings.layers import merge, nest
from selfrag.settings.migrations import with_present_keys
from selfrag.settings.profiles import PROFILES, default_profile
from selfrag.settings.schema import Settings
from selfrag.settings.servers import with_llm_as_teacher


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
        values = FORMAT.migrate(read_toml(path), path)
        spec = validate(Spec, {key: values.pop(key) for key in Spec.model_fields if key in values}, str(path))
        values = with_present_keys(values)
        validate(Settings, values, str(path))
        for name, data in spec.data.items():
            validate(Settings, merge(values, with_present_keys(data.settings)), f"{path}, [data.{name}.settings]")
        for name, layer in spec.profile.items():
            if name not in PROFILES:
                raise SettingsError(f'{path}: no profile "{name}". {suggest(name, PROFILES)}')
            validate(Settings, merge(values, with_present_keys(layer)), f"{path}, [profile.{name}]")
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
        return Task(
            self, data, profile, self.resolve(data, profile, PROFILES[profile], overrides or {}), overrides or {}
        )

    def resolve(self, data: str, profile: str, defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
        """Merge the layers. Later ones win: the defaults, the plugin, its profile, the data set, the overrides."""
        layers = defaults, self.tables, self.spec.profile.get(profile, {}), self.spec.data[data].settings
        values = merge(*map(with_present_keys, layers))
        if certificates := values.get("index", {}).get("ca_certs"):
            values = merge(values, {"index": {"ca_certs": str(self.folder / Path(certificates).expanduser())}})
        settings = validate(Settings, merge(values, with_present_keys(nest(overrides))), "--set")
        return with_llm_as_teacher(settings, defaults)


@dataclass(frozen=True)
class Task:
    """All that the stages need to know of what they build."""

    domain: Domain
    data_name: str
    profile: str
    settings: Settings
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """The same choices on top of other defaults, such as those that a stored run was made with."""
        return replace(self, settings=self.domain.resolve(self.data_name, self.profile, defaults, self.overrides))

    @property
    def data(self) -> DataSet:
        return self.domain.spec.data[self.data_name]

    @property
    def hooks(self) -> Hooks:
        return self.domain.hooks
