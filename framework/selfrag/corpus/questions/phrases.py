"""Text as words that survive a change of case, spacing, punctuation or markup."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence

Words = tuple[str, ...]

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # scripts without spaces: each character counts as a word
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+(?:(?<=\d)\.\d+)*|[{_UNSPACED}]")
_INSIDE_WORDS = re.compile(r"[\u200b-\u200d\u2060]|\xad\s*|,(?<=\d,)(?=\d{3}(?!\d))")
_LINK_TARGET = re.compile(r"\]\([^()\s]*(?: \"[^\"]*\")?\)")
_TAG = re.compile(r"</?(?:a|b|i|u|p|br|em|strong|code|span|div|li|ul|ol|sub|sup|omitted)\b[^<>]*>")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a an the and or but if of in on at to for from by with as is are was were be been it its this that these "
        "those do does did can could should would will has have had i you your we my what which who when where why "
        "how many much there s t",
    )
)


def plain_words(text: str) -> Words:
    """Lower-case words. Unlike those of the metrics, "64,000" and "1.2" are one each, so neither holds "64" or "2"."""
    if "](" in text or "<" in text or "&" in text:
        text = html.unescape(_TAG.sub(" ", _LINK_TARGET.sub(" ", text)))
    return tuple(_WORD.findall(_INSIDE_WORDS.sub("", unicodedata.normalize("NFKC", text)).casefold()))


def telling(words: Words) -> frozenset[str]:
    """The words that say something, or all of them if none does."""
    return frozenset(words) - _COMMON or frozenset(words)


def grams(words: Sequence[str], size: int) -> Iterator[Words]:
    """Every run of ``size`` words."""
    return zip(*(words[start:] for start in range(size)), strict=False)


def holds(whole: Words, part: Words) -> bool:
    """Whether ``part`` is a run of whole words, however they are spaced: "e-mail" holds "email", but not "mai"."""
    letters, wanted = "".join(whole), "".join(part)
    if not wanted or wanted not in letters:
        return False
    if any(char.isdigit() for char in wanted) and len(part) < 4:
        return part in grams(whole, len(part))  # "1 2" is not "12"
    edges, length = {0}, 0
    for word in whole:
        edges.add(length := length + len(word))
    return any(start + len(wanted) in edges and letters.startswith(wanted, start) for start in edges)


def covered(part: Words, whole: Words) -> frozenset[int]:
    """The positions of the words of ``part`` that lie in a run of three which ``whole`` has too."""
    if holds(whole, part):
        return frozenset(range(len(part)))
    known = set(grams(whole, 3))
    return frozenset(start + step for start, run in enumerate(grams(part, 3)) if run in known for step in range(3))
