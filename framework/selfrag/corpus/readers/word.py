"""Word documents (DOCX): headings, paragraphs and tables, in reading order."""

import io
import re
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml.ns import qn

from selfrag.corpus.readers.archives import open_archive
from selfrag.corpus.readers.outline import Outline
from selfrag.errors import DataError
from selfrag.records import Document
from selfrag.settings.schema import DocumentSettings

_PARAGRAPH, _TABLE, _ROW, _CELL, _TEXT = map(qn, ("w:p", "w:tbl", "w:tr", "w:tc", "w:t"))
_SIGNS = {qn("w:tab"): " ", qn("w:br"): " ", qn("w:cr"): " ", qn("w:noBreakHyphen"): "-"}
# Tracked deletions, and the second copy of a text box that is kept for old versions of Word.
_INVISIBLE = {qn("w:del"), qn("w:moveFrom"), "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"}


def read_docx(raw: bytes, name: str, limits: DocumentSettings) -> Document:
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{name} is encrypted, or an old Word file. Save it as DOCX with no password.")
    open_archive(io.BytesIO(raw), name, limits.max_expanded_mb * 1e6).close()
    file = docx.Document(io.BytesIO(raw))
    levels = {style.style_id: _heading_level(style) for style in file.styles}
    outline, title = Outline(), ""
    for block in _find(file.element.body, _PARAGRAPH, _TABLE):
        if block.tag == _TABLE:
            rows = [[_text(cell) for cell in _find(row, _CELL)] for row in _find(block, _ROW)]
            # Word marks a header only where it repeats on each page. Two columns are as often names and values.
            is_marked = bool(block.xpath("w:tr[1]/w:trPr/w:tblHeader"))
            outline.table(rows, has_header=is_marked or (len(rows) > 0 and len(rows[0]) > 2))
        elif (level := levels.get(block.style)) is None:
            outline.paragraph(_text(block))
        elif level == 0 and not title:
            title = _text(block)
        else:
            outline.heading(level, _text(block))
    return outline.document(name, title)


def _heading_level(style: Any) -> int | None:
    """0 for the title. Stored style names are English in every language of Word."""
    for _ in range(10):  # a style may be based on a heading, or by mistake on itself
        name = (getattr(style, "name", None) or "").lower()
        if match := re.fullmatch(r"heading (\d)|title", name):
            return int(match[1] or 0)
        if name == "toc heading":
            break
        style = getattr(style, "base_style", None)
    return None


def _find(element: Any, *tags: str) -> Iterator[Any]:
    """The outermost elements with one of the tags, also inside content controls and tracked insertions."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag not in _INVISIBLE:
            yield from _find(child, *tags)


def _text(element: Any) -> str:
    parts = []
    for part in _find(element, _TEXT, _PARAGRAPH, *_SIGNS):
        parts.append(f" {_text(part)} " if part.tag == _PARAGRAPH else _SIGNS.get(part.tag) or part.text or "")
    return "".join(parts)
