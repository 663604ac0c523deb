"""What an English text states, as far as its words show: stems, numbers, and which of them are negated."""

import re
from dataclasses import dataclass
from functools import lru_cache

from selfrag.text.analyzer import build_analyzer, clean
from selfrag.text.numbers import numbers_in
from selfrag.text.words import keywords, words

_stem = build_analyzer("english", ()).analyze
_NEGATION = re.compile(r"\b(?:not(?! only| just)|no(?! more than| less than)|never|nor|neither|none|cannot)\b")
_CLAUSE_END = re.compile(r"[.,;:!?()]|\b(?:but|however|because|although|while|unless|if|so)\b")
_FILLER = frozenset(
    keywords(
        "also after all approximately around based being both called each either even generally he her him his include "
        "included includes including into just known like may might must often other passage passages own refer refers "
        "referred she some such than them then through typically us use used using usually very according"
    )
)
# How many content words a negation reaches.
_SCOPE = 3


@dataclass(frozen=True)
class Statement:
    """``affirmed`` and ``negated`` hold the stems of content words, and numbers in digits."""

    affirmed: frozenset[str]
    negated: frozenset[str]

    @property
    def terms(self) -> frozenset[str]:
        return self.affirmed | self.negated

    def denies(self, other: "Statement") -> bool:
        """Whether only one of the two negates anything that both speak of."""
        shared = self.terms & other.terms
        mine, theirs = self.negated & shared, other.negated & shared
        return bool(mine) != bool(theirs) and bool(mine - self.affirmed or theirs - other.affirmed)


def numbers(terms: frozenset[str]) -> frozenset[str]:
    return frozenset(term for term in terms if term[0].isdigit())


def names(text: str) -> frozenset[str]:
    """The terms of its capitalised words, less those that only begin a sentence."""
    found = re.findall(r"(?<=[\w,] )[A-Z][\w-]*|\b[A-Z][\w-]*(?= [A-Z])", text)
    return statement(", ".join(found)).terms


@lru_cache(16384)
def statement(text: str) -> Statement:
    plain = re.sub(r"\b(?:ca|wo|(\w+))n['’]t\b", r"\1 not", clean(text).lower()).replace("%", " percent")
    affirmed: set[str] = set()
    negated: set[str] = set()
    for clause in _CLAUSE_END.split(_in_digits(plain)):
        before, *after = map(_terms, _NEGATION.split(clause))
        affirmed.update(before, *(terms[_SCOPE:] for terms in after))
        negated.update(*(terms[:_SCOPE] for terms in after))
    return Statement(frozenset(affirmed), frozenset(negated))


def _terms(text: str) -> list[str]:
    return [stem for word in words(text) if keywords(word) and word not in _FILLER for stem in _stem(word)]


def _in_digits(text: str) -> str:
    """A decimal point is written "p", so that a number stays one word. "S3" and "30 second" hold no new number."""
    for number in reversed(list(numbers_in(text))):
        before, after = text[: number.start], re.sub(r"^(?:st|nd|rd|th)\b", "", text[number.end :])
        if not before[-1:].isalpha() and text[number.start : number.end] != "second":
            text = f"{before} {format(number.value.normalize(), 'f').replace('.', 'p')} {after}"
    return text
