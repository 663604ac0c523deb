"""Our own files: UTF-8, written whole or not at all, and fingerprinted by content."""

import errno
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

# Up to this size a file is hashed each time that it is checked, which takes a few milliseconds.
ALWAYS_HASHED_BYTES = 4 << 20


def cache_dir() -> Path:
    """The user's cache: ``SELFRAG_CACHE``, or ``selfrag`` under the usual cache folder."""
    if chosen := os.environ.get("SELFRAG_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "selfrag"


def is_writable(folder: Path) -> bool:
    """Whether a file can be made there. Modes do not say, on a read-only mount or under an access list."""
    try:
        with tempfile.NamedTemporaryFile(dir=folder, prefix="."):
            return True
    except OSError as error:
        return not isinstance(error, PermissionError) and error.errno != errno.EROFS


def relative_path(path: Path, start: Path | str = ".") -> str:
    """``path`` as seen from ``start``. From another Windows drive, that is the absolute path."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(path.absolute())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, which becomes ``path`` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def to_json(value: Any, **options: Any) -> str:
    """Serialise plain values, dataclasses and pydantic models."""
    return json.dumps(value, default=_plain, ensure_ascii=False, **options)


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} has no JSON form")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_rows(path: Path, rows: Iterable[Any]) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(to_json(row) + "\n" for row in rows)


def read_rows(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        yield from map(json.loads, file)


def fingerprint(*values: Any) -> str:
    """Sixteen hex digits that change when any value does."""
    return hashlib.sha256(to_json(values, sort_keys=True).encode(errors="surrogatepass")).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recalled_sha256(path: Path) -> str:
    """The same, but a large file is read only if it has changed since this user last hashed it.

    The note of that hash lies in the user's cache, so that it also serves a run that is read-only.
    """
    stat = path.stat()
    if stat.st_size <= ALWAYS_HASHED_BYTES:
        return file_sha256(path)
    stamp = [stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    note = cache_dir() / "hashes" / fingerprint(str(path.resolve()))
    with suppress(OSError, ValueError):
        *noted, digest = read_json(note)
        if noted == stamp:
            return str(digest)
    digest = file_sha256(path)
    with suppress(OSError):
        write_json(note, [*stamp, digest])
    return digest
