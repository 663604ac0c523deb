"""A document's text, cut at its headings and pages."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from selfrag.records import Document

MAX_HEADING_CHARACTERS = 200
_HEADING = re.compile(rf"^(#{{1,6}})[ \t]+(\S.{{0,{MAX_HEADING_CHARACTERS - 1}}})$", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n\s*\n")
# A terminal's colour codes, then single characters.
_INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*[mK]|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufdd0-\ufdd5\ufeff\ufffe\uffff\ud800-\udfff]"
)
_FENCED = re.compile(r"^(`{3,9})[\w+-]*\n((?:(?!\1)[^\n\f]*+\n)++)\1$", re.MULTILINE)
# While a text is cut into sections, these noncharacters hold a code block together as one word.
_CODE_LINE, _CODE_SPACE = "\ufdd0", "\ufdd1"
_REST_OF_SENTENCE = re.compile(r"\s*[a-z][^#\ufdd0]{0,400}?[.!?](?=\s|$)")


@dataclass(frozen=True, slots=True)
class Section:
    text: str
    path: tuple[str, ...] = ()
    page: int | None = None


def clean(text: str) -> str:
    """NFC, with Unix line ends and no invisible or unencodable characters."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str) -> str:
    return " ".join(text.split())


def fenced(code: str) -> str:
    fence = "`" * min(max([2, *map(len, re.findall("^`+", code, re.MULTILINE))]) + 1, 9)
    return f"{fence}\n{code}\n{fence}"


def code_of(paragraph: str) -> str:
    """The code that a section's paragraph stands for, if any."""
    return paragraph[1:].replace(_CODE_LINE, "\n").replace(_CODE_SPACE, " ") if paragraph[0] == _CODE_LINE else ""


def _held_together(block: re.Match[str]) -> str:
    code = block[2].expandtabs(4).strip("\n").rstrip()
    return "\n" + f"\n{code}".replace("\n", _CODE_LINE).replace(" ", _CODE_SPACE) * bool(code) + "\n"


def paragraphs(text: str) -> list[str]:
    return [line for block in _BLANK_LINE.split(text) if (line := one_line(block))]


def pages(document: Document) -> Iterator[Section]:
    """One section for each page, with its headings as paragraphs."""
    for page, text in _pages(clean(document.text)):
        yield Section(_HEADING.sub(r"\n\2\n", text), page=page)


def sections(document: Document) -> Iterator[Section]:
    """The text under each heading, page by page. A heading with nothing under it is its own text."""
    title = one_line(clean(document.title))
    stack: list[tuple[int, str]] = []
    bare: Section | None = None  # the last heading, until something is found under it

    def path() -> tuple[str, ...]:
        names = [name for _, name in stack]
        return tuple(names[1:] if names[:1] == [title] else names)

    for page, text in _pages(clean(document.text)):
        parts = ["", "", *_HEADING.split(text)]
        for marks, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            if marks:
                if bare and len(marks) <= stack[-1][0]:
                    yield bare
                stack = [*(entry for entry in stack if entry[0] < len(marks)), (len(marks), one_line(name))]
                bare = Section(name, path()[:-1], page)
            if body.strip():
                bare = None
                yield Section(body, path(), page)
    if bare:
        yield bare


def _pages(text: str) -> list[tuple[int | None, str]]:
    """A sentence that runs over a page's end is kept whole, on the page where it starts."""
    if "```" in text:
        text = _FENCED.sub(_held_together, text)
    if "\f" not in text:
        return [(None, text)]
    texts = text.split("\f")
    for index in range(1, len(texts)):
        before = texts[index - 1].rstrip()
        last = before.rpartition("\n")[2]
        is_open = before and before[-1] not in ".!?" and not last.startswith(("#", _CODE_LINE)) and " | " not in last
        if is_open and (rest := _REST_OF_SENTENCE.match(texts[index])):
            texts[index - 1 : index + 1] = f"{before} {rest[0].lstrip()}", texts[index][rest.end() :]
    return list(enumerate(texts, 1))
