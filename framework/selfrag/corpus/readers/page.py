"""Text with its place on a page, and the lines and columns that it forms. Up is the direction of ``y``."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import NamedTuple

from selfrag.corpus.chunking.packing import size_of

GAP = 1.0  # in font sizes: text that is further apart is in another cell or column
MARKER = re.compile(r"[•◦▪■●○‣∙·*–☐☑\uf000-\uf0ff-]|\(?(?:\d{1,2}(?:\.\d{1,2})*|[a-zA-Z]|[ivx]{2,4})[.)]|\d+(?:\.\d+)+")
SENTENCE_END = re.compile(r"[.!?:;。！？][\"”’)\]]*(?:\ufdd2.{1,5}\ufdd4)*$")


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


@dataclass(slots=True, eq=False)
class Span:
    """Text on one baseline, ``y``."""

    text: str
    left: float
    right: float
    y: float
    size: float
    is_bold: bool = False
    is_code: bool = False
    is_field: bool = False
    table: "Table | None" = None  # the span then stands for a whole table

    def overlaps(self, other: "Span") -> bool:
        return self.left < other.right and other.left < self.right


@dataclass(slots=True)
class Page:
    """``spans`` are in the order in which they were drawn. ``rules`` are its straight lines."""

    spans: list[Span]
    bottom: float
    top: float
    rules: list[Box] = field(default_factory=list)
    sideways: str = ""

    def is_ruled(self, upper: float, lower: Span) -> bool:
        """Whether a rule lies above a span and below the height ``upper``."""
        middle = (lower.left + lower.right) / 2
        return any(
            lower.y + lower.size / 2 < r.bottom < upper and r.left + 1 < middle < r.right - 1 for r in self.rules
        )


Line = list[Span]


class Table(NamedTuple):
    """A cell is a list of spans. One that spans rows or columns is the same list in each of them."""

    columns: Line
    rows: list[list[Line]]


def lines_of(spans: Sequence[Span]) -> list[Line]:
    """From the top down, each from left to right."""
    lines: list[Line] = []
    for span in sorted(spans, key=lambda span: -span.y):
        is_text = lines and not span.table and not lines[-1][0].table
        if is_text and lines[-1][0].y - span.y < (0.7 if span.is_field else 0.45) * max(span.size, lines[-1][0].size):
            lines[-1].append(span)
        else:
            lines.append([span])
    return [sorted(line, key=lambda span: span.left) for line in lines]


def joined(line: Line) -> Span:
    longest = max(line, key=lambda span: (not span.is_field, len(span.text)))
    text = " ".join(span.text for span in line)
    is_bold, is_code = all(span.is_bold for span in line), all(span.is_code for span in line)
    return replace(longest, text=text, left=line[0].left, right=line[-1].right, is_bold=is_bold, is_code=is_code)


def cells_of(line: Line) -> Line:
    """Join a list's marker to its item, a form's label to its value, and the pieces of a word."""
    cells = line[:1]
    for span in line[1:]:
        last = cells[-1]
        is_marker = len(cells) == 1 and MARKER.fullmatch(last.text) and (len(line) == 2 or len(last.text) == 1)
        if is_marker or last.text.endswith(":") or span.left - last.right < 0.25 * span.size:
            cells[-1] = joined([last, span])
        else:
            cells.append(span)
    return cells


def columns_of(spans: Sequence[Span], page: Page, depth: int = 0) -> Iterator[list[Line]]:
    """The parts of a page in reading order: the lines of each column of prose, and of what lies between such."""
    lines = lines_of(spans)
    edge = min((span.left for span in spans), default=0.0)
    starts = Counter(round(s.left) for s in spans if s.left > edge + 8 * s.size and size_of(s.text) > 2)
    for x in sorted(x - 2 for x, count in starts.most_common(4) if count > 1 and depth < 8):
        done = 0
        for is_crossed, group in groupby(lines, key=lambda line: any(s.left < x < s.right for s in line)):
            start, done = done, done + len(list(group))
            while start < done - 1 and _stands_apart(lines[start], lines[start + 1], x):
                start += 1
            inside = {span for line in lines[start:done] for span in line}
            if not is_crossed and (sides := _sides([span for span in spans if span in inside], x, page)):
                above = {span for line in lines[:start] for span in line}
                below = [span for span in spans if span not in above and span not in inside]
                for part in ([span for span in spans if span in above], *sides, below):
                    yield from columns_of(part, page, depth + 1)
                return
    if lines:
        yield lines


def _stands_apart(line: Line, below: Line, x: float) -> bool:
    """A date at the right, above the columns, is not the top of the right one."""
    return line[0].left > x and line[0].y - below[0].y > 2.5 * below[0].size


def _sides(spans: list[Span], x: float, page: Page) -> list[list[Span]]:
    """The text on both sides of ``x`` in reading order, or nothing if it is a table's."""
    left, right = [span for span in spans if span.left < x], [span for span in spans if span.left >= x]
    if not left or not right:
        return []
    top, bottom = max(span.y for span in right), min(span.y for span in right)
    if len({round(r.bottom) for r in page.rules if r.left < x + 3 < r.right and bottom < r.bottom < top}) > 1 and (
        len(list(groupby(spans, key=lambda span: span.left < x))) > 4
    ):
        return []
    turns = [list(group) for _, group in groupby(spans, key=lambda span: span.left < x)]
    if _is_prose(left) and _is_prose(right):
        # Drawn a paragraph at a time, the order is the writer's. Drawn a line at a time, it is no order.
        return turns if 2 * len(turns) <= len(spans) else [left, right]
    is_aside = len(turns) <= 3 and min(len(left), len(right)) > 1 and (_is_prose(left) or _is_prose(right))
    return turns if is_aside else []


def _is_prose(spans: list[Span]) -> bool:
    """Whether lines of some length run on into each other."""
    lines = [cells_of(line)[0] for line in lines_of(spans)]
    width = sorted(line.right - line.left for line in lines)[len(lines) * 4 // 5]
    run_on = sum(
        size_of(a.text) > 3 and a.right - a.left > 0.7 * width and not SENTENCE_END.search(a.text)
        for a, b in pairwise(lines)
        if a.y - b.y < 2.1 * a.size and b.text[:1].isalpha() and not b.text[:1].isupper()
    )
    return run_on >= max(0.2 * len(lines), 1)
