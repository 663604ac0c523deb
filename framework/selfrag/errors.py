"""Errors that a user can fix. The command line prints their message and exits 2."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType

from selfrag.files import cache_dir
from selfrag.text.control import printable

SQLITE_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_ALLOWED = (errno.EACCES, errno.EROFS, errno.EPERM)
_BAD_PATH = (errno.EEXIST, errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR)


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


@contextmanager
def storage_errors(folder: Path | None = None) -> Iterator[None]:
    """Give the advice for a full disk or a read-only folder, whichever library met it while writing to ``folder``."""
    try:
        yield
    except StorageError:
        raise
    except Exception as error:
        code, filename = _system_error(error)
        # Our own errors say better what to do about a file that cannot be opened.
        if code not in _NO_ROOM and (not code or isinstance(error, SelfRAGError)):
            raise
        raise storage_error(code, Path(filename) if filename else folder) from error


def storage_error(code: int, path: Path | None) -> StorageError:
    """``code`` is an ``errno``."""
    in_cache = path and path.absolute().is_relative_to(cache_dir().absolute())
    if code in _NO_ROOM:
        elsewhere = ", or set SELFRAG_CACHE to a folder on another disk" if in_cache else ""
        fix = f"Free some disk space{elsewhere}, and repeat the command: what was finished is kept."
    elif code in _BAD_PATH:
        fix = "Choose another path."
    elif in_cache:
        fix = "Set SELFRAG_CACHE to a folder that you can write to."
    else:
        fix = "Change its permissions, or use a folder that you can write to: a run works wherever it is copied."
    return StorageError(f"{os.strerror(code)}{f': {path}' if path else ''}. {fix}")


def _system_error(error: BaseException | None) -> tuple[int, str]:
    """The ``errno`` and the file among an error's causes. Libraries in Rust or C++ give only its words."""
    while error:
        if isinstance(error, OSError) and error.errno in (*_NO_ROOM, *_NOT_ALLOWED, *_BAD_PATH):
            return error.errno, error.filename if isinstance(error.filename, str) else ""
        if getattr(error, "sqlite_errorname", "") in SQLITE_NO_ROOM:
            return errno.ENOSPC, ""
        for code in () if isinstance(error, SelfRAGError) else (*_NO_ROOM, errno.EROFS):
            if os.strerror(code) in str(error):
                return code, ""
        error = error.__cause__
    return 0, ""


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
