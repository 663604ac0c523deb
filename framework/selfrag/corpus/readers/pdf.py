"""What stands where on a PDF's pages, from PDFium or, for a scan, from OCR. ``layout`` makes blocks of it."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw as c

from selfrag.corpus.readers import ocr
from selfrag.corpus.readers.inline import END, LOWERED, RAISED, SYMBOL_FONTS, plain, symbols
from selfrag.corpus.readers.layout import add_pages
from selfrag.corpus.readers.outline import PICTURES, STRUCK, Outline, title_from_name
from selfrag.corpus.readers.page import GAP, Box, Page, Span
from selfrag.errors import DataError
from selfrag.settings.schema import DocumentSettings

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\x02": "-", "\ufffe": "-"})
_NO_TITLE = re.compile(
    r"\(?(untitled.*|anonymous|unspecified|title)\)?|microsoft \w+ - .*|.*\.[a-z]{3,4}|about:blank"
    r"|(powerpoint|word)?[ -]?(pr[eéä]sentation|do[ck]ument|slide|book|sheet|layout|print|scan)( powerpoint)? ?\d*",
    re.IGNORECASE,
)
_NEEDS_OCR = "scanned pages, which need OCR"
_STAMP = 100  # characters: a page that is one picture and has fewer is a scan with a stamp or a number on it


class _Style(NamedTuple):
    size: float
    turn: int  # in degrees
    is_bold: bool
    is_code: bool
    symbol_font: str


def read_pdf(raw: bytes, name: str, limits: DocumentSettings) -> Outline:
    outline, pages, size = Outline(name, limits), [], 0
    try:
        with closing(pdfium.PdfDocument(raw)) as pdf:
            title = plain(pdf.get_metadata_value("Title"))
            pdf.init_forms()
            for index in range(len(pdf)):
                with closing(pdf[index]) as page:
                    pages.append(_read_page(page, outline))
                size += sum(len(span.text) for span in pages[-1].spans)
                if size > limits.max_expanded_mb * 1e6:
                    raise DataError(f"{name} expands past the limit of {limits.max_expanded_mb:g} MB. Split it.")
    except pdfium.PdfiumError as error:
        if error.err_code in (c.FPDF_ERR_PASSWORD, c.FPDF_ERR_SECURITY):
            raise DataError(f"{name} is encrypted. Save a copy with no password.") from error
        raise DataError(f"{name} is not a readable PDF. Export it again.") from error
    if outline.unread[_NEEDS_OCR] and not size:
        raise DataError(f"{name} is a scan with no text, and needs OCR. {ocr.ADVICE}")
    add_pages(pages, outline)
    opening = outline.first_heading if outline.blocks[0].startswith("#") else title_from_name(name)
    outline.title = title if title and not _NO_TITLE.fullmatch(title) else opening
    return outline


def _read_page(page: Any, outline: Outline) -> Page:
    (width, height), rules, pictures = page.get_size(), list[Box](), list[float]()
    for part in page.get_objects([c.FPDF_PAGEOBJ_PATH, c.FPDF_PAGEOBJ_IMAGE]):
        box = Box(*part.get_bounds())
        if part.type == c.FPDF_PAGEOBJ_IMAGE:
            pictures.append((box.right - box.left) * (box.top - box.bottom) / (width * height))
        elif not part.level:
            rules += _rules(part, box)
    fields, struck = _annotations(page, outline)
    with closing(page.get_textpage()) as layer:
        turned = list(_spans(layer.raw, rules, struck, outline))
    turns: Counter[int] = Counter()
    for turn, span in turned:
        turns[turn] += len(span.text)
    if pictures and turns.total() < (_STAMP if max(pictures) > 0.8 else 1):
        if ocr.is_on(outline.limits):
            scanned = ocr.read_picture(page.render(scale=min(200 / 72, 3000 / max(width, height))).to_pil())
            if scanned.spans:
                return scanned
        else:
            outline.unread[_NEEDS_OCR] += 1
    outline.unread[PICTURES] += sum(0.02 < share <= 0.8 for share in pictures)
    main = max(turns, key=turns.__getitem__, default=0)
    outline.unread["pieces of slanted text, such as watermarks"] += sum(t != main and t % 90 > 0 for t, _ in turned)
    sideways = [span.text for turn, span in turned if turn != main and not turn % 90]
    frame = _turned(Box(*page.get_bbox()), main)
    spans = [span for turn, span in turned if turn == main] + fields
    flat = [box for rule in rules if (box := _turned(rule, main)).right - box.left > 3]
    return Page(spans, frame.bottom, frame.top, flat, " ".join(sideways))


def _rules(path: Any, box: Box) -> list[Box]:
    """The straight lines that a path draws. A frame, or a whole grid, may be one path."""
    if min(box.right - box.left, box.top - box.bottom) < 3:
        return [box]
    x, y, is_stroked, lines, last = ctypes.c_float(), ctypes.c_float(), ctypes.c_int(), [], (0.0, 0.0)
    c.FPDFPath_GetDrawMode(path.raw, ctypes.c_int(), is_stroked)
    matrix = path.get_matrix()
    for index in range(min(c.FPDFPath_CountSegments(path.raw), 1000) if is_stroked.value else 0):
        c.FPDFPathSegment_GetPoint(segment := c.FPDFPath_GetPathSegment(path.raw, index), x, y)
        point = matrix.on_point(x.value, y.value)
        (left, right), (bottom, top) = map(sorted, zip(last, point, strict=True))
        if c.FPDFPathSegment_GetType(segment) == c.FPDF_SEGMENT_LINETO and min(right - left, top - bottom) < 1:
            lines.append(Box(left, bottom, right, top))
        last = point
    return lines


def _annotations(page: Any, outline: Outline) -> tuple[list[Span], list[Box]]:
    """What was filled in or typed onto the page, and the areas that a reviewer struck out."""
    fields, struck, rect, form = [], [], c.FS_RECTF(), page.formenv.raw if page.formenv else None
    for index in range(c.FPDFPage_GetAnnotCount(page.raw)):
        mark = c.FPDFPage_GetAnnot(page.raw, index)
        c.FPDFAnnot_GetRect(mark, rect)
        kind, text = c.FPDFAnnot_GetSubtype(mark), ""
        if kind == c.FPDF_ANNOT_WIDGET and form:
            text = _string(c.FPDFAnnot_GetFormFieldValue, form, mark)
            field = c.FPDFAnnot_GetFormFieldType(form, mark)
            if field in (c.FPDF_FORMFIELD_CHECKBOX, c.FPDF_FORMFIELD_RADIOBUTTON):
                text = "☑" if c.FPDFAnnot_IsChecked(form, mark) else "☐"
        elif kind == c.FPDF_ANNOT_FREETEXT:
            text = _string(c.FPDFAnnot_GetStringValue, mark, b"Contents")
        elif kind == c.FPDF_ANNOT_STRIKEOUT:
            for number in range(c.FPDFAnnot_CountAttachmentPoints(mark)):
                c.FPDFAnnot_GetAttachmentPoints(mark, number, quad := c.FS_QUADPOINTSF())
                xs, middle = (quad.x1, quad.x2, quad.x3), (quad.y1 + quad.y3) / 2
                struck.append(Box(min(xs), middle, max(xs), middle))
        outline.unread["comments"] += kind == c.FPDF_ANNOT_TEXT
        if text.strip() and not c.FPDFAnnot_GetFlags(mark) & c.FPDF_ANNOT_FLAG_HIDDEN:
            baseline = rect.top - min((rect.top - rect.bottom) / 2 + 3, 15)
            fields.append(Span(plain(text), rect.left, rect.right, baseline, 10, is_field=True))
        c.FPDFPage_CloseAnnot(mark)
    return fields, struck


def _string(function: Any, *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(c.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", errors="replace").rstrip("\0")


def _turned(box: Box, degrees: int) -> Box:
    """Where a box lies once the page is turned so that text at this angle runs from left to right."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = [(x * cos + y * sin, y * cos - x * sin) for x, y in (box[:2], box[2:])]
    (left, right), (bottom, top) = map(sorted, zip(*corners, strict=True))
    return Box(left, bottom, right, top)


