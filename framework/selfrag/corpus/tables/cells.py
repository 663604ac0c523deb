"""Normalise column names and cell values."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\0\u200b\ufeff]")  # terminal colours, padding, zero-width spaces
_SURROGATE = re.compile("[\ud800-\udfff]")


def column_key(name: str) -> str:
    """A column's name without case, spacing or punctuation: "Gold Answer " and "gold_answer" are one."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def count_known(cells: Iterable[str], keys: frozenset[str]) -> int:
    """How many of the column keys a line names, with or without a number after them."""
    present = set(map(column_key, cells))
    return len(keys & (present | {key.rstrip("0123456789") for key in present if len(key) > 4}))


def cell_text(value: Any) -> str:
    """Any cell as trimmed NFC text. Null and NaN are empty; lists and objects become JSON."""
    match value:
        case str() if value.isascii() and value.isprintable():
            return value.strip()
        case str():
            # JSON escapes can spell a lone surrogate, which no file of ours could store.
            text = _SURROGATE.sub("\ufffd", value).replace("\r\n", "\n")
            text = _INVISIBLE.sub("", text).replace("\xa0", " ")
            return unicodedata.normalize("NFC", text).strip()
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            return "" if math.isnan(value) else format(Decimal(f"{value:.15g}"), "f")
        case bytes():
            return value.decode("utf-8", errors="replace").strip()
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
        case date() | time():
            return value.isoformat()
        case list() | tuple() | dict():
            return cell_text(json.dumps(value, default=cell_text, ensure_ascii=False)) if value else ""
    return str(value)
