"""Which model server does what, under ``llm.url`` and the three settings that each name a server for one job."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

from selfrag.errors import SettingsError
from selfrag.settings.layers import merge
from selfrag.settings.schema import Settings

ServerTable = Literal["llm", "strategies", "teacher", "engine"]
SERVER_TABLES: tuple[ServerTable, ...] = ("llm", "strategies", "teacher", "engine")


def with_llm_as_teacher(settings: Settings, defaults: Mapping[str, Any]) -> Settings:
    """The settings of a run to be built. ``llm`` labels and writes the questions, unless ``teacher`` names another."""
    llm, teacher = settings.llm, settings.teacher
    if llm.model and not llm.url:
        raise SettingsError("llm.model needs llm.url, such as http://localhost:11434/v1. Set both, or neither.")
    if not llm.url or llm.role == "answer":
        return settings
    is_named = teacher.url or teacher.model not in ("", defaults.get("teacher", {}).get("model"))
    if is_named and llm.role == "teach":
        raise SettingsError('llm.role is "teach", but teacher.model names another teacher. Leave one of them out.')
    if is_named:
        return settings
    return settings.model_copy(update={"teacher": teacher.model_copy(update={"model": llm.model, "url": llm.url})})


def with_llm_answering(overrides: Mapping[str, Any], stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """The overrides of a finished run. A chat server that they name is meant to answer, whatever it did in training."""
    llm, strategies = (table if isinstance(table := overrides.get(name), Mapping) else {} for name in SERVER_TABLES[:2])
    if llm.get("url") or llm.get("model"):
        return merge({"llm": {"role": "answer"}}, overrides)
    if strategies.get("url") and "url" not in llm:
        model = strategies.get("model") or stored.get("strategies", {}).get("model")
        return (
            merge({"llm": {"url": strategies["url"], "model": model, "role": "answer"}}, overrides)
            if model
            else overrides
        )
    return overrides


def strategies_server(settings: Settings) -> Literal["strategies", "llm"] | None:
    """The table of the chat server that writes for the strategies other than Self-RAG, if one does."""
    return "strategies" if settings.strategies.url else "llm" if settings.llm.writes else None


def idle_servers(settings: Settings, overridden: Collection[str] = ()) -> Iterator[str]:
    """A line for each URL that is set and will not do what its user may expect.

    ``overridden`` are the keys that were given to a command that trains nothing.
    """
    if settings.engine.url and settings.llm.writes:
        yield "engine.url is not used, as llm.model writes the answers. Leave one of them out."
    elif settings.engine.url and settings.engine.kind != "server":
        yield f'engine.url is not used, as engine.kind is "{settings.engine.kind}". Add --set engine.kind=server.'
    if settings.strategies.url and not settings.llm.writes:
        yield "The run's strategies.url serves only the other strategies. For Self-RAG, set llm.url and llm.model."
    if "teacher.url" in overridden and settings.teacher.url:
        yield "teacher.url is used only by selfrag run. To answer with that server, set llm.url and llm.model."
    if "llm.url" in overridden and settings.llm.url and not settings.llm.writes:
        yield 'llm.url is not used, as llm.role is "teach" and this command trains nothing.'