def _style(layer: Any, index: int) -> _Style:
    matrix, name, flags = c.FS_MATRIX(), ctypes.create_string_buffer(128), ctypes.c_int()
    c.FPDFText_GetMatrix(layer, index, matrix)
    c.FPDFText_GetFontInfo(layer, index, name, len(name), flags)
    font = name.value.decode("latin-1").lower()
    turn = math.degrees(math.atan2(matrix.b, matrix.a))
    return _Style(
        round(abs(c.FPDFText_GetFontSize(layer, index)) * math.hypot(matrix.c, matrix.d), 1) or 1.0,
        round(turn / 10) * 10 % 360,
        bool(re.search("bold|black|heavy|demi|cmbx|-medi$", font)),
        bool(re.search("mono(?!type)|courier|consol|menlo|cmtt|cmsltt|nimbusmon", font)),
        next((key for key in SYMBOL_FONTS if key in font), ""),
    )


def _spans(layer: Any, rules: list[Box], struck: list[Box], outline: Outline) -> Iterator[tuple[int, Span]]:
    """Runs of characters with their angle, in the order in which they were drawn. A wide gap or a rule ends one."""
    walls = [rule for rule in rules if rule.top - rule.bottom > 5]
    flat = [*struck, *(rule for rule in rules if rule.top - rule.bottom < 3)]
    rect, x, y = c.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    span, turn, gap, owner, was_struck = None, 0, "", b"", False
    for index in range(c.FPDFText_CountChars(layer)):
        char = chr(min(c.FPDFText_GetUnicode(layer, index), 0x10FFFF))
        if char.isspace() or char == "\0":
            gap = " " if char != "\0" else gap
            continue
        c.FPDFText_GetLooseCharBox(layer, index, rect)
        if (drawn := bytes(c.FPDFText_GetTextObject(layer, index))) != owner:
            owner, style = drawn, _style(layer, index)
            c.FPDFText_GetCharOrigin(layer, index, x, y)
            baseline = _turned(Box(x.value, y.value, x.value, y.value), style.turn).top if style.turn else y.value
            strokes = [rule for rule in flat if 0.15 < ((rule.top + rule.bottom) / 2 - baseline) / style.size < 0.5]
        left, right = rect.left, rect.right
        if style.turn:
            left, _, right, _ = _turned(Box(left, rect.bottom, right, rect.top), style.turn)
        if strokes and not style.turn and any(rule.left < (left + right) / 2 < rule.right for rule in strokes):
            outline.unread[STRUCK] += not was_struck
            was_struck, char = True, ""
        else:
            was_struck = False
        if style.symbol_font and "\uf000" < char < "\uf100":
            char = symbols(char, style.symbol_font)
        if span:
            size, rise, space = max(span.size, style.size), baseline - span.y, max(left - span.right, span.left - right)
            is_near = turn == style.turn and space < GAP * size
            if is_near and len(span.text) == 1 and span.size > 1.8 * style.size and rise > 0.5 * style.size:
                span.y, span.size, rise, gap = baseline, style.size, 0, ""  # a drop cap
            elif is_near and len(span.text) < 4 and span.size < 0.9 * style.size and 0.15 < -rise / size < 0.7:
                span.text, span.y, span.size, rise = f"{RAISED}{span.text}{END}", baseline, style.size, 0
            is_walled = gap and any(span.right - 1 < w.left < left + 1 and w.bottom < baseline < w.top for w in walls)
            if is_near and abs(rise) < 0.7 * size and not is_walled:
                if style.size < 0.9 * span.size and abs(rise) > 0.1 * size:
                    char, gap = f"{RAISED if rise > 0 else LOWERED}{char}{END}", gap * (space > 0.2 * size)
                elif span.text.endswith(END):
                    gap *= space > 0.15 * size
                span.size = size if char.isalnum() else span.size
                span.text += gap + char
                span.left, span.right = min(span.left, left), max(span.right, right)
                span.is_bold &= style.is_bold or not char.isalpha()
                span.is_code &= style.is_code
                gap = ""
                continue
            yield turn, _finished(span)
        span, turn, gap = Span(char, left, right, baseline, style.size, style.is_bold, style.is_code), style.turn, ""
    if span:
        yield turn, _finished(span)


def _finished(span: Span) -> Span:
    # Where wide characters have 16 bits, PDFium gives a character beyond them in two halves.
    text = span.text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    span.text = re.sub(r"(?: ?\.){6,}", " … ", text.translate(_LIGATURES)).strip()
    return span
