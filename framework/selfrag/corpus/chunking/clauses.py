"""Split sections at numbered clauses and upper-case captions, as in contracts."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from selfrag.corpus.chunking.packing import size_of
from selfrag.corpus.chunking.sections import Section, one_line, paragraphs

_MARKER = (
    r"(?:(?P<top>(?:ARTICLE|Article) (?:\d{1,2}|[IVXL]{1,6})\b(?!\.\d)[.:]?|[IVX]{1,5}\.)"
    r"|(?:(?:SECTION|Section|Clause|§) ?(?=\d))?(?P<number>\d{1,2}(?:\.\d{1,2}){1,3}\.?|\d{1,2}[.)])"
    r"|(?:SECTION|Section|Clause|§) ?\d{1,2}:?)"
    r"(?: [-–—])?(?: |$|(?<=\d\.)(?=[A-Z]))(?![a-z\d])"
    r"|(?P<item>\((?:[a-zA-Z]|[ivx]{2,5}|\d{1,2}(?=\) [A-Z]))\)|[a-zA-Z][.)](?= [A-Z])) "
)
_AT_START = re.compile(_MARKER)
# Within a line, a marker starts a clause only after a full sentence: "see Section 4.2. The" starts none.
_INLINE = re.compile(rf"(?:(?<=[a-z)\"”][.:])|(?<=[A-Z]{{2}}[.:])|(?<=\.[\"”)]))(?<!No\.)(?<!Sec\.) (?={_MARKER})")
_CAPTION = re.compile(r"(?P<words>[A-Z][^.:\n]{1,80}?)(?:[.:](?: |\n|$)| [-–—] |\n|$)")
_CAPITALS = re.compile(r"(?:[A-Z][A-Z,;&/'-]+ ){1,8}(?=[A-Z][a-z]|\d+\.\d)")
_CLOSED = re.compile(r"(?:[.:;][\"”)]?|; and|; or)$")
_SMALL_WORDS = frozenset("a an and as at by for from in not of on or the to under upon with & -".split())  # noqa: SIM905
_ITEM_LEVEL = 5
_TINY = 10


@dataclass
class _Clause:
    text: str
    level: int = _ITEM_LEVEL
    caption: str = ""
    path: tuple[str, ...] = ()


def clauses(sections: Sequence[Section], limit: int) -> Iterator[Section]:
    """Cut each section at its clauses, and add their captions to its path. The captions stay in the text too."""
    lines = Counter(one_line(line) for section in sections for line in section.text.split("\n"))
    running_heads = {line for line, count in lines.items() if count > 2}
    for _, run in groupby(sections, key=lambda section: section.path):
        captions: dict[int, str] = {}  # a clause goes on over a page's end
        for section in run:
            parsed = _find(section.text, running_heads)
            for index, clause in enumerate(parsed):
                if index or clause.caption or _AT_START.match(clause.text):
                    captions = {level: words for level, words in captions.items() if level < clause.level}
                    captions[clause.level] = clause.caption
                clause.path = tuple(dict.fromkeys(words for words in captions.values() if words))
            for group in _merge(parsed, limit):
                path = max(group, key=lambda clause: size_of(clause.text)).path
                text = "\n".join(clause.text for clause in group).replace("\n", "\n\n")
                yield Section(text, section.path + path, section.page)


def _find(text: str, running_heads: set[str]) -> list[_Clause]:
    parsed: list[_Clause] = []
    for paragraph in paragraphs(_unwrap(text)):
        for part in _split_inline(paragraph):
            if marker := _AT_START.match(part):
                number = (marker["number"] or "").rstrip(".")
                level = _ITEM_LEVEL if marker["item"] else 1 + number.count(".")
                parsed.append(_Clause(part, level, _caption(part[marker.end() :])))
            elif _is_caption_line(part) and part not in running_heads:
                parsed.append(_Clause(part, 1, part.rstrip(".:")))
            elif not parsed:
                parsed.append(_Clause(part))
            else:
                # Page numbers and footers interrupt sentences, and stay with the clause that they fall in.
                last = parsed[-1]
                if _AT_START.fullmatch(last.text):
                    last.caption = _caption(part)
                last.text += (" " if part[0].islower() else "\n") + part
    return parsed


def _split_inline(paragraph: str) -> Iterator[str]:
    start = 0
    for gap in _INLINE.finditer(paragraph):
        if not _AT_START.fullmatch(paragraph, start, gap.start()):
            yield paragraph[start : gap.start()]
            start = gap.end()
    yield paragraph[start:]


def _unwrap(text: str) -> str:
    """Put a blank line before each clause and around each caption, where hard-wrapped text has none."""
    lines = [one_line(line) for line in text.split("\n")]
    marked: list[str] = []
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        may_start = not before or bool(_CLOSED.search(before)) or marked[-1].endswith("\n")
        marker = _AT_START.match(line)
        if may_start and _is_caption_line(line) and (not after.isupper() or marker or _AT_START.match(after)):
            line = f"\n{line}\n"
        elif marker and (may_start or (not marker["item"] and _caption(line[marker.end() :]))):
            line = f"\n{line}"
        marked.append(line)
    return "\n".join(marked)


def _is_caption_line(line: str) -> bool:
    return (
        line.isupper()
        and len(line.split()) <= 8
        and bool(re.fullmatch(r"[\w ,;&/'’.-]*[A-Z]{4}[\w ,;&/'’.-]*:?", line[:120]))
    )


def _caption(text: str) -> str:
    """The words that open a clause, if they are a title rather than a sentence."""
    if match := _CAPTION.match(text):
        words = match["words"].split()
        if len(words) <= 10 and all(not word[0].islower() or word in _SMALL_WORDS for word in words):
            return re.sub(r" [a-z]$", "", match["words"].strip())  # that letter marks the first item
    capitals = _CAPITALS.match(text)
    return capitals[0].strip() if capitals and len(capitals[0]) > 4 else ""


def _merge(parsed: list[_Clause], limit: int) -> list[list[_Clause]]:
    """Join tiny clauses to a neighbour, and a list's items to their clause while they fit."""
    groups: list[list[_Clause]] = []
    used = 0
    for index, clause in enumerate(parsed):
        size = size_of(clause.text)
        is_item = not clause.caption and clause.level > groups[-1][0].level if groups else False
        is_short_run = not clause.caption and groups and used < limit / 4 and clause.path == groups[-1][-1].path
        is_tiny_end = size < _TINY and index == len(parsed) - 1
        if groups and (used < _TINY or is_tiny_end or ((is_item or is_short_run) and used + size <= limit)):
            groups[-1].append(clause)
            used += size
        else:
            groups.append([clause])
            used = size
    return groups
