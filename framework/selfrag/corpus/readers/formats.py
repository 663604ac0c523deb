"""The reader for each kind of file. A file that cannot be read is named, and stops no other."""

import re
import shutil
import tempfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath

from selfrag.corpus.chunking.sections import clean
from selfrag.corpus.encoding import decode_text
from selfrag.corpus.readers import ocr
from selfrag.corpus.readers.archives import expanded_size, member_name, open_archive
from selfrag.corpus.readers.hub import dataset_rows
from selfrag.corpus.readers.outline import literal, title_from_name
from selfrag.corpus.readers.rows import Rows
from selfrag.corpus.tables.reader import TABLE_SUFFIXES, read_bytes
from selfrag.errors import DataError, SelfRAGError
from selfrag.records import Document
from selfrag.settings.schema import DocumentSettings

MAX_ARCHIVE_DEPTH = 3
_TEXT = (".txt", ".text")
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
# Module and function. Each is imported on first use, with the library that it needs.
_READERS = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), ("markdown", "read_markdown")),
    **dict.fromkeys((".html", ".htm", ".xhtml"), ("html", "read_html")),
    **dict.fromkeys((".rst", ".rest"), ("rst", "read_rst")),
    **dict.fromkeys((".docx", ".docm", ".doc", ".odt", ".rtf"), ("office", "read_office")),
    **dict.fromkeys((".pptx", ".ppt", ".odp", ".xls", ".ods"), ("office", "read_office")),
    **dict.fromkeys(_PICTURES, ("ocr", "read_image")),
    ".epub": ("html", "read_epub"),
    ".pdf": ("pdf", "read_pdf"),
}
SUFFIXES = (*_TEXT, *_READERS, *TABLE_SUFFIXES, ".zip")
LATER_SUFFIXES = {".docm", ".doc", ".odt", ".rtf", ".pptx", ".ppt", ".odp", ".xls", ".ods", ".epub", *_PICTURES}
# What Sphinx and MkDocs put beside a site's pages: their sources, a search index, and lists of the pages.
_SITE_COPY = re.compile(
    r"(?:^|/)(?:_sources/.*\.(?:rst|md|ipynb)\.txt|search/search_index\.json|(?:genindex|py-modindex)\.html)$"
)
Unread = defaultdict[str, Counter[str]]  # for each kind, how many each file has


def unknown_kind(name: str) -> str:
    return f"files of an unknown type ({suffix_of(name) or 'no extension'})"


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def is_system_file(part: str) -> bool:
    """Whether a file or folder of this name is hidden, a lock file, or left by the operating system."""
    return part.startswith((".", "~$")) or part.lower() in ("__macosx", "__pycache__", "thumbs.db", "desktop.ini")


