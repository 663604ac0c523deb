"""Layers of settings merged into one: profile, plugin, data set, command line."""

import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from selfrag.errors import SettingsError

# The table of a run's settings that a later release has removed, by dotted keys.
RETIRED = "retired"


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, table by table."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """Turn ``{"a.b": 1}`` into ``{"a": {"b": 1}}``."""
    layers = []
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        layers.append(value)
    return merge(*layers)


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn ``{"a": {"b": 1}}`` into ``{"a.b": 1}``. Deeper tables are values."""
    flat: dict[str, Any] = {}
    for name, table in values.items():
        is_table = isinstance(table, Mapping) and table and name != RETIRED
        flat |= {f"{name}.{key}": value for key, value in table.items()} if is_table else {name: table}
    return flat


def parse_pairs(pairs: Iterable[str], flag: str) -> dict[str, str]:
    """Read the ``KEY=VALUE`` arguments of ``flag``."""
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise SettingsError(f'{flag} takes KEY=VALUE, but "{pair}" has no key before an "=".')
        parsed[key.strip()] = value
    return parsed


def parse_overrides(pairs: Iterable[str]) -> dict[str, Any]:
    """Read ``--set`` arguments. Lists, tables and quoted text are TOML; validation types the rest."""
    overrides: dict[str, Any] = {}
    for key, text in parse_pairs(pairs, "--set").items():
        try:
            overrides[key] = tomllib.loads(f"v = {text}")["v"] if text.startswith(tuple("[{\"'")) else text
        except tomllib.TOMLDecodeError as error:
            raise SettingsError(f'--set {key}: not a TOML value ({error}). Write a list as ["a", "b"].') from error
    return overrides
