"""Numbers with their units of measurement."""

import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from selfrag.text.numbers import numbers_in

# The units of each dimension. A unit's first spelling is its name, and any spelling may take a plural "s".
_DIMENSIONS = {
    "time": "millisecond/ms second/sec minute/min hour/hr/h day week/wk month year/yr decade",
    "mass": "microgram/mcg/µg/μg/ug milligram/mg gram/g kilogram/kg/kilo ounce/oz pound/lb/£/gbp tonne/ton",
    "volume": "millilitre/milliliter/ml litre/liter/l teaspoon/tsp tablespoon/tbsp cup pint quart gallon",
    "length": "nanometre/nanometer/nm millimetre/millimeter/mm centimetre/centimeter/cm metre/meter "
    "kilometre/kilometer/km inch/inche foot/feet/ft yard mile",
    "money": "dollar/usd/$ euro/eur/€ pound cent yen/¥",
    "data": "byte kilobyte/kb/kib megabyte/mb/mib gigabyte/gb/gib terabyte/tb/tib",
    "temperature": "celsius/centigrade/°c fahrenheit/°f kelvin",
    "frequency": "hertz/hz khz mhz ghz",
    "electricity": "volt watt kilowatt/kw amp/ampere",
    "share": "percent/%",
}
_UNITS = {dimension: [unit.split("/") for unit in units.split()] for dimension, units in _DIMENSIONS.items()}
_NAMES = {spelling: unit[0] for units in _UNITS.values() for unit in units for spelling in unit}
_SPELLING = "|".join(map(re.escape, sorted(_NAMES, key=len, reverse=True)))
_AFTER = re.compile(rf"[ -]?(?:(?:business|working|calendar|degrees?) )?({_SPELLING})s?(?!\w)", re.IGNORECASE)
_RATE = re.compile(rf"(?: (?:per|a|an|each|every) | ?/ ?)({_SPELLING})\b| (hour|dai|week|month|year)ly\b", re.I)
_RANGE = re.compile(r" ?(?:[-–—]|to|or|and) ?")


@dataclass(frozen=True, slots=True)
class Quantity:
    """``unit`` and ``per`` are empty where none is written. The span takes in both."""

    start: int
    end: int
    value: Decimal
    unit: str
    per: str

    def differs_in_unit(self, other: "Quantity") -> bool:
        return any(a and b and a != b for a, b in ((self.unit, other.unit), (self.per, other.per)))

    def is_comparable(self, other: "Quantity") -> bool:
        """Whether their units measure the same thing."""
        return any({self.unit, other.unit} <= {unit[0] for unit in units} for units in _UNITS.values())


def other_units(text: str) -> list[tuple[int, int, list[str]]]:
    """The span of each unit that follows a number, and spellings of the other units of its dimension."""
    options = []
    for number in numbers_in(text):
        if (after := _AFTER.match(text, number.end)) and (name := _NAMES.get(after[1].lower())):
            units = next(units for units in _UNITS.values() if any(unit[0] == name for unit in units))
            # An abbreviation gives way to another, or the shape alone would give the change away.
            shortest = after[1].lower() != name
            others = [min(unit, key=len) if shortest else unit[0] for unit in units if unit[0] != name]
            options += [(*after.span(1), others)] if others else []
    return options


def quantities_in(text: str) -> list[Quantity]:
    """Both ends of a range, such as "5 to 10 minutes", have its unit."""
    quantities = []
    for number in numbers_in(text):
        start, end, unit, per = number.start, number.end, "", ""
        if text[start - 1 : start] in ("$", "€", "£", "¥"):
            start, unit = start - 1, _NAMES[text[start - 1]]
        elif after := _AFTER.match(text, end):
            end, unit = after.end(), _NAMES.get(after[1].lower(), "")
        if unit and (rate := _RATE.match(text, end)):
            end, per = rate.end(), _NAMES.get((rate[1] or rate[2]).lower(), "day")
        quantities.append(Quantity(start, end, number.value, unit, per))
    for index, (low, high) in enumerate(pairwise(list(quantities))):
        if not low.unit and _RANGE.fullmatch(text, low.end, high.start):
            quantities[index] = Quantity(low.start, low.end, low.value, high.unit, high.per)
    return quantities
