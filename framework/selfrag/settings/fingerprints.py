"""Settings as they enter a fingerprint. Adding, renaming or removing a setting must not make a stage run again."""

from collections.abc import Collection
from typing import Any

from selfrag.settings.layers import RETIRED, flatten
from selfrag.settings.migrations import ADDED, FORMAT_1_DEFAULTS, REMOVED, present_key
from selfrag.settings.schema import Settings, Table

# The value of each setting under which it has no part in a fingerprint, unless format 1 had it.
_NEUTRAL = flatten(Settings().model_dump(mode="json")) | REMOVED | {present_key(k): v for k, v in ADDED.items()}


def stable(settings: Settings, table: str, *, exclude: Collection[str] = ()) -> dict[str, Any]:
    """A table with format 1's keys, under their first names, and any later key whose value changes behaviour."""
    values = flatten(settings.model_dump(mode="json", exclude={RETIRED})) | settings.retired
    result = {}
    for key, default in FORMAT_1_DEFAULTS.items():
        result[key] = values.pop(present_key(key), default)
    result |= {key: value for key, value in values.items() if value != _NEUTRAL.get(key)}
    names = {key.removeprefix(f"{table}."): value for key, value in result.items() if key.startswith(f"{table}.")}
    return {name: value for name, value in names.items() if name not in exclude}


def stable_fields(table: Table, format_1: set[str]) -> dict[str, Any]:
    """A table of ``domain.toml`` with the fields that format 1 had, and any later one that is not at its default."""
    return table.model_dump(mode="json", include=format_1) | table.model_dump(mode="json", exclude_defaults=True)
