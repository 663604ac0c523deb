"""Temporary folders outside a run. They may hold documents, so the next command removes any that a kill left behind."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from selfrag.files import cache_dir


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A new private folder in ``parent``. A note in the user's cache names it, and is locked while it is in use."""
    token = secrets.token_hex(8)
    folder, note = parent.resolve() / _name(token), _notes() / f"{token}.path"
    with ExitStack() as stack:
        with suppress(OSError):  # a read-only cache must not stop an export
            note.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(note.with_suffix(".lock")))
            note.write_bytes(os.fsencode(folder.parent))
        try:
            folder.mkdir(0o700, parents=True)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            stack.close()
            sweep_staging()


def sweep_staging() -> None:
    """Remove the folders and notes of processes that have ended. A lock that is held raises an ``OSError`` too."""
    for note in _notes().glob("*.path"):
        with suppress(OSError):
            with FileLock(note.with_suffix(".lock"), timeout=0):
                if (folder := Path(os.fsdecode(note.read_bytes()), _name(note.stem))).exists():
                    shutil.rmtree(folder)
                note.unlink()
            note.with_suffix(".lock").unlink()


def _notes() -> Path:
    return cache_dir() / "staging"


def _name(token: str) -> str:
    return f".selfrag-{token}.tmp"
