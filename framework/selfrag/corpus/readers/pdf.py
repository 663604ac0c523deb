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
from selfrag.corpus.readers.inline import END, LOWERED, RAISED, SYMBOL_FONTS, join_marks, plain, symbols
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
_WORD = re.compile(r"[^\s\0\x02]+\x02?|\x02")  # PDFium writes a hyphen at a line's end as U+0002, with no break
_NEEDS_OCR = "scanned pages, which need OCR"
_NO_LETTER = re.compile("[\x01\x03-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")  # what a font with no character map gives
_MANY_PATHS, _MAX_RULES = 100, 8000  # letters may be drawn as paths; more rules make a plan or a chart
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
    paths = 0
    for part in page.get_objects([c.FPDF_PAGEOBJ_PATH, c.FPDF_PAGEOBJ_IMAGE]):
        box = Box(*part.get_bounds())
        if part.type == c.FPDF_PAGEOBJ_IMAGE:
            pictures.append((box.right - box.left) * (box.top - box.bottom) / (width * height))
        else:
            paths += 1
            rules += _rules(part, box) if not part.level and len(rules) <= _MAX_RULES else ()
    is_drawing, rules = paths > _MANY_PATHS, rules if len(rules) <= _MAX_RULES else []
    fields, struck = _annotations(page, outline)
    with closing(page.get_textpage()) as layer:
        turned = list(_spans(_pieces(layer.raw, rules, struck, outline), rules))
    turns: Counter[int] = Counter()
    for turn, span in turned:
        turns[turn] += len(span.text)
    is_picture = sum(pictures) > 0.8
    is_garbled = sum(len(_NO_LETTER.findall(span.text)) for _, span in turned) > max(0.3 * turns.total(), 20)
    if is_garbled or ((pictures or is_drawing) and turns.total() < (_STAMP if is_picture else 1)):
        turned = [] if is_garbled else turned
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
    if is_picture and len({span.size for span in spans}) > 6:  # the text that a scanner's own OCR laid under it
        ocr.even_out(spans)
    return Page(spans, frame.bottom, frame.top, [_turned(rule, main) for rule in rules], " ".join(sideways))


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


def _pieces(layer: Any, rules: list[Box], struck: list[Box], outline: Outline) -> Iterator[tuple[str, int, Span]]:
    """Each word with the space before it and its angle. One that is drawn in parts, or crossed, comes by letters."""
    flat = [*struck, *(rule for rule in rules if rule.top - rule.bottom < 3)]
    text = "".join([chr(min(c.FPDFText_GetUnicode(layer, n), 0x10FFFF)) for n in range(c.FPDFText_CountChars(layer))])
    head, tail, x, y = c.FS_RECTF(), c.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    owner, was_struck = b"", False
    for word in _WORD.finditer(text):
        first, end = word.span()
        last_owner = bytes(c.FPDFText_GetTextObject(layer, end - 1))
        while first < end:
            if last_owner != owner and (drawn := bytes(c.FPDFText_GetTextObject(layer, first))) != owner:
                owner, style = drawn, _style(layer, first)
                c.FPDFText_GetCharOrigin(layer, first, x, y)
                baseline = _turned(Box(x.value, y.value, x.value, y.value), style.turn).top if style.turn else y.value
                near = (r for r in flat if 0.15 < ((r.top + r.bottom) / 2 - baseline) / style.size < 0.5)
                strokes = [rule for rule in near if not style.turn and (rule in struck or _ends_on_text(layer, rule))]
            stop = end if owner == last_owner and not strokes else first + 1
            c.FPDFText_GetLooseCharBox(layer, first, head)
            c.FPDFText_GetLooseCharBox(layer, stop - 1, tail)
            left, right, part = min(head.left, tail.left), max(head.right, tail.right), text[first:stop]
            if style.turn:
                bottom, top = min(head.bottom, tail.bottom), max(head.top, tail.top)
                left, _, right, _ = _turned(Box(left, bottom, right, top), style.turn)
            is_struck = any(rule.left < (left + right) / 2 < rule.right for rule in strokes)
            if is_struck:
                outline.unread[STRUCK] += not was_struck
                part = ""
            elif style.symbol_font and "\uf000" < part < "\uf100":
                part = symbols(part, style.symbol_font)
            gap = " " * text[first - 1 : first].isspace()
            yield gap, style.turn, Span(part, left, right, baseline, style.size, style.is_bold, style.is_code)
            first, was_struck = stop, is_struck


def _spans(pieces: Iterator[tuple[str, int, Span]], rules: list[Box]) -> Iterator[tuple[int, Span]]:
    """Runs of text with their angle, in the order in which they were drawn. A wide gap or a rule ends one."""
    walls, span, turn = [rule for rule in rules if rule.top - rule.bottom > 5], None, 0
    for gap, angle, new in pieces:
        if span:
            size, rise, space = (
                max(span.size, new.size),
                new.y - span.y,
                max(new.left - span.right, span.left - new.right),
            )
            is_near = turn == angle and space < GAP * size
            if is_near and len(span.text) == 1 and span.size > 1.8 * new.size and rise > 0.5 * new.size:
                span.y, span.size, size, rise, gap = new.y, new.size, new.size, 0, ""  # a drop cap
            elif is_near and span.text.isdigit() and span.size < 0.9 * new.size and 0.15 < -rise / size < 0.7:
                span.text, span.y, span.size, rise = f"{RAISED}{span.text}{END}", new.y, new.size, 0
            is_walled = gap and any(w.bottom < new.y < w.top and span.right - 1 < w.left < new.left + 1 for w in walls)
            if is_near and abs(rise) < 0.7 * size and not is_walled:
                if is_shifted := new.size < 0.9 * span.size and abs(rise) > 0.1 * size:
                    new.text = f"{RAISED if rise > 0 else LOWERED}{new.text}{END}"
                if is_shifted or span.text.endswith(END):
                    gap *= space > 0.15 * size
                span.text += gap + new.text
                span.size, span.left, span.right = size, min(span.left, new.left), max(span.right, new.right)
                span.is_bold &= new.is_bold or not any(map(str.isalpha, new.text))
                span.is_code &= new.is_code
                continue
            yield turn, _finished(span)
        span, turn = new, angle
    if span:
        yield turn, _finished(span)


def _ends_on_text(layer: Any, rule: Box) -> bool:
    """A line that runs on beyond the text is part of a drawing, and strikes nothing out."""
    return all(c.FPDFText_GetCharIndexAtPos(layer, x, rule.top, 8, 8) >= 0 for x in (rule.left, rule.right))


def _finished(span: Span) -> Span:
    # Where wide characters have 16 bits, PDFium gives a character beyond them in two halves.
    text = span.text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    span.text = re.sub(r"(?: ?\.){6,}", " … ", join_marks(text).translate(_LIGATURES)).strip()
    return span
