"""The tables on a page: those drawn as a grid, and those whose cells only stand under each other."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

from selfrag.corpus.readers.page import Box, Line, Page, Span, Table, lines_of

_TOUCH = 2.5  # points
_MAX_RULES = 300  # more make a drawing
_MAX_CELL_LINES = 30  # more make a page's frame


def take_grids(page: Page) -> None:
    """Put one span that holds the table in the place of the spans inside each grid."""
    for rules in _grids(page.rules):
        xs, ys = (
            _distinct([x for r in rules for x in (r.left, r.right)]),
            _distinct([y for r in rules for y in r[1::2]]),
        )
        inside = [s for s in page.spans if xs[0] < (s.left + s.right) / 2 < xs[-1] and ys[0] < s.y + 2 < ys[-1]]
        rows: list[list[Line]] = [[[] for _ in xs[1:]] for _ in ys[1:]]
        for (row, (top, bottom)), (n, (left, right)) in product(enumerate(pairwise(ys[::-1])), enumerate(pairwise(xs))):
            if n and not _is_drawn(rules, left, (top + bottom) / 2):
                rows[row][n] = rows[row][n - 1]
            elif row and not _is_drawn(rules, (left + right) / 2, top):
                rows[row][n] = rows[row - 1][n]
        for span in (span for line in lines_of(inside) for span in line):
            rows[len(ys) - 1 - bisect(ys, span.y + 2)][bisect(xs, (span.left + span.right) / 2) - 1].append(span)
        is_table = any(len({id(cell) for cell in row if cell}) > 1 for row in rows)
        if is_table and max(len(cell) for row in rows for cell in row) <= _MAX_CELL_LINES:
            columns = [replace(inside[0], left=left + _TOUCH, right=right - _TOUCH) for left, right in pairwise(xs)]
            table = Table(columns, [part for row in rows for part in _unruled_rows(row)])
            taken, whole = (
                set(inside),
                Span("table", xs[0], xs[-1], ys[-1] - inside[0].size, inside[0].size, table=table),
            )
            page.spans = [whole if s is inside[0] else s for s in page.spans if s is inside[0] or s not in taken]


def _grids(rules: Sequence[Box]) -> Iterator[list[Box]]:
    """Groups of rules that touch, with the pieces of each rule joined."""
    lines: list[Box] = []
    for is_flat in (True, False):
        boxes = (r if is_flat else Box(r.bottom, r.left, r.top, r.right) for r in rules)
        joined: list[Box] = []
        for y, left, right in sorted((round(b.bottom), b.left, b.right) for b in boxes if b.right - b.left > 3):
            if joined and joined[-1].top == y and left < joined[-1].right + _TOUCH:
                joined[-1] = joined[-1]._replace(right=max(right, joined[-1].right))
            else:
                joined.append(Box(left, y, right, y))
        lines += joined if is_flat else [Box(b.bottom, b.left, b.top, b.right) for b in joined]
    while 0 < len(lines) <= _MAX_RULES:
        group = [lines.pop()]
        for rule in group:  # it grows as it is walked
            group += [other for other in lines if _touch(rule, other)]
            lines = [other for other in lines if not _touch(rule, other)]
        if sum(rule.left == rule.right for rule in group) and sum(rule.top == rule.bottom for rule in group) > 1:
            yield group


def _touch(a: Box, b: Box) -> bool:
    return max(a.left - b.right, b.left - a.right, a.bottom - b.top, b.bottom - a.top) < _TOUCH


def _is_drawn(rules: Sequence[Box], x: float, y: float) -> bool:
    return any(_touch(rule, Box(x, y, x, y)) for rule in rules)


def _distinct(values: list[float]) -> list[float]:
    return [b for a, b in pairwise([-1e9, *sorted(values)]) if b - a > _TOUCH]


def _unruled_rows(row: list[Line]) -> list[list[Line]]:
    """Some grids rule only their columns, so that one box holds a line of each of many rows."""
    lines = lines_of(list({span: None for cell in row for span in cell}))
    if len(lines) < 3 or any(len(line) < 2 or line[0] not in row[0] or line[0].text[0].islower() for line in lines):
        return [row]
    return [[[span for span in cell if span in line] for cell in row] for line in lines]


def aligned_table(lines: Sequence[Line], start: int, page: Page) -> tuple[int, Table | None]:
    """The table with no grid that starts at a line, if any, and how many lines it has."""
    widest, end = lines[start], start
    for index in range(start + 1, len(lines)) if len(widest) > 1 else ():
        line, above = lines[index], lines[index - 1]
        drop = (above[0].y - line[0].y) / line[0].size
        is_heading = line[0].size > 1.15 * above[0].size or (all(s.is_bold for s in line) and not above[-1].is_bold)
        if drop > 4 or line[0].table or (is_heading and index > start + 1):
            break
        if len(line) == 1 and (sum(line[0].overlaps(cell) for cell in widest) > 1 or index - end > 12):
            break
        widest = max(line, widest, key=len)
        is_wrapped = drop < 1.6 and end == index - 1 and (line[0].left > widest[0].right or line[0].text[0].islower())
        if len(line) > 1 or (is_wrapped and not page.is_ruled(above[0].y, line[0])):
            end = index
        elif line[0].left < widest[0].right and index - end > 2:
            break
    part = lines[start : end + 1]
    if len(widest) < 2 or any(span.table or " … " in span.text for line in part for span in line):
        return 0, None
    # Names are often centred over values that are not, so as many names as columns are matched in order.
    columns = _columns(part[1:])
    columns = columns if len(columns) == len(part[0]) else _columns(part)
    return len(part), Table(columns, rows_of(part, page, columns))


def _columns(lines: Sequence[Line]) -> Line:
    """The reach of each column: that of the fullest lines' cells, and of all others that lie under just one."""
    columns: Line = []
    for line in sorted(lines, key=len, reverse=True):
        for span in line:
            under = [column for column in columns if span.overlaps(column)]
            if not under:
                columns.append(replace(span))
            elif len(under) == 1 and sum(other.overlaps(under[0]) for other in line) == 1:
                under[0].left, under[0].right = min(under[0].left, span.left), max(under[0].right, span.right)
    return sorted(columns, key=lambda column: column.left)


