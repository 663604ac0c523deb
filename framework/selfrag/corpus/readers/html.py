"""HTML pages, and the HTML that Markdown renders to."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lxml import etree

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.readers.outline import Outline
from selfrag.errors import DataError
from selfrag.records import Document
from selfrag.settings.schema import DocumentSettings

BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details div dl dt fieldset figcaption figure footer form "  # noqa: SIM905
    "h1 h2 h3 h4 h5 h6 header hr li main ol p pre section summary table tbody td tfoot th thead tr ul".split()
)
_INVISIBLE = frozenset({"head", "title", "script", "style", "template", "noscript", "nav", "svg", "iframe", "select"})
_CHARSET = re.compile(rb"""<meta[^<>]{0,200}?charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")


def read_html(raw: bytes, name: str, limits: DocumentSettings) -> Document:
    root = parse(_decode(raw, name), name, limits)
    body = root.find("body")
    mains = root.xpath("//main | //*[@role='main']")
    outline = outline_of(mains[0] if len(mains) == 1 else root if body is None else body)
    links = root.xpath("//link[@rel='canonical']/@href")
    url = str(links[0]) if links and links[0].startswith(("http://", "https://")) else None
    title = "" if root.find(".//h1") is not None else root.findtext("head/title", "")
    return outline.document(name, title, url)


def _decode(raw: bytes, name: str) -> str:
    """A declared legacy encoding counts only where the bytes are not UTF-8: editors leave stale declarations."""
    declared = _CHARSET.search(raw[:4096])
    if declared and raw.decode("utf-8", errors="ignore").encode() != raw:
        with suppress(LookupError, UnicodeError):
            encoding = codecs.lookup(declared[1].decode()).name
            if not encoding.startswith("utf"):
                raw = raw.decode("cp1252" if encoding in ("iso8859-1", "ascii") else encoding).encode()
    return decode_text(raw, name)


def parse(text: str, name: str, limits: DocumentSettings) -> Any:
    """The root element. Parsing stops as soon as the nesting passes its limit."""
    parser = etree.HTMLPullParser(("start", "end"), encoding="utf-8", huge_tree=True, remove_comments=True)
    data, depth = text.strip().encode() or b"<p>", 0
    for start in range(0, len(data), 1 << 16):
        parser.feed(data[start : start + (1 << 16)])
        for event, _ in parser.read_events():
            depth += 1 if event == "start" else -1
            if depth > limits.max_nesting:
                raise DataError(
                    f"{name}: nesting is deeper than the limit of {limits.max_nesting} levels. Flatten it, or raise "
                    "documents.max_nesting."
                )
    root = parser.close()
    return etree.Element("html") if root is None else root


def outline_of(element: Any) -> Outline:
    walk = _Walk()
    walk.visit(element)
    walk.flush()
    return walk.outline


def _is_invisible(element: Any) -> bool:
    if not isinstance(element.tag, str) or element.tag in _INVISIBLE:
        return True
    is_permalink = element.tag == "a" and (element.text or "").strip() in ("¶", "#", "§")
    return is_permalink or element.get("role") == "navigation"


def _flat(element: Any) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if not _is_invisible(child):
            gap = " " if child.tag in BLOCKS or child.tag == "br" else ""
            yield gap + "".join(_flat(child)) + gap
        yield child.tail or ""


class _Walk:
    def __init__(self) -> None:
        self.outline = Outline()
        self._words: list[str] = []
        self._number = ""

    def flush(self) -> None:
        if text := "".join(self._words).strip():
            self.outline.paragraph(self._number + text)
            self._number = ""
        self._words.clear()

    def visit(self, element: Any) -> None:
        tag = element.tag
        if _is_invisible(element):
            return
        if tag in BLOCKS or tag == "br":
            self.flush()
        if tag in _HEADINGS:
            self.outline.heading(int(tag[1]), "".join(_flat(element)))
        elif tag == "table" and not _is_layout(element):
            self._table(element)
        elif tag == "pre":
            for block in re.split(r"\n\s*\n", "".join(_flat(element))):
                self.outline.paragraph(block)
        else:
            self._children(element)
        if tag in BLOCKS:
            self.flush()

    def _children(self, element: Any) -> None:
        self._words.append(element.text or "")
        start = element.get("start", "")
        number = int(start) if re.fullmatch(r"[0-9]{1,9}", start) else 1
        for child in element:
            is_step = element.tag == "ol" and child.tag == "li"
            if is_step:
                self.flush()
                self._number, number = f"{number}. ", number + 1
            self.visit(child)
            if is_step:
                self._number = ""
            self._words.append(child.tail or "")

    def _table(self, table: Any) -> None:
        for caption in table.iter("caption"):
            self.outline.paragraph("".join(_flat(caption)))
        rows = [list(row.iterchildren("td", "th")) for row in table.iter("tr")]
        has_header = bool(rows) and all(cell.tag == "th" or not "".join(_flat(cell)).strip() for cell in rows[0])
        self.outline.table([["".join(_flat(cell)) for cell in row] for row in rows], has_header=has_header)


def _is_layout(table: Any) -> bool:
    """A table that holds headings, other tables or text outside its cells arranges a page rather than data."""
    if next(table.iterdescendants("table", *_HEADINGS), None) is not None:
        return True
    return table.xpath(
        "boolean(.//text()[normalize-space()][not(ancestor::td/parent::tr or ancestor::th or ancestor::caption)])"
    )
