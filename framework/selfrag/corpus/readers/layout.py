"""From pages of placed text to headings, paragraphs, tables and notes, less what repeats in the margins."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

from selfrag.corpus.readers.inline import END, RAISED, note
from selfrag.corpus.readers.outline import Cell, Outline
from selfrag.corpus.readers.page import (
    MARKER,
    SENTENCE_END,
    Line,
    Page,
    Span,
    Table,
    cells_of,
    columns_of,
    joined,
    lines_of,
)
from selfrag.corpus.readers.page_tables import aligned_table, rows_of, take_grids

_MARGIN = 0.2  # of the page's height
_LARGER = 1.12
_PAGE_NUMBER = re.compile(r"(?:page |[-–—] ?)?(?:\d{1,4}|[ivx]{1,5})(?: ?(?:of|/) ?\d{1,4}| ?[-–—])?", re.IGNORECASE)
_BULLET = re.compile(r"^[•◦▪■●○‣∙·\uf000-\uf0ff] ?")
_NOTE = re.compile(f"(?:{RAISED}([\\w*†‡]{{1,3}}){END}|(\\d{{1,3}}) )(.+)")
# Without its hyphen, each of these is another word.
_NEEDS_HYPHEN = re.compile(
    r"re-(?:sign|sent|creat|count|press|treat|lay|sort)(?:e|s|es|ed|ing|ion)?|co-op|(?:non|self)-.*"
)


def add_pages(pages: Sequence[Page], outline: Outline) -> None:
    sizes, words, code = Counter[float](), set[str](), 0
    for page in pages:
        page.spans = [span for span in page.spans if span.text]
        for span in page.spans:
            sizes[span.size] += len(span.text)
            code += len(span.text) * span.is_code
            words.update(re.findall(r"\w+(?:-\w+)?", span.text.lower()))
        take_grids(page)
    body = max(sizes, key=sizes.__getitem__, default=10.0)
    outline.unread["page headers and footers"] += _drop_margins(pages, body)
    drops = Counter(round((a.y - b.y) / body, 1) for p in pages for a, b in pairwise(p.spans) if _runs_on(a, b, body))
    leading = max(drops, key=drops.__getitem__, default=1.2)
    levels = sorted({round(size) for size in sizes if size > _LARGER * body}, reverse=True)
    flow = _Flow(outline, body, leading, levels, words, has_code=code < 0.7 * sizes.total())
    for page in pages:
        flow.add_page(page)
    flow.flush()


def _runs_on(above: Span, below: Span, body: float) -> bool:
    return 0.9 < (above.y - below.y) / body < 2.5 and not SENTENCE_END.search(above.text) and below.text[0].islower()


def _drop_margins(pages: Sequence[Page], body: float) -> int:
    """Drop page numbers, and lines apart from the text that other pages repeat but for a number that counts along."""
    seen: Counter[tuple[int, str]] = Counter()
    edges = []
    for number, page in enumerate(pages):
        lines = lines_of(page.spans)
        for side, edge, ordered in ((0, page.top, lines), (1, page.bottom, lines[::-1])):
            pairs = list(pairwise(ordered[:4]))
            last = max((n for n, (a, b) in enumerate(pairs) if abs(a[0].y - b[0].y) > 1.7 * a[0].size), default=-1)
            for line in ordered[: last + 1]:
                if abs(line[0].y - edge) > _MARGIN * (page.top - page.bottom) or line[0].size > _LARGER * body * 1.1:
                    break
                if line[0].table and len(line[0].table.rows) > 3:
                    break
                keys = {(side, key) for key in _forms(line, number, body)}
                seen.update(keys)
                edges.append((page, side, line, keys, line is ordered[0]))
    dropped, kept = 0, set()
    for page, side, line, keys, is_outermost in edges:
        # A table's header repeats too, but has more cells than a running head, and lies further in.
        is_far_out = abs(line[0].y - (page.bottom if side else page.top)) < 0.09 * (page.top - page.bottom)
        repeats = max(map(seen.__getitem__, keys)) >= (2 if len(pages) < 5 or is_far_out else 3)
        is_number = is_outermost and len(line) == 1 and _PAGE_NUMBER.fullmatch(line[0].text)
        is_like_text = line[0].is_bold and len(line) > 1 and not is_far_out
        if (id(page), side) in kept or not (is_number or (repeats and len(line) < 4 and not is_like_text)):
            kept.add((id(page), side))
        elif len(line) < len(page.spans):
            page.spans, dropped = [span for span in page.spans if span not in line], dropped + 1
    return dropped


def _words(line: Line) -> str:
    """A running head may be a small table."""
    return joined([s for row in line[0].table.rows for cell in row for s in cell] if line[0].table else line).text


def _forms(line: Line, page: int, body: float) -> Iterator[str]:
    """The line, and the line with each number in turn counted from the page's. A heading's number is its own."""
    yield (text := f"{round(line[0].y / body / 2)} {_words(line)}")
    if not line[0].is_bold and line[0].size <= _LARGER * body:
        for number in list(re.finditer(r"\d{1,5}", text))[1:]:
            yield f"{text[: number.start()]}#{int(number[0]) - page}{text[number.end() :]}"
    for span in (line[0], line[-1]) if len(line) == 2 else ():
        if re.fullmatch(r"[0-9]{1,4}", span.text):
            yield f"{round(span.y)} beside #{int(span.text) - page}"


class _Flow:
    """Holds a paragraph until the next line shows whether it goes on, be that in the next column or page."""

    def __init__(
        self, outline: Outline, body: float, leading: float, levels: list[int], words: set[str], has_code: bool
    ) -> None:
        self._outline, self._body, self._leading, self._levels = outline, body, leading, levels
        self._words, self._has_code = words, has_code
        self._lines: list[Span | None] = []  # None ends a page
        self._right = 0.0
        self._header: tuple[Table, int] | None = None  # the last table's header, and the block after that table

    def add_page(self, page: Page) -> None:
        for lines in columns_of(page.spans, page):
            lines = self._without_notes(lines, page)
            right = max(line[-1].right for line in lines)
            lines = [[_code_line(line)] if self._is_code(line) else cells_of(line) for line in lines]
            index = 0
            while index < len(lines):
                if not (height := self._add_table(lines, index, page)):
                    self._add_line(joined(lines[index]), right, opens_column=not index)
                index += height or 1
        if page.sideways:
            self.flush()
            self._outline.paragraph(page.sideways)
        self._lines.append(None)

    def _is_code(self, line: Line) -> bool:
        return self._has_code and all(span.is_code for span in line)

    def _without_notes(self, lines: list[Line], page: Page) -> list[Line]:
        """Move the small print at a column's foot to the marks that refer to it."""
        end = len(lines)
        for index in range(len(lines) - 1, 0, -1):
            if joined(lines[index]).size > 0.95 * self._body:
                break
            if found := _NOTE.fullmatch(self._text([joined(line) for line in lines[index:end]])):
                mark = re.compile(f"(?<=.)(?<!\\b10)(?<!\\b[a-z]){RAISED}{re.escape(found[1] or found[2])}{END}")
                for span in page.spans:
                    if end > index and span.y > lines[index][0].y + 1 and (place := mark.search(span.text)):
                        span.text, end = span.text[: place.start()] + note(found[3]) + span.text[place.end() :], index
        return lines[:end]

    def _add_table(self, lines: list[Line], start: int, page: Page) -> int:
        """Add the table that starts at a line, if any, and return how many lines it has."""
        drawn = lines[start][0].table
        height, table = (1, drawn) if drawn else aligned_table(lines, start, page)
        if not table:
            return 0
        own, header = lines[start : start + height], self._header_above(table)
        if header and drawn and len(header.columns) != len(table.columns):
            header = None
        elif header and not drawn:
            table = Table(header.columns, rows_of(own, page, header.columns))
        if not (drawn or header or sum(len(line) > 1 for line in own) > 1):
            return 0
        self.flush()
        rows = [*(header.rows if header else ()), *table.rows]
        made = {id(c): Cell(self._text(c), bool(c) and all(s.is_bold for s in c)) for row in rows for c in row}
        self._outline.grid([[made[id(cell)] for cell in row] for row in rows])
        is_named = len(table.columns) > 2 or all(span.is_bold for cell in rows[0] for span in cell)
        self._header = (Table(table.columns, rows[:1]), len(self._outline.blocks)) if is_named else None
        return height

    def _header_above(self, table: Table) -> Table | None:
        """The header of the table that this one continues, after a page's end or a row of one cell."""
        if not self._header:
            return None
        header, end = self._header
        between = [block for block in self._outline.blocks[end : end + 4] if block != "\f"]
        first, names = ([span for cell in row for span in cell] for row in (table.rows[0], header.rows[0]))
        is_next = len(between) + sum(map(bool, self._lines)) < 2 and not "".join(between).startswith("#")
        under = [[other for other in header.columns if column.overlaps(other)] for column in table.columns]
        fits = all(len(each) == 1 for each in under) and len({each[0] for each in under}) == len(under)
        has_own = all(span.is_bold for span in first) or [s.text for s in first] == [s.text for s in names]
        return header if is_next and fits and not has_own else None

    def _add_line(self, line: Span, right: float, opens_column: bool) -> None:
        last = next((span for span in reversed(self._lines) if span), None)
        if not last or not self._goes_on(last, line, opens_column):
            self.flush()
        self._lines.append(line)
        self._right = right

    def _goes_on(self, last: Span, line: Span, opens_column: bool) -> bool:
        drop, is_lower = (last.y - line.y) / line.size, line.text[0].islower()
        is_open = not SENTENCE_END.search(last.text)
        if self._is_code([last]) and self._is_code([line]):
            return drop < 3.5 and not opens_column
        if abs(last.size - line.size) > (0.25 if last.is_code or line.is_code else 0.1) * line.size or line.is_field:
            return False
        first = line.text.split()[0]
        room = self._right - last.right - (line.right - line.left) * (len(first) + 1) / len(line.text)
        is_full = room < 0.1 * (self._right - last.left) and self._right - last.left > 12 * line.size
        if MARKER.fullmatch(first) and not (is_open and is_full and first[-1].isalnum()):
            return is_open and is_full and last.text.split()[-1].lower() in ("section", "clause", "of", "to", "and")
        if last.is_bold != line.is_bold or self._is_code([last]) != self._is_code([line]):
            return is_open and is_full and drop < 1.4 * self._leading
        if opens_column or drop < 0:
            return is_open and (is_lower or (is_full and last.size <= _LARGER * self._body))
        if drop > 1.2 * self._leading and not (is_open and is_lower and drop < 2.5):
            return False
        return is_full or (is_lower and (is_open or room < 0.4 * self._right)) or last.size > _LARGER * self._body

    def flush(self) -> None:
        held, self._lines, out = self._lines, [], self._outline
        lines = [line for line in held if line]
        # A sentence that runs over a page's end stays on the page where it starts.
        text = re.sub(r"(\f+)([^\f]{0,400}?[.!?。](?= |$)|[^\f]{1,400}$)", r"\2\1", self._text(held))
        first, *later = text.split("\f")
        if lines and self._is_code(lines):
            edge = min(line.left for line in lines)
            out.code("\n".join(" " * round((s.left - edge) / (0.6 * s.size)) + s.text for s in lines))
            later = [""] * len(later)
        elif lines and (level := self._level(lines, first)):
            out.heading(level, first)
        else:
            out.paragraph(_BULLET.sub("", first))
        for rest in later:
            out.end_page()
            out.paragraph(rest)

    def _level(self, lines: Line, text: str) -> int:
        size, numbered = round(lines[0].size), re.match(r"\d+((?:\.\d+)*)\.? ", text)
        if len(lines) > 3 or re.search(r"[.,;:]$| … ", text.strip()) or not re.search(r"[^\W\d]{2}", text):
            return 0
        if size in self._levels and lines[0].size > _LARGER * self._body:
            return self._levels.index(size) + 1
        is_bold = all(line.is_bold for line in lines) and lines[0].size > 0.95 * self._body and len(text.split()) < 13
        return is_bold * (len(self._levels) + 1 + (numbered[1].count(".") if numbered else 0))

    def _text(self, lines: Sequence[Span | None]) -> str:
        parts, breaks = [""], ""
        for line in lines:
            if line is None:
                breaks += "\f"
                continue
            before, start = parts[-1].rpartition(" ")[2], re.match(r"\w*", line.text)
            is_unspaced = "\u2e80" < before[-1:] < "\ua000" and "\u2e80" < line.text[0] < "\ua000"
            if before.endswith("-") and start and self._is_one_word(before.lstrip("(\"“'‘"), start[0]):
                parts[-1] = parts[-1][:-1]
            is_dash = before == "-" and not line.text[0].islower()
            is_joined = (before.endswith(("-", "\xad")) and not is_dash) or is_unspaced or not before
            is_suspended = before.endswith("-") and parts[-1].endswith("-") and start and start[0] in ("and", "or")
            parts += [breaks + " " * bool(is_suspended or not is_joined), line.text]
            breaks = ""
        return "".join(parts) + breaks

    def _is_one_word(self, left: str, right: str) -> bool:
        """Whether the hyphen that ends ``left`` only breaks a word. The document's own spelling decides first."""
        stem = left[:-1]
        whole, hyphenated = (stem + right).lower(), (left + right).lower()
        if not (stem.isalpha() and right.isalpha()) or hyphenated in self._words:
            return False
        if whole in self._words:
            return True
        is_lower = right.islower() and (stem.islower() or stem.istitle()) and len(stem) > 1
        if not is_lower or (right in ("and", "or") and whole not in _english()) or _NEEDS_HYPHEN.fullmatch(hyphenated):
            return False
        # Two words that make no third are a compound, such as "load-bearing".
        are_words = all(len(part) > 2 and part in _english() for part in (stem.lower(), right))
        return whole in _english() or not are_words


@cache
def _english() -> Any:
    from spellchecker import SpellChecker

    return SpellChecker(language="en")


def _code_line(line: Line) -> Span:
    span = joined(line)
    gaps = ("", *(" " * max(round((b.left - a.right) / (0.6 * b.size)), 1) for a, b in pairwise(line)))
    span.text = "".join(gap + part.text for gap, part in zip(gaps, line, strict=True))
    return span
