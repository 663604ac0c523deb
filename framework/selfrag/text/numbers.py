"""The numbers in a text, by their value, whether they are in digits or in English words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
SPELLED = {
    **{word: n for n, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())},
    **{w: n for n, w in enumerate(f"{_ORDINALS} fifteenth sixteenth seventeenth eighteenth nineteenth".split(), 1)},
    **{form: 10 * n for n, word in enumerate(_TENS.split(), 2) for form in (word, f"{word[:-1]}ieth")},
    **{"twice": 2, "thrice": 3},
}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SUFFIXES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9}
# Words that state a number without being one.
_IMPLIED = {
    **dict.fromkeys(("once", "single"), (1,)),
    **dict.fromkeys(("both", "pair", "couple", "double", "doubled", "doubles"), (2,)),
    **{"triple": (3,), "half": (0.5, 50), "quarter": (0.25, 25), "noon": (12,), "midday": (12,), "midnight": (12,)},
    **{"decade": (10,), "century": (100,), "fortnight": (2, 14), "free": (0,)},
}


def _either(words: Iterator[str] | dict[str, int]) -> str:
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


_DIGIT_WORD, _SCALE = _either(word for word, n in SPELLED.items() if 0 < n < 10), _either(SCALES)
_SMALL = rf"(?:(?:{_TENS.replace(' ', '|')})(?: ?- ?| ){_DIGIT_WORD}|{_either(SPELLED)})\b"
_DIGITS = r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.)])\.\d+"
_NUMBER = re.compile(
    rf"(?P<digits>{_DIGITS})(?::00\b)?(?P<scale>(?:[ -]{_SCALE}\b)*)"
    rf"|\b(?:{_SMALL}|{_SCALE}\b)(?:[ -]{_SCALE}\b(?:(?: and)? {_SMALL})?)*",
    re.IGNORECASE | re.ASCII,
)
_TOKENISED = re.compile(r"(?<=\d) ?(,) ?(?=\d{3}\b)|(?<=\d) (\.) ?(?=\d)|(?<=\d)(\.) (?=\d)|(?<=\d) (?=\d{3}\b)")
_BELOW_ZERO = re.compile(r"(?:- ?|minus |negative )[$€£]?(\d[\d,]*(?:\.\d+)?)|(\d+)(?: ?\S+)? below", re.ASCII)


@dataclass(frozen=True, slots=True)
class Number:
    start: int
    end: int
    value: Decimal


def numbers_in(text: str) -> Iterator[Number]:
    """Each number, without its sign."""
    for found in _NUMBER.finditer(text):
        total, group = Decimal(0), Decimal((found["digits"] or "0").replace(",", ""))
        for word in re.findall("[a-z]+", found[0].lower()):
            if word in SCALES:
                group = (group or Decimal(1)) * SCALES[word]
                total, group = (total + group, Decimal(0)) if SCALES[word] >= 1000 else (total, group)
            else:
                group += SPELLED.get(word, 0)
        yield Number(*found.span(), total + group)


def stated_values(text: str) -> frozenset[Decimal]:
    """Every value that a lower-case text can be read to state. Where it is ambiguous, each reading counts."""
    joined = _TOKENISED.sub(lambda gap: gap[1] or gap[2] or gap[3] or ",", text)
    values = {number.value for reading in {text, joined} for number in numbers_in(reading)}
    for digits, suffix in re.findall(rf"({_DIGITS}) ?({_either(_SUFFIXES)})\b", joined, re.ASCII):
        values.add(Decimal(digits.replace(",", "")) * _SUFFIXES[suffix])
    for low, high, scale in re.findall(rf"(\d+(?:\.\d+)?)(?: ?(?:-|to|and|or) ?(\d+(?:\.\d+)?))? ({_SCALE})", joined):
        values |= {Decimal(low), Decimal(low) * SCALES[scale], Decimal(high or low)}
    values |= {-Decimal((signed or below).replace(",", "")) for signed, below in _BELOW_ZERO.findall(joined)}
    values |= {Decimal(n) for word in re.findall("[a-z]+", text) for n in _IMPLIED.get(word, ())}
    values |= {Decimal(century + year) for century, year in re.findall(r"\b(\d\d)\d\d ?[-/] ?(\d\d)\b", text)}
    values |= {Decimal(decade) for decade in re.findall(r"\b\d\d(\d0)s\b", text)}
    values |= {100 * (Decimal(nth) - 1) for nth in re.findall(r"\b(\d\d?)(?:st|nd|rd|th)[ -]+centur", text)}
    values |= {Decimal(hour) - 12 for hour in re.findall(r"\b(1[3-9]|2[0-4]) ?: ?\d\d\b", text)}
    values |= {Decimal(hour) + 12 for hour in re.findall(r"\b(\d\d?)(?::\d\d)? ?p\.? ?m\b", text)}
    return frozenset(values)
