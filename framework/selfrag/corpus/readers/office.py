"""Word, PowerPoint, OpenDocument and RTF files, through anydoc's document model."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import anydoc

from selfrag.corpus.readers.archives import open_archive, parse_xml
from selfrag.corpus.readers.inline import formula, note, plain
from selfrag.corpus.readers.office_marks import SLIDE, mark_part, mark_rtf
from selfrag.corpus.readers.outline import PICTURES, STRUCK, Cell, Outline
from selfrag.errors import DataError
from selfrag.settings.schema import DocumentSettings

_PARTS_WITH_TEXT = re.compile(r"word/(?:document\d*|footnotes|endnotes)\.xml|ppt/slides/[^/]+\.xml|content\.xml")
_UNREAD_PARTS = {
    "page headers and footers": (re.compile(r"word/(?:header|footer)\d*\.xml"), rb"</w:t>(?s:.*)"),
    "charts": (re.compile(r"(?:word|ppt)/charts/chart\d*\.xml"), rb"<c:chart>"),
    "comments": (re.compile(r"word/comments\.xml|ppt/comments/.*\.xml"), rb"<\w+:(?:comment|cm) "),
}


def read_office(raw: bytes, name: str, limits: DocumentSettings) -> Outline:
    outline, words = Outline(name, limits), set[str]()
    try:
        document = anydoc.to_document(_marked(raw, outline, words) if raw.startswith(b"PK") else mark_rtf(raw))
    except anydoc.EncryptedError as error:
        raise DataError(f"{name} is encrypted. Save a copy with no password.") from error
    except anydoc.ResourceLimitError as error:
        raise DataError(f"{name} is over a limit of the converter ({error}). Split it.") from error
    except anydoc.ConvertError as error:
        raise DataError(f"{name} is damaged, or not what its extension says ({error}). Save it again.") from error
    if raw.startswith(b"\xd0\xcf\x11\xe0") and not name.lower().endswith(".xls"):
        outline.unread["superscripts and symbol fonts, if any, of old DOC and PPT files"] = 1
    walk = _Walk(
        outline, document, trusts_headers=not name.lower().endswith((".docx", ".docm", ".doc", ".rtf", ".odt"))
    )
    walk.read()
    outline.unread["words in parts that the converter does not read"] += len(words - walk.words)
    return outline


def _marked(raw: bytes, outline: Outline, words: set[str]) -> bytes:
    """A copy of the archive, less its pictures, in whose text stands what anydoc would drop. Collects ``words``."""
    from lxml import etree

    source = open_archive(io.BytesIO(raw), outline.name, outline.limits.max_expanded_mb * 1e6)
    with source, zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
        parts = dict.fromkeys(source.namelist())
        styles = [parse_xml(source.read(part)) for part in ("word/styles.xml", "styles.xml") if part in parts]
        for part in parts:
            content = b"" if re.search("/media/|^Pictures/", part) else source.read(part)
            if _PARTS_WITH_TEXT.fullmatch(part):
                mark_part(root := parse_xml(content), styles, outline)
                texts = root.xpath("//*[local-name()='t'][not(ancestor::*[local-name()='moveFrom'])]/text()")
                words.update(word for text in texts for word in text.split()[1:-1])  # a run may end inside a word
                content = etree.tostring(root, encoding="utf-8")
            for kind, (names, piece) in _UNREAD_PARTS.items():
                outline.unread[kind] += len(re.findall(piece, content)) if names.fullmatch(part) else 0
            target.writestr(part, content)
    return copy.getvalue()


class _Walk:
    def __init__(self, outline: Outline, document: Any, trusts_headers: bool) -> None:
        self._outline, self._document, self._trusts_headers = outline, document, trusts_headers
        self.words: set[str] = set()
        self._notes: dict[str, str] = {}
        self._notes = {each.id: note(self._flat(each.blocks)) for each in document.notes}
        self._slides = 0

    def read(self) -> None:
        self._blocks(self._document.blocks, 0)
        if self._slides:
            self._outline.end_page()

    def _blocks(self, blocks: Sequence[Any], depth: int) -> None:
        out = self._outline
        out.check_depth(depth)
        for block in blocks:
            if block.kind in ("heading", "paragraph"):
                self._text(block, self._inline(block.content))
            elif block.kind == "list":
                for label, item in _labelled(block.list):
                    out.lead(label)
                    self._blocks(item.blocks, depth + 1)
                out.lead("")
            elif block.kind == "table":
                self._table(block.table, depth)
            elif block.kind == "code_block":
                self.words.update(block.text.split())
                out.code(block.text)
            elif block.kind == "math":
                out.paragraph(formula(block.text))
            else:
                self._blocks(block.blocks or (), depth + 1)

    def _text(self, block: Any, text: str) -> None:
        out = self._outline
        if text.startswith(SLIDE):
            if self._slides:
                out.end_page()
            self._slides += 1
            text = text[1:].strip() or f"Slide {self._slides}"
        if block.kind == "heading":
            if plain(text) != out.title:
                out.heading(block.level, text)
        elif all(part.style.code for part in block.content if part.kind == "text"):
            out.code(text) if "\n" in text else out.paragraph(text)
        else:
            for line in text.split("\n"):
                out.paragraph(line)

    def _table(self, table: Any, depth: int) -> None:
        rows = [[slot.cell for slot in row if slot.kind == "origin"] for row in table.grid]
        inner = [block for row in rows for cell in row for block in cell.blocks]
        if table.kind == "layout" or sum(map(len, rows)) < 2 or any(block.kind == "table" for block in inner):
            self._blocks(inner, depth + 1)
            return
        # anydoc takes nearly any first row for a header. A word processor's is bold, or marked, and then made bold.
        depth = table.header_rows if self._trusts_headers else 0
        self._outline.table(
            [
                [Cell(self._flat(c.blocks), n < depth or (not n and _is_bold(c)), c.row_span, c.col_span) for c in row]
                for n, row in enumerate(rows)
            ]
        )

    def _flat(self, blocks: Sequence[Any]) -> str:
        parts = []
        for block in blocks:
            if block.kind == "list":
                parts += [f"{label} {self._flat(item.blocks)}" for label, item in _labelled(block.list)]
            elif block.kind == "table":
                parts += [self._flat(slot.cell.blocks) for row in block.table.grid for slot in row if slot.cell]
            else:
                text = formula(block.text) if block.kind == "math" else block.text
                parts.append(text or self._inline(block.content or ()) or self._flat(block.blocks or ()))
        return " ".join(parts)

    def _inline(self, content: Sequence[Any]) -> str:
        return "".join(map(self._piece, content))

    def _piece(self, part: Any) -> str:
        self.words.update((part.text or "").split())
        match part.kind:
            case "text" if part.style.strike:
                self._outline.unread[STRUCK] += 1
                return ""
            case "image":
                self._outline.unread[PICTURES] += not part.alt
                return f" {part.alt or ''} "
            case "link":
                return self._inline(part.content)
            case "note_ref":
                return self._notes.get(part.note_id, "")
            case "math":
                return formula(part.text)
            case "checkbox":
                return "☑ " if part.checked else "☐ "
        return "\n" if part.kind == "line_break" else part.text or ""


def _is_bold(cell: Any) -> bool:
    texts = (part for block in cell.blocks for part in block.content or () if part.kind == "text")
    return all(part.style.bold or not part.text.strip() for part in texts)


def _labelled(items: Any) -> Iterator[tuple[str, Any]]:
    """Each item with the number that the program shows before it."""
    for number, item in enumerate(items.items, items.start):
        label = str(number)
        if items.marker.endswith("alpha") and number > 0:
            label = chr(ord("a") + (number - 1) % 26) * min((number + 25) // 26, 9)
        elif items.marker.endswith("roman") and 0 < number < 40:
            label = "x" * (number // 10) + ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"][number % 10]
        label = label.upper() if items.marker.startswith("upper") else label
        yield "" if items.marker == "bullet" else item.marker_label or f"{label}.", item