def rows_of(lines: Sequence[Line], page: Page, columns: Line) -> list[list[Line]]:
    """Sort lines into columns, and join those that are wrapped from the line above."""
    is_ruled = sum(page.is_ruled(above[0].y, line[-1]) for above, line in pairwise(lines)) > 1
    rows: list[list[Line]] = []
    for above, line in zip([lines[0], *lines], lines, strict=False):
        places = [[n for n, column in enumerate(columns) if span.overlaps(column)] or [0] for span in line]
        places = [[n] for n in range(len(line))] if len(line) == len(columns) else places
        taken = [span for span, place in zip(line, places, strict=True) if rows and rows[-1][place[0]]]
        is_short = bool(rows) and len(line) < sum(map(bool, rows[-1]))
        is_lower = line[0].text[0].islower() and not any(span.text[0].isupper() for span in line)
        goes_on = not any(re.fullmatch(r"\W?\d[\d.,]*\W?", span.text) for span in taken) and (
            (is_short or is_lower or not taken) if is_ruled else is_short and (len(line) == 1 or is_lower)
        )
        drop = (above[0].y - line[0].y) / line[0].size
        is_cut = any(page.is_ruled(above[0].y, span) for span in line)
        if not rows or is_cut or not ((drop < 0.95 and (len(line) == 1 or not taken)) or (goes_on and drop < 1.6)):
            rows.append([[] for _ in columns])
        for span, place in zip(line, places, strict=True):
            rows[-1][place[0]].append(span)
            for n in place[1:]:
                rows[-1][n] = rows[-1][n] or rows[-1][place[0]]
    return rows
