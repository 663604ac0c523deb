"""Normalising text into words, and lexical overlap."""

import itertools
import re
import string
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

from selfrag.text.analyzer import ENGLISH_STOPWORDS, QUERY_STOPWORDS, build_analyzer, clean

_ARTICLES = re.compile(r"\b(a|an|the)\b")
_QUESTION_WORDS = re.compile(rf"\b(?:{QUERY_STOPWORDS.replace(' ', '|')})\b", re.IGNORECASE)
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a about an and any are as at be been by can could did do does explain for from had has have how i if in is it "
        "its many me much my need of on or our please s should so tell that the their there these they this those to "
        "want was way we were what when where which who whom whose why will with would you your",
    )
)


@lru_cache(maxsize=16384)
def normalise(text: str) -> str:
    """SQuAD's normal form, with Unicode punctuation dropped too. A text of articles alone, such as "A", is kept."""
    folded = unicodedata.normalize("NFKC", text).lower()
    bare = "".join(c for c in folded if c not in string.punctuation and not unicodedata.category(c).startswith("P"))
    return " ".join(_ARTICLES.sub(" ", bare).split() or bare.split())


def words(text: str) -> list[str]:
    """Lower-case runs of letters, digits and the marks that go with them."""
    if text.isascii():
        return re.findall(r"[a-z0-9]+", text.lower())
    folded = unicodedata.normalize("NFKC", text).lower()
    return "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in folded).split()


def terms(text: str) -> set[str]:
    """The English stems that the index would search for: no stopwords, and no question words but such as "WHO"."""
    return set(_terms(text))


@lru_cache(maxsize=16384)
def _terms(text: str) -> frozenset[str]:
    kept = _QUESTION_WORDS.sub(lambda word: word[0] if len(word[0]) > 1 and word[0].isupper() else "", clean(text))
    return frozenset(_english_analyzer()(kept))


@cache
def _english_analyzer() -> Callable[[str], list[str]]:
    return build_analyzer("english", ENGLISH_STOPWORDS.split()).analyze


def stems(text: str) -> set[str]:
    """Five-letter prefixes, without ASCII words of up to three letters. Use ``terms`` for anything new.

    Stored calibrations and studies were fitted on these.
    """
    return {word[:5] for word in words(text) if len(word) > 3 or not (word.isascii() and word.isalpha())}


def keywords(text: str) -> list[str]:
    """The distinct words of ``text`` in order, without English stop words and question words."""
    return [word for word in dict.fromkeys(words(text)) if word not in _STOP_WORDS]


def coverage(part: str, whole: str) -> float:
    """The share of the word bigrams of ``part`` that occur in ``whole``. A single word is looked up by itself."""
    part_words, whole_words = words(part), words(whole)
    if len(part_words) < 2:
        return float(bool(part_words) and part_words[0] in whole_words)
    bigrams = set(itertools.pairwise(whole_words))
    return sum(pair in bigrams for pair in itertools.pairwise(part_words)) / (len(part_words) - 1)
