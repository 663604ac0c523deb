"""The numbers, dates and names of a sentence that its passage lacks.

A false alarm costs a right answer, so a passage is read generously. There is no dictionary, so the capital that opens a
sentence makes no name.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from selfrag.text.analyzer import clean
from selfrag.text.dates import MONTHS, WEEKDAYS, Date, calendar_words, dates_in
from selfrag.text.numbers import Number, numbers_in, stated_values
from selfrag.text.words import terms

_DASHES = str.maketrans("−‐‑‒–—’‘⁄", "------''/")
_LIST_MARKER = re.compile(
    r"(?:^|(?<=[.:;!?] )|(?<=\n))[ *]*(?:\(?\d{1,2}[.)](?=[ *]+\S)|step \d{1,2}[:.])|\(\d\)(?= \w)|\[\d{1,2}\]", re.I
)
_TOKENISED = re.compile(r"\b\d+(?:(?: , \d{3})*(?: \. \d+)|(?: , \d{3})+)\b", re.ASCII)
_DENIAL = re.compile(r"\W*no(?:\s*[,.;:!—–-]| (?:you|it|they|we|there|that)\b)", re.IGNORECASE)
_MEASURE = re.compile(r"[ -](minute|hour|day|night|week|month|year|euro|dollar|pound|percent|mile|met(?:re|er))\b")
# The rest of a sentence that counts what it goes on to list: "three sizes: small, medium and large".
_LISTING = re.compile(r"[^:.,]*(?::| are | were )(.*)", re.DOTALL)
_WORD = re.compile(r"[^\W_]+")
_NAME_WORD = re.compile(r"(?<![^\W_])(?:(?:[A-Z]\.){2,}|[^\W\d_][^\W_]*)")
_OPENING = re.compile(r"(?:^|[.!?:;\n•|]|\s-)[\W_]*$|[\"“(]$")
# "Italy" and "Italian" name one thing.
_DEMONYM = re.compile(r"(?<=\w{4})(?:ean|ian|an|ese|ish|ia|[aeiy])s?$")
_NO_NAMES = frozenset(("yes", "no", "not", "ok", "am", "pm", "passage", "document", "mr", "mrs", "ms", "dr"))
_SYNONYMS = {
    "$": "usd",
    "€": "eur",
    "£": "gbp",
    "°f": "fahrenheit",
    "°c": "celsius",
    "gigabyte": "gb",
    "megabyte": "mb",
}
_LONGEST_ACRONYM = 8


@dataclass(frozen=True, slots=True)
class Mention:
    text: str
    kind: Literal["number", "date", "name"]


@dataclass(frozen=True, slots=True)
class _Evidence:
    text: str  # in lower case
    values: frozenset[Decimal]
    dates: tuple[Date, ...]
    calendar: frozenset[str]
    names: frozenset[str]
    initials: tuple[str, str]  # of all words, and of those that are not stopwords


def ungrounded(sentence: str, passage_content: str) -> list[Mention]:
    """The numbers, dates and names in ``sentence`` that the passage does not state in any form, each once."""
    return list(_ungrounded(sentence, passage_content))


@lru_cache(maxsize=65536)
def unsupported_mentions(sentence: str, passage_content: str, question: str) -> tuple[Mention, ...]:
    """``ungrounded``, except that a denial may repeat the question's number or date: "No, not for five hours"."""
    missing = _ungrounded(sentence, passage_content)
    if missing and _DENIAL.match(sentence):
        unasked = _ungrounded(sentence, question)
        return tuple(mention for mention in missing if mention.kind == "name" or mention in unasked)
    return missing


def lacking(mentions: tuple[Mention, ...]) -> str:
    """Say which words a passage lacks."""
    return "the passage lacks " + ", ".join(f'the {mention.kind} "{mention.text}"' for mention in mentions)


@lru_cache(maxsize=65536)
def _ungrounded(sentence: str, passage: str) -> tuple[Mention, ...]:
    evidence, missing = _evidence(passage), list[Mention]()

    def joined(number: re.Match[str]) -> str:
        digits = number[0].replace(" ", "")
        return digits if Decimal(digits.replace(",", "")) in evidence.values else number[0]

    rest = text = _LIST_MARKER.sub(" ", _TOKENISED.sub(joined, _plain(sentence)))
    for date in dates_in(text):
        written = text[date.start : date.end]
        # In "under 5 may enter" it is a verb.
        if rest[date.start : date.end] == written and (date.year or not re.search(r"\bmay\b", written)):
            rest = f"{rest[: date.start]}{'~' * len(written)}{rest[date.end :]}"
            missing += [] if _has_date(evidence, date) else [Mention(written, "date")]
    missing += (mention for number in numbers_in(rest) if (mention := _missing_number(rest, number, evidence)))
    return tuple(dict.fromkeys([*missing, *_missing_names(rest, evidence)]))


def _plain(text: str) -> str:
    """Without Markdown escapes, accents, typographic dashes and runs of spaces."""
    text = re.sub(r"\\(?=\W|_)", "", text)
    if not text.isascii():
        letters = unicodedata.normalize("NFD", clean(re.sub("(?=[¼-¾])", " ", text))).translate(_DASHES)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.sub(r"[^\S\n]+", " ", text)


