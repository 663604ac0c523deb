"""The dates in an English text, in whatever order and form they are written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from selfrag.text.numbers import SPELLED

MONTHS = tuple(
    re.findall(r"\w+", "january february march april may june july august september october november december")
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_MONTH = rf"(?:{'|'.join(MONTHS)}|sept|{'|'.join(month[:3] for month in MONTHS)})\b"
_WEEKDAY = rf"(?:{'s?|'.join(WEEKDAYS)}s?|tues|thurs?|{'|'.join(day[:3] for day in WEEKDAYS)})\b"
_ORDINALS = "|".join(word for word in SPELLED if word.endswith(("st", "ond", "rd", "th")))
_DAY = rf"(?:(?:3[01]|[12]\d|0?[1-9])(?: ?(?:st|nd|rd|th))?(?![:.,]\d)|(?:(?:twenty|thirty)[ -])?(?:{_ORDINALS}))\b"
_DAYS = rf"(?P<days>{_DAY}(?: ?(?:-+|to|and|or|through|until) ?(?:the )?{_DAY})?)"
_YEAR = r"(?:\.?(?: ?,| of)? (?P<year>\d{4})\b)?"
_WRITTEN = (
    re.compile(rf"\b(?P<month>{_MONTH})(?: ?\.)? (?:the )?{_DAYS}(?! (?:of )?{_MONTH}){_YEAR}", re.I | re.A),
    re.compile(rf"\b{_DAYS}(?: of |[ -])(?P<month>{_MONTH}){_YEAR}", re.I | re.A),
)
_NUMERIC = re.compile(r"\b(?:(\d{4})[-/](\d\d?)[-/](\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4}))(?!\d)", re.ASCII)
_SETS_OF_DAYS = {
    r"weekday|(?:working|business) day": WEEKDAYS[:5],
    r"weekend": WEEKDAYS[5:],
    r"daily|(?:every|each|any) day|(?:seven|7) days a week|24/7": WEEKDAYS,
}


@dataclass(frozen=True, slots=True)
class Date:
    """``days`` holds (month, day) pairs: both ends of a range, or both readings of a ``numeric`` 1/5/2020."""

    start: int
    end: int
    days: frozenset[tuple[str, int]]
    year: int | None
    numeric: bool = False


def dates_in(text: str) -> Iterator[Date]:
    """The dates that name a day of a month. They may overlap, as in "1 May 2 June"."""
    for found in (found for pattern in _WRITTEN for found in pattern.finditer(text)):
        month = _in_full(found["month"].lower(), MONTHS)
        days = frozenset((month, _day(day.lower())) for day in re.findall(_DAY, found["days"], re.IGNORECASE))
        yield Date(*found.span(), days, int(found["year"]) if found["year"] else None)
    for found in _NUMERIC.finditer(text):
        first, second, third = (int(part) for part in found.groups() if part)
        year, pairs = (first, [(second, third)]) if found[1] else (third, [(first, second), (second, first)])
        if days := frozenset((MONTHS[month - 1], day) for month, day in pairs if 1 <= month <= 12):
            yield Date(*found.span(), days, year, numeric=True)


def calendar_words(text: str) -> frozenset[str]:
    """The months and weekdays that a lower-case text names or spans, as "Mon-Fri" spans Tuesday."""
    named = {month for date in dates_in(text) for month, _ in date.days}
    for pattern, names in ((_MONTH, MONTHS), (_WEEKDAY, WEEKDAYS)):
        named |= {_in_full(word, names) for word in re.findall(rf"\b{pattern}", text)}
        for ends in re.findall(rf"\b({pattern})\.? ?(?:-+|to|through|until) ?({pattern})", text):
            first, last = (names.index(_in_full(end, names)) for end in ends)
            named.update((names * 2)[first : first + (last - first) % len(names)])
    return frozenset(named.union(*(days for cue, days in _SETS_OF_DAYS.items() if re.search(cue, text))))


def _in_full(word: str, names: tuple[str, ...]) -> str:
    return next(name for name in names if name[:3] == word[:3])


def _day(text: str) -> int:
    digits = re.match(r"\d+", text)
    return int(digits[0]) if digits else sum(SPELLED[word] for word in re.findall("[a-z]+", text))
