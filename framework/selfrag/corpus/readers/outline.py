"""The document model. Every reader reports its blocks to an ``Outline``, which writes them as ``Document.text``."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from selfrag.corpus.chunking.sections import MAX_HEADING_CHARACTERS, fenced, one_line
from selfrag.corpus.readers.inline import plain
from selfrag.errors import DataError
from selfrag.records import Document
from selfrag.settings.schema import DocumentSettings

STRUCK, HIDDEN, PICTURES = "pieces of struck-out text", "pieces of hidden text", "pictures with no text"
_HASH_AT_START = re.compile(r"(?:^|(?<=\f))#", re.MULTILINE)
_QUANTITY = re.compile(r"(?!(?:19|20)\d\d$)[-+−$€£ ]*\d[\d.,:/ -]*[%$€£]?")
_MAX_HEADER_WORDS = 15
_BYTES_PER_CELL = 100
_SHORT_DEFINITION = 25  # words
_DEEPEST_HEADING = 6


@dataclass(frozen=True, slots=True, eq=False)
class Cell:
    text: str
    is_header: bool = False
    rows: int = 1
    columns: int = 1


def literal(text: str) -> str:
    """Indent the lines that start with "#", so that none reads as a heading."""
    return _HASH_AT_START.sub(" #", text)


def title_from_name(name: str) -> str:
    return one_line(PurePosixPath(name).stem.replace("_", " "))


def row_text(cells: Iterable[tuple[str, str]]) -> str:
    """A row that names its columns, and so makes sense in any passage."""
    return " | ".join(f"{name.rstrip(':')}: {cell}" if name else cell for name, cell in cells if cell)


def could_be_names(cells: Sequence[str]) -> bool:
    """Whether a row that nothing marks as a header reads like one. Years and a row of sizes head columns too."""
    quantities = [bool(_QUANTITY.fullmatch(cell)) for cell in cells if cell]
    is_scale = len(quantities) > 3 and not quantities[0] and all(quantities[1:]) and _ascends(cells[1:])
    return (is_scale or not any(quantities)) and all(len(cell.split()) <= _MAX_HEADER_WORDS for cell in cells)


def _ascends(cells: Sequence[str]) -> bool:
    return list(cells) == sorted(set(cells), key=lambda cell: (len(cell), cell))


class Outline:
    """``unread`` counts by kind what the file holds and the outline does not."""

    def __init__(self, name: str, limits: DocumentSettings) -> None:
        self.name, self.limits = name, limits
        self.title = self.url = ""
        self.unread: Counter[str] = Counter()
        self.blocks: list[str] = []
        self._lead = ""
        self._size = 0
        self._section = ""  # the heading that the next block belongs under
        self._is_interrupted = False  # whether an inset's own heading has been written since

    def lead(self, words: str) -> None:
        """Set the number or label that opens the next block."""
        if self._lead.endswith((": ", "? ")):
            self._add_lead()
        self._lead = f"{words} " if words else ""

    def heading(self, level: int, text: str) -> None:
        if 0 < len(line := plain(self._lead + text)) <= MAX_HEADING_CHARACTERS:
            self._lead = ""
            heading = f"{'#' * min(max(level, 1), _DEEPEST_HEADING)} {line}"
            self._is_interrupted &= _level(heading) > _level(self._section)
            self._add(heading)
            self._section = heading
        else:
            self.paragraph(text)

    @contextmanager
    def inset(self) -> Iterator[None]:
        """For blocks whose headings end with them: what follows is under the heading before."""
        section = self._section
        yield
        if section and section is not self._section:
            self._section, self._is_interrupted = section, True

    @contextmanager
    def definition(self, term: str, words: int) -> Iterator[None]:
        """For the blocks that define a term. Many words are a subsection, so that each of their passages names it."""
        term, level = plain(term), _level(self._section)
        fits = 0 < level < _DEEPEST_HEADING and 0 < len(self._lead + term) <= MAX_HEADING_CHARACTERS
        with self.inset():
            if fits and words > _SHORT_DEFINITION:
                self.heading(level + 1, term.rstrip(":"))
            elif term:
                self._lead += f"{term} " if term.endswith((":", "?")) else f"{term}: "
            yield
            if term:
                self._add_lead()

    def paragraph(self, text: str) -> None:
        if text := plain(text):
            self._add(literal(self._lead + text))
            self._lead = ""

    def code(self, text: str) -> None:
        self._add_lead()
        if lines := textwrap.dedent(text.expandtabs(4)).strip("\n").rstrip():
            self._add(fenced("\n".join(line.rstrip() for line in lines.splitlines())))

    def end_page(self) -> None:
        self._add("\f")

    def table(self, rows: Sequence[Sequence[Cell]]) -> None:
        """Cells are given as in HTML: once, in the row where they start."""
        self.grid(self._spread(rows))

    def grid(self, rows: Sequence[Sequence[Cell]]) -> None:
        """A table whose cells stand in every place that they span. Each row becomes a paragraph that names them."""
        self._add_lead()
        grid = [row for row in rows if any(cell.text for cell in row)]
        while grid and _is_banner(grid[0]):
            self.paragraph(grid.pop(0)[0].text)
        depth, group = _header_depth(grid), ""
        columns = zip(*grid[:depth], strict=True)
        names = [" ".join(dict.fromkeys(cell.text for cell in column if cell.text)) for column in columns]
        if not all(names[1:]) and any(n and not any(row[i].text for row in grid[depth:]) for i, n in enumerate(names)):
            self.paragraph(" | ".join(filter(None, names)))  # some name stands beside its column, not above it
        for row in grid[depth:]:
            if _is_banner(row):
                self.paragraph(row[0].text)
                group = row[0].text if len(row[0].text.split()) <= 6 and row[0].text[-1] not in ".!" else ""
            elif names:
                self.paragraph(row_text([("", group), *zip(names, (cell.text for cell in row), strict=True)]))
            else:
                cells = " | ".join(cell.text or "–" for cell in dict.fromkeys(row))
                self.paragraph(row_text([("", group), ("", re.sub(r"^– \| (?=[^|]*$)|( \| –)+$", "", cells))]))

    def _spread(self, rows: Sequence[Sequence[Cell]]) -> list[list[Cell]]:
        places: list[dict[int, Cell]] = [{} for _ in rows]
        for top, row in enumerate(rows):
            left = 0
            for given in row:
                cell = Cell(plain(given.text), given.is_header)
                while left in places[top]:
                    left += 1
                self.grow(_BYTES_PER_CELL * (min(given.rows, len(rows) - top) * given.columns - 1))
                for spanned in places[top : top + given.rows]:
                    spanned.update(dict.fromkeys(range(left, left + given.columns), cell))
        used = sorted({column for row in places for column, cell in row.items() if cell.text})
        self.grow(_BYTES_PER_CELL * sum(max(len(used) - len(row), 0) for row in places))
        return [[row.get(column) or Cell("") for column in used] for row in places]

    def _add_lead(self) -> None:
        lead, self._lead = self._lead, ""
        self.paragraph(lead)

    def _add(self, block: str) -> None:
        blocks = [self._section, block] if self._is_interrupted else [block]
        self._is_interrupted = False
        self.grow(sum(map(len, blocks)))
        self.blocks += blocks

    def grow(self, size: int) -> None:
        self._size += size
        if self._size > self.limits.max_expanded_mb * 1e6:
            raise DataError(
                f"{self.name} expands past the limit of {self.limits.max_expanded_mb:g} MB. Split it, or raise "
                "documents.max_expanded_mb."
            )

    def check_depth(self, depth: int) -> None:
        if depth > self.limits.max_nesting:
            raise DataError(
                f"{self.name}: nesting is deeper than the limit of {self.limits.max_nesting} levels. Flatten it, or "
                "raise documents.max_nesting."
            )

    @property
    def text(self) -> str:
        return "\n\n".join(self.blocks)

    @property
    def first_heading(self) -> str:
        """The opening heading, or else the first of the top level."""
        headings = (b for i, b in enumerate(self.blocks) if b.startswith("# ") or (i == 0 and b.startswith("#")))
        return next(headings, "").partition(" ")[2]

    def document(self) -> Document:
        title = plain(self.title) or self.first_heading or title_from_name(self.name)
        return Document(self.name, self.text, title, self.url if re.match("https?://", self.url) else None)


def _level(heading: str) -> int:
    return len(heading.partition(" ")[0])


def _is_banner(row: Sequence[Cell]) -> bool:
    return all(cell is row[0] for cell in row)


def _header_depth(grid: Sequence[Sequence[Cell]]) -> int:
    """How many rows name the columns. Two unmarked columns are as often names and values, unless values are alike."""
    marked = [all(cell.is_header for cell in row if cell.text) and not _is_banner(row) for row in grid]
    if len(grid) < 2 or any(len(cell.text.split()) > _MAX_HEADER_WORDS for cell in grid[0]):
        return 0
    names = [cell.text for cell in grid[0]]
    is_labelled = grid[0][0].is_header and grid[1][0].is_header
    shapes = {re.sub(r"[\d.,]+", "0", row[-1].text) for row in grid[1:]}
    is_wide = len(names) > 2 or (len(grid) > 2 and len(shapes) == 1 and "0" in min(shapes) and names[-1].isalpha())
    if not marked[0] and (is_labelled or not is_wide or not all(names[1:]) or not could_be_names(names)):
        return 0
    # A name over several columns has their own names below it.
    is_split = len(grid) > 2 and len(set(grid[0])) < len(set(grid[1])) and could_be_names([c.text for c in grid[1]])
    return max(marked.index(False) if False in marked else 1, 1 + is_split)
