"""The sheets of an XLSX workbook, with their cells as the spreadsheet shows them."""

import io
import re
import warnings
import zipfile
from collections import Counter
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from selfrag.corpus.tables.cells import cell_text, count_known
from selfrag.errors import DataError, suggest
from selfrag.settings.schema import DocumentSettings

Lines = list[tuple[int, list[str]]]

_DATE_PART = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|am/pm|y+|m+|d+|h+|s+|.', re.IGNORECASE)
_AFFIX = r'((?:"[^"]*"|\\.|\[[^\]]*\]|[^#0?])*+)'
_NUMBER_FORMAT = re.compile(rf"{_AFFIX}([#0,]+)(?:\.([0#]+))?{_AFFIX}")
_REGIONAL_DATES = ("mm-dd-yy", "m/d/yy h:mm")  # stand-ins for "as the reader's system writes dates"


def sheet_lines(raw: bytes, name: str, keys: frozenset[str], sheet: str, limits: DocumentSettings) -> tuple[str, Lines]:
    """The title and numbered rows of ``sheet``, or of the one visible sheet that names a column in ``keys``."""
    sheets = read_sheets(raw, name, limits, sheet)
    named = {
        title: max((count_known(cells, keys) for _, cells in lines[:30]), default=0)
        for title, lines in sheets.items()
        if lines
    }
    titles = [title for title, count in named.items() if count >= min(max(named.values()), 2)]
    if len(titles) > 1:
        raise DataError(
            f"{name} has several sheets that could be meant ({', '.join(titles)}). Keep one, or for a question file "
            f'set questions.sheet = "{titles[0]}" in domain.toml.'
        )
    return (titles[0], sheets[titles[0]]) if titles else ("", [])


def read_sheets(
    raw: bytes, name: str, limits: DocumentSettings, sheet: str = "", unread: Counter[str] | None = None
) -> dict[str, Lines]:
    """``sheet``, or all visible ones. With ``unread``, they are read as documents: merged cells repeat their value."""
    try:
        return _read(raw, name, sheet, limits, unread)
    except DataError:
        raise
    except Exception as error:  # openpyxl lets through whatever its ZIP and XML parsers raise
        raise DataError(f"{name} is not a readable XLSX workbook ({error}). Save it again as XLSX.") from error


def _read(raw: bytes, name: str, sheet: str, limits: DocumentSettings, unread: Counter[str] | None) -> dict[str, Lines]:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        size = sum(member.file_size for member in archive.infolist()) / 1e6
    if size > limits.max_expanded_mb:
        raise DataError(f"{name} expands to {size:,.1f} MB, over the limit of {limits.max_expanded_mb:g} MB. Split it.")
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
        book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
        if sheet:
            chosen = [page for page in book.worksheets if page.title.strip().casefold() == sheet.strip().casefold()]
            if not chosen:
                raise DataError(f'{name} has no sheet "{sheet}". {suggest(sheet, book.sheetnames)}')
        else:
            chosen = [page for page in book.worksheets if page.sheet_state == "visible"]
        if unread is not None:
            unread["hidden sheets"] += len(book.worksheets) - len(chosen)
        return {page.title: _lines(page, unread, limits) for page in chosen}


def _lines(page: Any, unread: Counter[str] | None, limits: DocumentSettings) -> Lines:
    from openpyxl.utils import range_boundaries

    page.reset_dimensions()  # some programs state a wrong size
    lines = {}
    for number, row in enumerate(page.iter_rows(), 1):
        cells = [_shown(cell.value, cell.number_format or "") for cell in row]
        for index in range(len(cells)) if unread is not None else ():
            if cells[index] and row[index].font.strike and unread is not None:
                cells[index] = ""
                unread["pieces of struck-out text"] += 1
        if any(cells):
            lines[number] = cells
    if unread is not None and lines:
        # A workbook that is read row by row does not tell which cells are merged, or have no result.
        with page._get_source() as source:
            xml = source.read()
        unread["formulas with no saved result"] += len(re.findall(rb"</f>(?:<v ?/>|<v></v>)?</c>", xml))
        width, last = max(map(len, lines.values())), max(lines)
        room = limits.max_expanded_mb * 1e6 / 100  # in cells
        for area in re.findall(rb'mergeCell ref="(\w+:\w+)"', xml):
            left, top, right, bottom = range_boundaries(area.decode())
            value, right = lines.get(top, [])[left - 1 : left], min(right, width)
            if (room := room - bool(value) * (right + 1 - left) * (min(bottom, last) + 1 - top)) < 0:
                raise ValueError(f"its merged cells expand past the limit of {limits.max_expanded_mb:g} MB")
            for cells in filter(None, map(lines.get, range(top, min(bottom, last) + 1))) if value else ():
                cells += [""] * (right - len(cells))
                cells[left - 1 : right] = value * (right + 1 - left)
    return list(lines.items())


def _shown(value: Any, layout: str) -> str:
    layout = layout.split(";")[0]
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, layout)
        case datetime() if layout not in _REGIONAL_DATES and re.search("[ydhs]", layout, re.IGNORECASE):
            return _date(value, layout)
        case time():
            return _date(datetime.combine(datetime.min, value), layout)
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in layout else "")
        case str():
            return cell_text(value.replace("_x000D_", ""))  # how Excel stores a carriage return
    return cell_text(value)


def _number(value: float, layout: str) -> str:
    parts = _NUMBER_FORMAT.fullmatch(layout)
    if not parts or parts[2].endswith(","):
        return cell_text(value)
    before, digits, decimals, after = _literal(parts[1]), parts[2], parts[3] or "", _literal(parts[4])
    number = abs(Decimal(cell_text(value))) * (100 if "%" in re.sub(r'"[^"]*"|\\.', "", layout) else 1)
    rounded = number.quantize(Decimal(10) ** -len(decimals), context=Context(prec=400, rounding=ROUND_HALF_UP))
    whole, _, fraction = format(rounded, ",f" if "," in digits else "f").partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    shown = whole.zfill(digits.count("0")) + (f".{fraction}" if fraction else "")
    return ("-" if value < 0 else "") + f"{before}{shown}{after}".strip()


def _literal(layout: str) -> str:
    """The text that a piece of a format prints: quoted words and currency signs, but no padding or colours."""
    return re.sub(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].', r"\1\2\3", layout)


def _date(value: datetime, layout: str) -> str:
    parts = _DATE_PART.findall(layout)
    codes = [part.lower() for part in parts]
    hour = (value.hour % 12 or 12) if "am/pm" in codes else value.hour
    shown = {"yy": f"{value:%y}", "yyyy": str(value.year), "am/pm": "AM" if value.hour < 12 else "PM"}
    shown |= {"mmm": f"{value:%b}", "mmmm": f"{value:%B}", "ddd": f"{value:%a}", "dddd": f"{value:%A}"}
    text, last = "", ""
    for position, (part, code) in enumerate(zip(parts, codes, strict=True)):
        minutes = last == "h" or "".join(codes[position + 1 : position + 3]).startswith(":s")
        numbers = {"d": value.day, "m": value.minute if minutes else value.month, "h": hour, "s": value.second}
        if code in shown:
            text += shown[code]
        else:
            text += f"{numbers[code[0]]:0{min(len(code), 2)}}" if code[0] in numbers else _literal(part)
        last = code[0] if code[0].isalpha() else last
    return text.strip()
