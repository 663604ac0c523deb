"""List the files that hold a data set's documents and questions, without opening any."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from selfrag.corpus.chunking.sections import clean
from selfrag.corpus.readers.formats import SUFFIXES, is_system_file, suffix_of
from selfrag.corpus.readers.hub import PREFIX, commit_of, is_saved_set
from selfrag.errors import DataError
from selfrag.files import file_sha256, fingerprint
from selfrag.settings.schema import DocumentSettings

MAX_FOLDER_DEPTH = 100
_MARKER_FILES = (
    ("domain.toml", "prompts/support.jinja"),
    ("manifest.json", ".lock"),
    ("manifest.json", "corpus/corpus.json"),
    ("ledger.jsonl", "corpus.json"),
)
_PLUGIN_PARTS = ("domain.toml", "plugin.py", "facts.jsonl", "prompts")


@dataclass(frozen=True, slots=True)
class Source:
    """A file, a saved data set's folder or an ``hf://`` address. ``name`` holds no absolute path."""

    name: str
    location: Path | str

    def digest(self, limits: DocumentSettings) -> str:
        """Changes with the content. A file over the size limit is not read."""
        if isinstance(self.location, str):
            return fingerprint(self.location, commit_of(self.location))
        try:
            if self.location.is_dir():
                # "cache-" files are results that the datasets library leaves beside the data.
                files = sorted(p for p in self.location.rglob("*") if p.is_file() and not p.name.startswith("cache-"))
                return fingerprint([(p.relative_to(self.location).as_posix(), file_sha256(p)) for p in files])
            size = self.location.stat().st_size
            return f"{size} bytes" if size > limits.max_file_mb * 1e6 else file_sha256(self.location)
        except OSError:
            return "unreadable"


@dataclass
class Listing:
    """``ignored`` names the files of unknown types, ``left`` those to leave, ``problems`` what cannot be listed."""

    sources: list[Source] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def locate(entries: str | Sequence[str], base: Path, key: str) -> list[Path | str]:
    """The existing paths and the addresses that the data set's ``key`` names."""
    locations: list[Path | str] = []
    for entry in filter(None, [entries] if isinstance(entries, str) else entries):
        path = Path(os.path.normpath(base / Path(entry).expanduser()))
        if not entry.startswith(PREFIX) and not path.exists():
            raise DataError(f'{key} = "{entry}": there is no file or folder {path}. Correct it in domain.toml.')
        locations.append(entry if entry.startswith(PREFIX) else path)
    return list(dict.fromkeys(locations))


def exclusion(settings: DocumentSettings) -> Callable[[str], bool]:
    """Return a test of whether ``documents.exclude`` matches a name, or any consecutive parts of its path."""
    bare = [
        clean(pattern).replace("\\", "/").removeprefix("./").removeprefix("**/").strip("/")
        for pattern in settings.exclude
    ]
    patterns = [form for pattern in bare for form in (f"*/{pattern}", f"*/{pattern}/*")]
    return lambda name: any(fnmatchcase(f"/{name}", pattern) for pattern in patterns)


def list_sources(
    roots: Sequence[Path | str], settings: DocumentSettings, *, leave: Sequence[Path | str] = (), every: bool = False
) -> Listing:
    """The files under ``roots`` in a fixed order, less those in ``leave``. ``every`` includes unknown types.

    A file that is named as a root is always listed, and read as text if its type is unknown.
    """
    walk = _Walk(settings, leave, every)
    for root, label in zip(roots, _labels(roots), strict=True):
        if isinstance(root, str) or root.is_file() or is_saved_set(root):
            walk.listing.sources.append(Source(label, root))
        else:
            walk.folder(root, f"{label}/" if len(roots) > 1 else "", 0)
    named = {source.location for source in walk.listing.sources} if walk.left else ()
    walk.listing.left = [name for name, path in walk.left if path not in named]
    return walk.listing


def _labels(roots: Sequence[Path | str]) -> list[str]:
    """For each root, the shortest end of its path that tells it from the others."""
    paths = [root.parts for root in roots if isinstance(root, Path)]

    def label(parts: tuple[str, ...]) -> str:
        unique = (n for n in range(1, len(parts)) if sum(other[-n:] == parts[-n:] for other in paths) == 1)
        return _text("/".join(parts[-next(unique, len(parts) - 1) :]))

    return [
        root.partition("@")[0].removeprefix(f"{PREFIX}datasets/") if isinstance(root, str) else label(root.parts)
        for root in roots
    ]


def _text(name: str) -> str:
    """A file name as the same text on every system and under every locale."""
    return clean(os.fsencode(name).decode("utf-8", errors="backslashreplace"))


class _Walk:
    def __init__(self, settings: DocumentSettings, leave: Sequence[Path | str], every: bool) -> None:
        self.listing = Listing()
        self.left: list[tuple[str, Path]] = []
        self._excluded = exclusion(settings)
        self._max_depth = min(settings.max_nesting, MAX_FOLDER_DEPTH)
        self._every = every
        self._skipped = {path.resolve() for path in leave if isinstance(path, Path)}
        self._skipped_names = {path.name for path in self._skipped}
        self._visited: set[Path] = set()

    def folder(self, folder: Path, prefix: str, depth: int) -> None:
        real = folder.resolve()
        if real in self._visited or (depth and real in self._skipped):
            return
        self._visited.add(real)
        if depth > self._max_depth:
            self.listing.problems.append(f"{prefix} lies deeper than the limit of {self._max_depth} folders. Move it.")
            return
        try:
            for name, entry in list(self._entries(folder, prefix)):
                self._entry(entry, name, real, depth)
        except OSError as error:
            self.listing.problems.append(f"Cannot list {prefix or folder}: {error.strerror}. Check its permissions.")

    def _entries(self, folder: Path, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan if not is_system_file(entry.name)}
        plugin_files = _PLUGIN_PARTS if "domain.toml" in entries else ()
        # Links come last, so that a folder which is also linked to keeps its own name.
        for entry in sorted(entries.values(), key=lambda entry: (entry.is_symlink(), _text(entry.name), entry.name)):
            if entry.name not in plugin_files and not self._excluded(name := prefix + _text(entry.name)):
                yield name, entry

    def _entry(self, entry: os.DirEntry[str], name: str, real_folder: Path, depth: int) -> None:
        path = Path(entry.path)
        if entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on some broken links)
            self.listing.problems.append(f"{name} is a broken link. Mend or remove it.")
        elif entry.is_dir():
            if is_saved_set(path):
                if path.resolve() not in self._skipped:
                    self.listing.sources.append(Source(name, path))
            elif not _is_ours(path) and not (entry.is_symlink() and real_folder.is_relative_to(path.resolve())):
                self.folder(path, f"{name}/", depth + 1)
        elif not entry.is_file():
            return
        elif (entry.name in self._skipped_names or entry.is_symlink()) and path.resolve() in self._skipped:
            self.left.append((name, path))
        elif self._every or suffix_of(name) in SUFFIXES:
            self.listing.sources.append(Source(name, path))
        else:
            self.listing.ignored.append(name)


def _is_ours(folder: Path) -> bool:
    """Whether a folder is a plugin, a run or a built corpus, which must not become part of the next one."""
    return any((folder / one).is_file() and (folder / other).is_file() for one, other in _MARKER_FILES)
