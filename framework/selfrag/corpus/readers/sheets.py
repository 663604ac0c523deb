"""The tables in a sheet that people laid out: with titles, notes, merged headers, no header, or several tables."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, zip_longest

from selfrag.corpus.chunking.sections import one_line
from selfrag.corpus.readers.outline import could_be_names
from selfrag.corpus.tables.cells import count_known
from selfrag.corpus.tables.reader import HEADER_WITHIN, Row, distinct


def named_rows(lines: Iterable[tuple[int, list[str]]], name: str, keys: frozenset[str]) -> Iterator[tuple[str, Row]]:
    """Every row but the headers, with the caption above it. Where no header fits, names are "column 1" and so on."""
    filled = ((number, cells) for number, row in lines if any(cells := [cell.strip() for cell in row]))
    ahead = list(islice(filled, HEADER_WITHIN))
    start, after_gap, last, caption = _first_header(ahead, keys), False, 0, ""
    header, names, above = list[str](), list[str](), list[str]()
    for (number, cells), (following, below) in pairwise(chain(ahead, filled, [(0, [])])):
        place, is_lone = f"{name}, row {number}", len(set(filter(None, cells))) == 1
        after_gap, last = after_gap or number > last + 1, number
        is_unlike = after_gap and (not could_be_names(below) or _width(names) != _width(cells) == _width(below))
        is_unlike &= any(name[:1].islower() for name in names) or not any(cell[:1].islower() for cell in cells)
        opens_another = number > start and following == number + 1 and not is_lone and is_unlike
        may_head = number == start or above or opens_another
        if may_head and _names_columns(cells, keys) and (below or count_known(cells, keys)):
            if not above and _repeats(cells) and len(set(cells)) < len(set(below)) and could_be_names(below):
                above = cells  # merged cells, over the names of their columns
            else:
                pairs = zip_longest(above, cells, fillvalue="")
                header, names, above = distinct([one_line(" ".join(dict.fromkeys(p))) for p in pairs]), cells, []
        elif is_lone and (not header or _repeats(cells) or (after_gap and cells[0] and len(header) > 1)):
            words, leads = one_line(max(cells)), number < start or len(set(filter(None, below))) > 1
            if leads and len(words) < 60 and len(caption) < 100 and not words.endswith("."):
                caption = f"{caption}, {words}" if caption and number < start else words
            else:
                yield caption, Row(place, {"column 1": max(cells)})
        elif cells != names:  # as where files were joined end to end
            # In a CSV file, cells beyond the header show that some have slipped, so that no name can be trusted.
            has_slipped = any(cells[len(header) :]) and not name.lower().endswith((".xlsx", ".xlsm"))
            known = [] if has_slipped else header
            columns = [*known, *(f"column {n + 1}" for n in range(len(known), len(cells)))]
            yield caption, Row(place, dict(zip_longest(columns, cells, fillvalue="")))
        after_gap &= is_lone


def _first_header(lines: list[tuple[int, list[str]]], keys: frozenset[str]) -> int:
    """The number of the first line that is about as wide as the table. Titles and notes above it are narrower."""
    widths = Counter(_width(cells) for _, cells in lines if len(set(filter(None, cells))) > 1)
    width = max((width for width, count in widths.items() if count > 1), default=max(widths, default=1))
    named = (number for number, cells in lines if count_known(cells, keys | {"title", "id"}) > 1)
    wide = (n for n, cells in lines if _width(cells) >= min(0.75 * width, 8) and len(set(cells)) > (width > 1))
    return next(chain(named, wide), 0)


def _names_columns(cells: list[str], keys: frozenset[str]) -> bool:
    return bool(count_known(cells, keys)) or (_width(cells) > 1 and could_be_names(cells))


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _repeats(cells: list[str]) -> bool:
    return any(a and a == b for a, b in pairwise(cells))
