"""Parse CSV and TSV text, detecting its separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from selfrag.corpus.tables.cells import count_known
from selfrag.errors import DataError

SEPARATORS = ",\t;|"
_SAMPLE_LINES = 60
_LONGEST_CELL = 2**31 - 1


def delimited_lines(text: str, name: str, keys: frozenset[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's number, as a spreadsheet shows it, and its cells. ``keys`` are known column names."""
    csv.field_size_limit(_LONGEST_CELL)  # the file's size is the limit
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text, re.IGNORECASE):
        separator, text = declared[1], text[declared.end() :]
    else:
        order = sorted(SEPARATORS, key=lambda s: s != "\t") if name.lower().endswith((".tsv", ".tab")) else SEPARATORS
        separator = max(order, key=lambda s: _fit(text[:1_000_000], s, keys))
        if _is_one_column(text, separator, keys):
            separator = "\0"  # never in decoded text
    yield from enumerate(_rows(text, name, separator), 1)


def _fit(text: str, separator: str, keys: frozenset[str]) -> tuple[int, int]:
    """How many known columns one line names, then how many lines agree on a width above one."""
    lines = list(islice(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), _SAMPLE_LINES))
    named = [(count_known(cells, keys), len(cells)) for cells in lines]
    most, width = max(named, key=lambda pair: (min(pair[0], 2), pair[0] > 0 and pair[1] > 1), default=(0, 0))
    widths = Counter(len(cells) for cells in lines if len(cells) > 1)
    return (min(most, 2), widths[width]) if most else (0, max(widths.values(), default=0))


def _is_one_column(text: str, separator: str, keys: frozenset[str]) -> bool:
    """A lone known header over lines that do not all hold the separator, so that it is only punctuation there."""
    first, *rest = [line for line in text[:1_000_000].split("\n") if line.strip()][:_SAMPLE_LINES] or [""]
    if separator in first or not count_known([first], keys):
        return False
    return not any(count_known(line.split(separator), keys) for line in rest) and any(separator not in x for x in rest)


def _rows(text: str, name: str, separator: str) -> Iterator[list[str]]:
    """Like ``csv.reader``, which would let one stray quote swallow the rows after it, or drop a cell's own quotes."""
    s = re.escape(separator)
    # A cell is quoted with its quotes doubled, quoted with backslashes before them, or bare.
    cell = re.compile(rf'(?: *+"((?:[^"]++|"")*+)" *+| *+"((?:[^"\\]++|\\.)*+)" *+|([^{s}\n]*+))({s}|\n|\Z)')
    cells: list[str] = []
    number = 1
    for match in cell.finditer(text):
        doubled, escaped, bare, end = match.groups()
        if bare and bare.lstrip(" ").startswith('"') and bare.count('"') % 2:
            raise DataError(
                f"{name}, row {number}: the quote that opens {bare[:40].strip()} is not closed where its cell ends. "
                'Close it, and write a quote inside a quoted cell twice ("").'
            )
        cells.append(doubled.replace('""', '"') if doubled else escaped.replace('\\"', '"') if escaped else bare or "")
        if end != separator:
            yield cells
            cells, number = [], number + 1