class Reader:
    """Reads one source. Afterwards ``problems`` has a line for each bad file, and ``unread`` what was left out."""

    def __init__(self, settings: DocumentSettings, scratch: Path, excluded: Callable[[str], bool]) -> None:
        self.unread: Unread = defaultdict(Counter)
        self._settings = settings
        self._scratch = scratch
        self._excluded = excluded
        self._byte_budget = settings.max_expanded_mb * 1e6  # shared by an archive and those inside it
        self._errors: dict[str, tuple[str, int]] = {}

    @property
    def problems(self) -> list[str]:
        return [line + (f" ({n - 1:,} more in this file.)" if n > 1 else "") for line, n in self._errors.values()]

    def documents(self, source: Path | str, name: str) -> Iterator[Document]:
        """``source`` is a file, a saved data set or an ``hf://`` address; a Hub set that fails raises."""
        if isinstance(source, str):
            return self._dataset(source, name)
        return self._guarded(self._dataset(source, name) if source.is_dir() else self._file(source, name, 0), name)

    def _skip(self, name: str, message: str) -> None:
        first, count = self._errors.get(name, (" ".join(message.split()), 0))
        self._errors[name] = first, count + 1

    def _guarded(self, documents: Iterator[Document], name: str) -> Iterator[Document]:
        has_text = False
        try:
            for document in documents:
                if clean(document.text).strip():
                    has_text = True
                    yield document
        except DataError as error:
            self._skip(name, str(error))
        except (SelfRAGError, ImportError):  # a broken installation is not the file's fault
            raise
        except RecursionError:
            self._skip(name, f"{name}: nesting is too deep to read. Flatten it.")
        except OSError as error:
            self._skip(name, f"Cannot read {name}: {error.strerror or error}. Check the file and its permissions.")
        except Exception as error:  # parsers of damaged files raise anything
            self._skip(name, f"{name} is damaged ({type(error).__name__}: {str(error)[:200]}). Save it again.")
        is_explained = suffix_of(name) in _PICTURES or _SITE_COPY.search(name)
        if not (has_text or is_explained or any(bad == name or bad.startswith(f"{name}/") for bad in self._errors)):
            self._skip(name, f"{name} has no text. Remove it, or add it to documents.exclude.")

    def _dataset(self, source: Path | str, name: str) -> Iterator[Document]:
        rows = (row for _, row in dataset_rows(source, name))
        yield from Rows(name, self._settings, partial(self._skip, name)).documents(rows)

    def _file(self, path: Path, name: str, depth: int) -> Iterator[Document]:
        suffix, unread = suffix_of(path.name), Counter[str]()
        self._check_size(path.stat().st_size, name)
        if _SITE_COPY.search(name):
            unread["second copies in a built site"] = 1
        elif suffix in _PICTURES and not ocr.is_on(self._settings):
            unread["picture files, which need OCR"] = 1
        elif suffix == ".zip":
            yield from self._archive(path, name, depth + 1)
        elif suffix in TABLE_SUFFIXES:
            rows = Rows(name, self._settings, partial(self._skip, name))
            yield from rows.read(path)
            unread = rows.unread
        elif not (raw := read_bytes(path, name, self._settings)):
            return
        elif suffix in _READERS:
            module, function = _READERS[suffix]
            outline = getattr(import_module(f"{__package__}.{module}"), function)(raw, name, self._settings)
            yield outline.document()
            unread = outline.unread
        else:
            yield Document(name, literal(decode_text(raw, name, self._settings.encoding)), title_from_name(name))
        for kind, count in (+unread).items():
            self.unread[kind][name] = count

    def _check_size(self, size: int, name: str) -> None:
        if size > self._settings.max_file_mb * 1e6:
            raise DataError(
                f"{name} has {size / 1e6:,.1f} MB, over the limit of {self._settings.max_file_mb:g} MB. Split it, or "
                "raise documents.max_file_mb."
            )

    def _archive(self, path: Path, name: str, depth: int) -> Iterator[Document]:
        if depth > MAX_ARCHIVE_DEPTH:
            raise DataError(f"{name}: archives are nested deeper than the limit of {MAX_ARCHIVE_DEPTH}. Unpack it.")
        with open_archive(path, name, self._byte_budget) as archive:
            self._byte_budget -= expanded_size(archive)
            for member in sorted(archive.infolist(), key=member_name):
                inner = clean(f"{name}/{member_name(member)}")
                if member.is_dir() or any(map(is_system_file, member_name(member).split("/"))) or self._excluded(inner):
                    continue
                if suffix_of(inner) in SUFFIXES:
                    yield from self._guarded(self._member(archive, member, inner, depth), inner)
                else:
                    self.unread[unknown_kind(inner)][inner] = 1

    def _member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, depth: int) -> Iterator[Document]:
        if member.flag_bits & 1:
            raise DataError(f"{name} is encrypted. Unpack the archive, or make one with no password.")
        self._check_size(member.file_size, name)
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            path = Path(folder) / f"member{suffix_of(name)}"
            with archive.open(member) as packed, path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            yield from self._file(path, name, depth)
