"""What an English text states, as far as its words show: stems, numbers, and which of them are negated."""

import re
from dataclasses import dataclass
from functools import lru_cache

import tantivy

from selfrag.text.words import keywords, words

_STEMMER = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.raw()).filter(tantivy.Filter.stemmer("english")).build()
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_UNITS.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_SPELT = "|".join([*_VALUES, *_SCALES])
_NUMBER = re.compile(
    rf"(?<![\w.])(?:\d+(?:,\d{{3}})*(?:\.\d+)?|(?:{_SPELT})\b)"
    rf"(?:[ -](?:{'|'.join(_SCALES)})\b|(?:(?<=ty)[ -]|(?<=[dn]) |(?<=hundred) and )(?:{_SPELT})\b)*(?:st|nd|rd|th)?"
)
_NEGATION = re.compile(r"\b(?:not(?! only| just)|no(?! more than| less than)|never|nor|neither|none|cannot)\b")
_CLAUSE_END = re.compile(r"[;:!?()]|[.,](?!\d)|\b(?:but|however|because|although|while|unless|if|so)\b")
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


@lru_cache(16384)
def statement(text: str) -> Statement:
    plain = re.sub(r"\b(?:ca|wo|(\w+))n['’]t\b", r"\1 not", text.lower()).replace("%", " percent")
    affirmed: set[str] = set()
    negated: set[str] = set()
    for clause in _CLAUSE_END.split(_NUMBER.sub(_in_digits, plain)):
        before, *after = map(_terms, _NEGATION.split(clause))
        affirmed.update(before, *(terms[_SCOPE:] for terms in after))
        negated.update(*(terms[:_SCOPE] for terms in after))
    return Statement(frozenset(affirmed), frozenset(negated))


def _terms(text: str) -> list[str]:
    """A decimal point is written "p", so that the number stays one word."""
    ordinals = {word: str(value) for value, word in enumerate(_ORDINALS.split(), 1) if word != "second"}
    content = [word for word in words(text) if keywords(word) and word not in _FILLER]
    return [ordinals.get(word) or _STEMMER.analyze(word)[0] for word in content]


def _in_digits(match: re.Match[str]) -> str:
    total = group = 0.0
    for part in re.findall(rf"[\d.]+|\b(?:{_SPELT})\b", match[0].replace(",", "")):
        if part not in _SCALES:
            group += _VALUES[part] if part in _VALUES else float(part)
        elif _SCALES[part] < 1000:
            group = (group or 1) * _SCALES[part]
        else:
            total, group = total + (group or 1) * _SCALES[part], 0
    return f" {total + group:.15g} ".replace(".", "p")
