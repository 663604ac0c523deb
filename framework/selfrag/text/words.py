"""Normalising text into words, and lexical overlap."""

import itertools
import re
import string
import unicodedata

_ARTICLES = re.compile(r"\b(a|an|the)\b")
_FRAMING = frozenset(
    re.findall(
        r"\w+",
        "a about an and any are as at be been by can could did do does explain for from had has have how i if in is it "
        "its many me much my need of on or our please s should so tell that the their there these they this those to "
        "want was way we were what when where which who whom whose why will with would you your",
    )
)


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


def stems(text: str) -> set[str]:
    """The first five letters of each number, and of each word but the shortest: a rough match across inflections."""
    return {word[:5] for word in words(text) if len(word) > 3 or not (word.isascii() and word.isalpha())}


def keywords(text: str) -> list[str]:
    """Its distinct words in their order, less the little ones of English and those that only frame a question."""
    return [word for word in dict.fromkeys(words(text)) if word not in _FRAMING]


def coverage(part: str, whole: str) -> float:
    """The share of the word pairs of ``part`` (of its one word, if that is all) which occur in ``whole``."""
    ours, theirs = words(part), words(whole)
    if len(ours) < 2:
        return float(bool(ours) and ours[0] in theirs)
    known = set(itertools.pairwise(theirs))
    return sum(pair in known for pair in itertools.pairwise(ours)) / (len(ours) - 1)
