"""Read the rows of CSV, TSV, XLSX, JSONL, JSON and Parquet files."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice, repeat
from pathlib import Path
from typing import Any

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.tables.cells import cell_text, column_key, count_known
from selfrag.corpus.tables.delimited import delimited_lines
from selfrag.corpus.tables.json_records import json_records
from selfrag.corpus.tables.workbooks import read_sheets, sheet_lines
from selfrag.errors import DataError
from selfrag.settings.schema import DocumentSettings

__all__ = ["TABLE_SUFFIXES", "Row", "cell_text", "column_key", "read_bytes", "read_table"]

_DELIMITED = (".csv", ".tsv", ".tab")
_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")
GRID_SUFFIXES = (*_DELIMITED, *_WORKBOOKS)
TABLE_SUFFIXES = (*GRID_SUFFIXES, *_JSON, ".parquet")
HEADER_WITHIN = 30
DEFAULT_LIMITS = DocumentSettings()


@dataclass(frozen=True, slots=True)
class Row:
    """``place`` leads a message, as in "faq.csv, row 14". Cells of JSON and Parquet keep their types."""

    place: str
    cells: Mapping[str, Any]
    missing: tuple[str, ...] = ()  # the columns that a short CSV row does not reach; their cells are empty


def read_table(
    path: Path,
    *,
    name: str = "",
    known: Collection[str] = (),
    sheet: str = "",
    limits: DocumentSettings = DEFAULT_LIMITS,
) -> Iterator[Row]:
    """Yield the rows that are not blank, by column name. Any problem raises ``DataError``, led by ``name``.

    ``known`` holds column names that the caller looks for. They tell the header from a title above it, and pick the
    separator, the sheet, and the list inside a JSON object. A repeated column name gets " (2)", " (3)" and so on.
    """
    if path.is_dir():
        raise DataError(f"{path} is a folder. Name a CSV, XLSX, JSONL or Parquet file.")
    name = name or path.name
    suffix = path.suffix.lower()
    keys = frozenset(map(column_key, known))
    if suffix == ".parquet":
        _check_size(path, name, limits)
        yield from _parquet_rows(path, name, limits)
        return
    if suffix not in (*TABLE_SUFFIXES, ".txt"):
        raise DataError(f'{name}: cannot read "{suffix}" files as a table. Save it as CSV, XLSX, JSONL or Parquet.')
    raw = read_bytes(path, name, limits)
    _refuse_old_excel(raw, name)
    if suffix in _WORKBOOKS or raw.startswith(b"PK\x03\x04"):
        title, lines = sheet_lines(raw, name, keys, sheet, limits)
        yield from _under_header(lines, f'{name}, sheet "{title}"', keys, aligned=True)
    elif suffix in _JSON:
        records = json_records(table_text(raw, name, limits), name, keys, limits.max_nesting)
        yield from (Row(place, cells) for place, cells in records if any(map(cell_text, cells.values())))
    else:
        yield from _under_header(delimited_lines(table_text(raw, name, limits), name, keys), name, keys, aligned=False)


def read_grids(
    path: Path, name: str, limits: DocumentSettings, unread: Counter[str]
) -> Mapping[str, Iterable[tuple[int, list[str]]]]:
    """The numbered rows of each sheet, as they stand. A CSV file has one sheet, with no name."""
    raw = read_bytes(path, name, limits)
    if path.suffix.lower() in _WORKBOOKS or raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        _refuse_old_excel(raw, name)
        return read_sheets(raw, name, limits, unread=unread)
    return {"": delimited_lines(table_text(raw, name, limits), name, frozenset(("text", "question")))}


def _refuse_old_excel(raw: bytes, name: str) -> None:
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{name} is an old or password-protected Excel file. Save it as XLSX, with no password.")


def read_bytes(path: Path, name: str, limits: DocumentSettings = DEFAULT_LIMITS) -> bytes:
    """The content of a file that is within the size limit."""
    _check_size(path, name, limits)
    try:
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error


def table_text(raw: bytes, name: str, limits: DocumentSettings) -> str:
    """Decode, and strip the code fence of a table that was copied from a chat. Line numbers stay as they are."""
    text = decode_text(raw, name, limits.encoding)
    fence = re.match(r"```\w*(?=\n)", text)
    return text[fence.end() :].rstrip().removesuffix("```") if fence else text


def _check_size(path: Path, name: str, limits: DocumentSettings) -> None:
    try:
        size = path.stat().st_size / 1e6
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if size > limits.max_file_mb:
        raise DataError(f"{name} has {size:,.1f} MB, over the limit of {limits.max_file_mb:g} MB. Split the file.")


def _under_header(
    lines: Iterable[tuple[int, list[str]]], name: str, keys: frozenset[str], *, aligned: bool
) -> Iterator[Row]:
    """``aligned`` says that cells cannot have slipped into the wrong column, as they do when quotes are missing."""
    filled = ((number, cells) for number, cells in lines if any(cell.strip() for cell in cells))
    head = list(islice(filled, HEADER_WITHIN))
    if not head:
        return
    start = _header_index([cells for _, cells in head], keys)
    header = [cell.strip() for cell in head[start][1]]
    columns = distinct(header)
    while not header[-1]:
        header.pop()
    for number, cells in chain(head[start + 1 :], filled):
        cells = [cell.strip() for cell in cells]
        if cells[: len(header)] == header:
            continue  # files joined end to end
        if not aligned and any(cells[len(columns) :]):
            raise DataError(
                f"{name}, row {number}: {len(cells)} cells under a header of {len(columns)}. "
                'Put "double quotes" around any cell that holds the separator.'
            )
        padded = dict(zip(columns, chain(cells, repeat("")), strict=False))
        yield Row(f"{name}, row {number}", padded, () if aligned else tuple(columns[len(cells) :]))


def _header_index(lines: Sequence[list[str]], keys: frozenset[str]) -> int:
    """The first line that names most known columns; failing that, the first that is not a lone title."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in lines]
    named = [count_known(cells, keys) for cells in lines]
    if any(named):
        # Two names settle it: a later line with more is data that happens to use those words.
        return max(range(len(lines)), key=lambda i: (min(named[i], 2), named[i] > 0 and widths[i] > 1))
    return next((i for i, width in enumerate(widths) if width > 1), 0)


def distinct(header: list[str]) -> list[str]:
    columns: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        column, copy = cell or f"column {position}", 1
        while column in columns:
            copy += 1
            column = f"{cell} ({copy})"
        columns[column] = None
    return list(columns)


def _parquet_rows(path: Path, name: str, limits: DocumentSettings) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            # The declared size counts a value that is repeated only once, so the decoded size is taken too.
            size = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)) / 1e6
            sizes = accumulate(batch.nbytes / 1e6 for batch in file.iter_batches(batch_size=32, use_threads=False))
            if size := next((each for each in chain([size], sizes) if each > limits.max_expanded_mb), 0):
                raise DataError(
                    f"{name} expands to {size:,.1f} MB, over the limit of {limits.max_expanded_mb:g} MB. Split it, or "
                    "raise documents.max_expanded_mb."
                )
            batches = (batch.to_pylist(maps_as_pydicts="lossy") for batch in file.iter_batches(batch_size=256))
            for number, cells in enumerate(chain.from_iterable(batches), 1):
                if any(map(cell_text, cells.values())):
                    yield Row(f"{name}, row {number}", cells)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{name} is not a readable Parquet file ({error}). Export it again.") from error
