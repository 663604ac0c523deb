"""Objects from JSON and JSON Lines, whichever of the two the extension claims."""

import json
import re
from collections.abc import Iterator
from typing import Any

from selfrag.corpus.tables.cells import column_key
from selfrag.errors import DataError

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[\[\]{}]', re.DOTALL)
_GAP = re.compile(r"(?:[\s,]++|(?://|#).*+)*+")  # between records: commas and comment lines
_WRAPPERS = ("data", "rows", "records", "items", "examples", "questions", "documents")

Record = tuple[str, dict[str, Any]]


def json_records(text: str, name: str, keys: frozenset[str], max_nesting: int) -> Iterator[Record]:
    """Yield each object with its place: one a line, or those of a list, which an object may wrap."""
    _check_nesting(text, name, max_nesting)
    values = _values(text, name)
    first, second = next(values, None), next(values, None)
    if first and not second:
        yield from _unwrap(first[1], first[0], name, keys)
    elif first and second:
        for group in ((first, second), values):
            yield from (_record(place, value) for place, value in group if value is not None)


def all_records(text: str, name: str, keys: frozenset[str], max_nesting: int) -> Iterator[Record]:
    """As ``json_records``, but of any JSON: every list of records is read, and so is the prose beside the lists."""
    _check_nesting(text, name, max_nesting)
    for place, value in _values(text, name):
        lists = [key for key, item in value.items() if _holds_records(item)] if isinstance(value, dict) else []
        if lists and not any(column_key(key) in keys and isinstance(item, str | list) for key, item in value.items()):
            rest = {key: item for key, item in value.items() if key not in lists}
            value = [
                *[rest] * (" " in json.dumps(rest, separators=(",", ":"))),
                *(i for key in lists for i in value[key]),
            ]
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield f"{name}, item {number}", item if isinstance(item, dict) else {"text": item}
        else:
            yield from [(place, value)] if lists else _unwrap(value, place, name, keys)


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _check_nesting(text: str, name: str, limit: int) -> None:
    depth = 0
    for match in _STRING_OR_BRACKET.finditer(text):
        char = text[match.start()]
        if char != '"':
            depth += 1 if char in "[{" else -1
        if depth > limit:
            line = text.count("\n", 0, match.start()) + 1
            raise DataError(f"{name}, line {line}: nesting is deeper than the limit of {limit} levels. Flatten it.")


def _values(text: str, name: str) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(strict=False, parse_float=str)  # version 1.10 is not 1.1
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise DataError(
                f"{name}, line {error.lineno}: not valid JSON ({error.msg}, column {error.colno}). "
                f"Check the quotes, commas and brackets of the record that starts on line {line}."
            ) from None
        except (ValueError, RecursionError):
            raise DataError(f"{name}, line {line}: a number or the nesting is too long to read. Shorten it.") from None
        yield f"{name}, line {line}", value


def _unwrap(value: Any, place: str, name: str, keys: frozenset[str]) -> Iterator[Record]:
    if isinstance(value, list):
        if all(isinstance(item, str) for item in value):
            value = [{"text": item} for item in value]
        yield from (_record(f"{name}, item {n}", item) for n, item in enumerate(value, 1) if item is not None)
        return
    _, cells = _record(place, value)
    lists = [key for key, item in cells.items() if _holds_records(item)]
    usual = [key for key in lists if column_key(key) in _WRAPPERS]
    if not usual and any(column_key(key) in keys and isinstance(item, str) for key, item in cells.items()):
        yield place, cells
    elif len(lists := usual or lists) == 1:
        yield from _unwrap(cells[lists[0]], place, name, keys)
    elif lists:
        raise DataError(f"{name} holds several lists of records ({', '.join(lists)}). Keep one list in a file.")
    elif cells and all(isinstance(item, dict) and keys & set(map(column_key, item)) for item in cells.values()):
        yield from ((f'{name}, item "{key}"', {"id": key, **item}) for key, item in cells.items())
    else:
        yield place, cells


def _record(place: str, value: Any) -> Record:
    if not isinstance(value, dict):
        raise DataError(f'{place}: {repr(value)[:40]} is not an object. Write each record as {{"column": "value"}}.')
    return place, value
