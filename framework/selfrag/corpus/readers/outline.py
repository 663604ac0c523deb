"""Headings, paragraphs and tables, written in the plain form of ``Document.text``."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from selfrag.corpus.chunking.sections import MAX_HEADING_CHARACTERS, one_line
from selfrag.records import Document

_HASH_AT_START = re.compile(r"(?:^|(?<=\f))#", re.MULTILINE)
_MAX_HEADER_WORDS = 8


def literal(text: str) -> str:
    """Indent the lines that start with "#", so that none reads as a heading."""
    return _HASH_AT_START.sub(" #", text)


def title_from_name(name: str) -> str:
    return one_line(PurePosixPath(name).stem.replace("_", " "))


class Outline:
    def __init__(self) -> None:
        self._blocks: list[str] = []

    def heading(self, level: int, text: str) -> None:
        text = one_line(text)
        if 0 < len(text) <= MAX_HEADING_CHARACTERS:
            self._blocks.append(f"{'#' * min(max(level, 1), 6)} {text}")
        else:
            self.paragraph(text)

    def paragraph(self, text: str) -> None:
        if text := one_line(text):
            self._blocks.append(literal(text))

    def table(self, rows: Sequence[Sequence[str]], *, has_header: bool) -> None:
        """Each row is a paragraph that names its columns, so that it makes sense in any passage."""
        cells = [[one_line(cell) for cell in row] for row in rows]
        header = cells[0] if has_header and len(cells) > 1 else []
        named = len(header) > 1 and all(len(name.split()) <= _MAX_HEADER_WORDS for name in header)
        if not named or any(len(row) != len(header) for row in cells):
            for row in cells:
                self.paragraph(" | ".join(filter(None, row)))
            return
        for row in cells[1:]:
            pairs = ((name.rstrip(":"), cell) for name, cell in zip(header, row, strict=True) if cell)
            self.paragraph(" | ".join(f"{name}: {cell}" if name else cell for name, cell in pairs))

    def document(self, name: str, title: str = "", url: str | None = None) -> Document:
        """With no ``title``, the opening or first top-level heading is the title; failing that, the file's name."""
        headings = (b for i, b in enumerate(self._blocks) if b.startswith("# ") or (i == 0 and b.startswith("#")))
        title = one_line(title) or next(headings, "").partition(" ")[2] or title_from_name(name)
        return Document(name, "\n\n".join(self._blocks), title, url)
