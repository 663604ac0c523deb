"""Errors that a user can fix. The command line prints their message and exits 2."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

from selfrag.text.control import printable


class SelfRAGError(Exception):
    """The message names the cause and the fix. It may quote a user's text, but none of its terminal codes."""

    def __str__(self) -> str:
        return printable(super().__str__())


class SettingsError(SelfRAGError):
    """A name, setting, prompt or plugin is wrong."""


class DataError(SelfRAGError):
    """A document, question file or download cannot be used."""


class TooLong(DataError):
    """A question is past a stated limit."""


class ModelError(SelfRAGError):
    """A model cannot be fetched, loaded or reached."""


class Unreachable(ModelError):
    """A model's server does not answer."""


class SearchError(SelfRAGError):
    """An index or search server failed."""


class FilterError(SearchError):
    """A filter names what no passage has."""


class RunError(SelfRAGError):
    """A run folder is missing, unfinished, locked or of another format."""


class Damaged(RunError):
    """A stored file is missing, or is not what was written."""


class StorageError(RunError):
    """The disk is full, or a path cannot be written."""


class HubError(SelfRAGError):
    """The Hub refused an upload, or could not be reached."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence with the valid names, led by the closest one."""
    names = sorted(valid)
    close = get_close_matches(name, names, n=1)
    return (f'Did you mean "{close[0]}"? ' if close else "") + (
        f"Valid: {', '.join(names)}." if names else "There is none."
    )


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SettingsError(
            f'This needs "{module}", which is not installed. In the selfrag checkout, run: pip install ".[{extra}]"'
        ) from error
