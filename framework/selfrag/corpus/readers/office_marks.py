"""What anydoc's model has no place for, written into an office file's text before anydoc reads it."""

import re
from collections.abc import Sequence
from typing import Any

from lxml import etree

from selfrag.corpus.readers.inline import END, LOWERED, RAISED, SYMBOL_FONTS, plain, symbols
from selfrag.corpus.readers.outline import HIDDEN, Outline

SLIDE = "\ufdd5"  # opens each slide's title
_RTF_SHIFT = re.compile(rb"(\\su(per|b)\b ?(?:\s*\\(?!nosupersub|plain)[a-z]+-?\d*+ ?)*+)([^\\{}]+)")
_TITLE = (
    '<p:sp xmlns:p="{p}" xmlns:a="{a}"><p:nvSpPr><p:cNvPr id="0" name=""/><p:cNvSpPr/><p:nvPr><p:ph type="title"/>'
    "</p:nvPr></p:nvSpPr><p:spPr/><p:txBody><a:bodyPr/><a:p><a:r><a:t/></a:r></a:p></p:txBody></p:sp>"
)


def mark_part(root: Any, styles: Sequence[Any], outline: Outline) -> None:
    """Change one XML part in place. Namespaces are ignored, since Strict files have others."""
    kind = etree.QName(root).localname
    if kind == "sld":
        _mark_slide(root)
    elif kind == "document-content":
        _mark_open_document(root, styles, outline)
    else:
        _mark_word(root, {_value(s, "styleId"): s for sheet in styles for s in sheet.iter("{*}style")}, outline)


def mark_rtf(raw: bytes) -> bytes:
    def marked(match: re.Match[bytes]) -> bytes:
        start, end = (rb"{\uc0\u%d }" % (ord(c) - 0x10000) for c in (RAISED if match[2] == b"per" else LOWERED, END))
        return match[1] + start + match[3] + end

    return _RTF_SHIFT.sub(marked, raw) if raw.startswith(b"{\\rtf") else raw


def _value(element: Any, name: str = "val") -> str:
    attributes = () if element is None else element.items()
    return next((value for key, value in attributes if key.rpartition("}")[2] == name), "")


def _mark_word(root: Any, styles: dict[str, Any], outline: Outline) -> None:
    w = root.tag[: root.tag.index("}") + 1]
    for sign in list(root.iter(f"{w}sym")):
        font, char = _value(sign, "font").lower(), chr(int(_value(sign, "char") or "20", 16))
        sign.tag, sign.text = f"{w}t", symbols(char, font) if font in SYMBOL_FONTS else char
    for sign in list(root.iter(f"{w}noBreakHyphen", f"{w}ptab")):
        sign.tag, sign.text = f"{w}t", "-" if sign.tag.endswith("Hyphen") else "\xa0"
    for run in root.iterfind(f".//{w}r[{w}rPr]"):
        style = styles.get(_value(run.find(f"{w}rPr/{w}rStyle")))
        looks = {p.tag[len(w) :]: p for owner in (style, run) if owner is not None for p in owner.iterfind(f"{w}rPr/*")}
        is_hidden = "vanish" in looks and _value(looks["vanish"]) not in ("0", "false", "off")
        mark = {"superscript": RAISED, "subscript": LOWERED}.get(_value(looks.get("vertAlign")))
        for text in run.iterfind(f"{w}t"):
            outline.unread[HIDDEN] += is_hidden
            words = "" if is_hidden else text.text or ""
            if _value(looks.get("rFonts"), "ascii").lower() == "symbol" and re.fullmatch("[ -~\uf020-\uf0ff]+", words):
                words = symbols(words, "symbol")
            text.text = f"{mark}{words}{END}" if mark else words
    for frame in root.findall(f".//{w}p/{w}pPr/{w}framePr"):
        letter = frame.getparent().getparent()
        if _value(frame, "dropCap") in ("drop", "margin") and (rest := letter.getnext()) is not None:
            start = int(rest.find(f"{w}pPr") is not None)
            rest[start:start] = letter.findall(f"{w}r")
    for mark in root.iterfind(f".//{w}trPr/{w}tblHeader"):
        for run in mark.getparent().getparent().iter(f"{w}r") if _value(mark) not in ("0", "false") else ():
            if run.find(f"{w}rPr") is None:
                run.insert(0, etree.Element(f"{w}rPr"))
            etree.SubElement(run.find(f"{w}rPr"), f"{w}b")
    titles = {key for key, style in styles.items() if _value(style.find(f"{w}name")).lower() == "title"}
    for paragraph in root.iterfind(f"{w}body//{w}p"):
        if not outline.title and _value(paragraph.find(f"{w}pPr/{w}pStyle")) in titles:
            outline.title = plain("".join(text.text or "" for text in paragraph.iter(f"{w}t")))


def _mark_slide(root: Any) -> None:
    """A slide's title is put first, and one is made where there is none, so that it shows where the slide starts."""
    for run in root.iterfind(".//{*}r[{*}rPr]"):
        shift, text = run.find("{*}rPr").get("baseline", "0"), run.find("{*}t")
        if shift.strip("0%") and text is not None:
            text.text = f"{LOWERED if shift.startswith('-') else RAISED}{text.text or ''}{END}"
    shapes = root.find(".//{*}spTree")
    titles = [s for s in shapes.iterfind("{*}sp") if _value(s.find(".//{*}ph"), "type") in ("title", "ctrTitle")]
    p = etree.QName(root).namespace
    made = etree.fromstring(_TITLE.format(p=p, a=p.replace("presentationml", "drawingml")))
    parts = (part for title in titles for part in title.iter("{*}t", "{*}br", "{*}p"))
    made.find(".//{*}t").text = SLIDE + "".join(part.text or " " for part in parts)
    shapes[:] = [made, *(shape for shape in shapes if shape not in titles)]


def _mark_open_document(root: Any, styles: Sequence[Any], outline: Outline) -> None:
    titles = (paragraph for paragraph in root.iter("{*}p") if _value(paragraph, "style-name") == "Title")
    outline.title = next((plain("".join(title.itertext())) for title in titles), "")
    shifts = {
        _value(style, "name"): _value(style.find("{*}text-properties"), "text-position")
        for sheet in (*styles, root)
        for style in sheet.iter("{*}style")
    }
    for span in root.iter("{*}span"):
        shift = shifts.get(_value(span, "style-name"), "")
        if shift and not shift.startswith("0") and span.text and not len(span):
            span.text = f"{LOWERED if shift.startswith(('sub', '-')) else RAISED}{span.text}{END}"