@lru_cache(maxsize=4096)
def _evidence(passage: str) -> _Evidence:
    text = " ".join(_plain(passage).lower().split())
    words, calendar = _WORD.findall(text), calendar_words(text)
    names = {*words, *map("".join, pairwise(words)), *terms(text), *(_DEMONYM.sub("", word) for word in words)}
    names |= {*re.findall("[a-z]+", text), *(word[:3] for word in calendar)}
    names |= {name for sign, name in _SYNONYMS.items() if sign in text}
    initials = "".join(word[0] for word in words), "".join(word[0] for word in words if _stems(word))
    return _Evidence(text, stated_values(text), tuple(dates_in(text)), calendar, frozenset(names), initials)


@lru_cache(maxsize=65536)
def _stems(word: str) -> frozenset[str]:
    return frozenset(terms(word))


def _has_date(evidence: _Evidence, date: Date) -> bool:
    def is_stated(day: tuple[str, int]) -> bool:
        years = {other.year for other in evidence.dates if day in other.days}
        return bool(years) and (date.year in {None, *years} or (None in years and date.year in evidence.values))

    return (any if date.numeric else all)(map(is_stated, date.days))


def _missing_number(text: str, number: Number, evidence: _Evidence) -> Mention | None:
    before, written, after = text[: number.start], text[number.start : number.end], text[number.end :]
    if re.search(r"(?:[\w,] |\()-$", before) and not re.search(r"\d\S* -$", before) and written[0].isdigit():
        return None if -number.value in evidence.values else Mention(f"-{written}", "number")
    in_a_name = re.search(r"[A-Za-z]\d*$", before)
    if number.value in evidence.values or in_a_name or _states_no_quantity(written.lower(), number, after, evidence):
        return None
    return Mention(written, "number")


def _states_no_quantity(word: str, number: Number, after: str, evidence: _Evidence) -> bool:
    """Whether a number word is a pronoun, orders the steps of an answer, or counts the sentence's own list."""
    if word == "one":
        measure = _MEASURE.match(after)
        return not measure or bool(re.search(rf"\b(?:an?|per|each|every) {measure[1]}\b", evidence.text))
    if word in ("first", "second") or (word.endswith(("third", "th")) and re.match(r",|[ -]part(?:y|ies)", after)):
        return True
    listing = _LISTING.match(after) if word.isalpha() else None
    return (
        listing is not None and len(re.split(r"[,;] (?:and |or )?| and | or |\n", listing[1].strip())) == number.value
    )


def _missing_names(text: str, evidence: _Evidence) -> Iterator[Mention]:
    runs: list[list[re.Match[str]]] = []
    for word in _NAME_WORD.finditer(text):
        if word[0].islower() and word[0].isalpha():
            continue
        if runs and re.fullmatch(r"[ -]| (?:of|and|for|&) (?:the )?", text[runs[-1][-1].end() : word.start()]):
            runs[-1].append(word)
        else:
            runs.append([word])
    for run in runs:
        names, abbreviated = [], _abbreviated(run, evidence)
        for word in run:
            opens = word[0].istitle() and word[0].isalpha() and _OPENING.search(text, 0, word.start())
            if opens or word in abbreviated:
                continue
            if (calendar := word[0].lower().removesuffix("s")) in (*MONTHS, *WEEKDAYS):
                if calendar not in evidence.calendar:
                    yield Mention(word[0], "date")
            elif not _has_name(evidence, word[0], text[word.end() :]):
                names.append(word)
        if names:
            yield Mention(text[names[0].start() : names[-1].end()], "name")


def _abbreviated(run: list[re.Match[str]], evidence: _Evidence) -> set[re.Match[str]]:
    """The words of a name that the passage gives as an acronym, or as one word."""
    words, found = [word for word in run if _stems(word[0].lower())], set()
    for start in range(len(words)):
        for end in range(start + 2, min(start + _LONGEST_ACRONYM, len(words)) + 1):
            spelled = [word[0].lower() for word in words[start:end]]
            acronym = "".join(word[0] for word in spelled)
            if "".join(spelled) in evidence.names or (acronym in evidence.names and _stems(acronym.upper())):
                found.update(words[start:end])
    return found


def _has_name(evidence: _Evidence, word: str, after: str) -> bool:
    word = word.replace(".", "")
    name, acronym = word.lower(), word.removesuffix("s")
    stems = _stems(word if len(word) > 1 else name)
    if not stems or len(name) == 1 or name in _NO_NAMES:
        return True
    compound = re.match(r"-(\w+)", after)
    forms = {name, name.removesuffix("s"), f"{name}s", _DEMONYM.sub("", name), *stems}
    if not evidence.names.isdisjoint(forms) or (compound and name + compound[1].lower() in evidence.names):
        return True
    is_acronym = acronym.isupper() and len(acronym) <= _LONGEST_ACRONYM
    return is_acronym and any(acronym.lower() in initials for initials in evidence.initials)
