"""Hard negatives for IsSup: a true English text with one fact changed."""

import random
import re
from collections.abc import Callable, Sequence

from selfrag.text.table_rows import other_cells
from selfrag.text.units import other_units

_NUMBER = re.compile(r"(?<![\w.,-])\d+(?![\w-])")
_COUNTS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "twenty", "thirty", "sixty")
_COUNT = re.compile(rf"\b({'|'.join(_COUNTS)})\b")
# A word with a capital in it, other than at a sentence's start, or one with a second capital anywhere.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w-]{2,}|\b[A-Za-z][a-z\d]*[A-Z][\w-]+")
_NEGATION = re.compile(r" (?:not|never)\b|(?<=\bcan)not\b|(?<!\b(?:ca|wo))n't\b")
_AUXILIARY = re.compile(r"\b(?:is|are|was|were|can|could|may|must|shall|should|will|would)\b")
_OPPOSITES = {
    word: other
    for pair in [
        "increase decrease",
        "increased decreased",
        "increases decreases",
        "higher lower",
        "more less",
        "before after",
        "with without",
        "enable disable",
        "positive negative",
        "high low",
        "large small",
        "maximum minimum",
        "most few",
        "first last",
        "all no",
        "long short",
    ]
    for word, other in (pair.split(), pair.split()[::-1])
}
_OPPOSITE = re.compile(rf"\b({'|'.join(_OPPOSITES)})\b")


def perturbations(text: str, passage: str, elsewhere: str, rng: random.Random) -> dict[str, str]:
    """Return ``text`` with a "number", "entity", "negation", "unit" or table "row" changed, by kind.

    A kind is left out if the text offers no such change, or if ``passage`` contains the result. Replacement entities
    are drawn from the text ``elsewhere``.
    """
    names = sorted({name for name in _NAME.findall(elsewhere) if name.lower() not in passage.lower()})
    changed = {
        "number": _swap(_NUMBER, text, lambda old: _other_number(old, rng), rng)
        or _swap(_COUNT, text, lambda old: rng.choice([count for count in _COUNTS if count != old]), rng),
        "entity": _swap(_NAME, text, lambda _: rng.choice(names), rng) if names else "",
        "negation": _swap(_NEGATION, text, lambda _: "", rng)
        or _swap(_AUXILIARY, text, lambda old: f"{old} not", rng)
        or _swap(_OPPOSITE, text, _OPPOSITES.__getitem__, rng),
        "unit": _replace_one(text, other_units(text), rng),
        "row": _replace_one(text, other_cells(text, passage), rng),
    }
    return {kind: new for kind, new in changed.items() if new and new != text and new not in passage}


def _swap(pattern: re.Pattern[str], text: str, change: Callable[[str], str], rng: random.Random) -> str:
    if not (matches := list(pattern.finditer(text))):
        return ""
    match = rng.choice(matches)
    return text[: match.start()] + change(match[0]) + text[match.end() :]


def _replace_one(text: str, options: Sequence[tuple[int, int, list[str]]], rng: random.Random) -> str:
    if not options:
        return ""
    start, end, replacements = rng.choice(options)
    return text[:start] + rng.choice(replacements) + text[end:]


def _other_number(old: str, rng: random.Random) -> str:
    """A different number of the same length, so that its shape gives nothing away."""
    index = len(old) - 1 if len(old) == 4 else 0  # a year stays a likely year
    digit = rng.choice([digit for digit in "123456789" if digit != old[index]])
    return old[:index] + digit + old[index + 1 :]
