"""Working out a sum that the generator has written down. Small models read arithmetic far better than they do it."""

import operator
import re
from fractions import Fraction

_NUMBER = r"-?\d{1,15}(?:\.\d{1,15})?"
_SUM = re.compile(rf"({_NUMBER}) ?([-+*/]) ?({_NUMBER}) ?=")
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def worked_out(text: str, request: str) -> str:
    """The text, with its result if it is a sum such as "12 + 7 =". Empty if that is not the sum that was asked."""
    if not re.fullmatch(r"[-+*/\d.,() ]+=[-\d. ]*", text):
        return text
    found = _SUM.match(text)
    asked = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", request))
    if not found or sorted(asked) != sorted(found[n].lstrip("-") for n in (1, 3)):
        return ""
    left, sign, right = found.groups()
    if sign == "/" and not Fraction(right):
        return f"{left} / {right} is undefined."
    value = _OPERATIONS[sign](Fraction(left), Fraction(right))
    return f"{left} {sign} {right} = {value if value.denominator == 1 else format(float(value), '.10g')}"
