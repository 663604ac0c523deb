"""Phrase matching that ignores case, spacing, punctuation and markup."""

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
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the and or but if of in on at to for from by with as is are was were be been it its this that these "
        "those do does did can could should would will has have had i you your we my what which who when where why "
        "how many much there s t",
    )
)


def plain_words(text: str) -> Words:
    """Lower-case words. Unlike in the metrics, "64,000" and "1.2" are one word each, and match neither "64" nor "2"."""
    if "](" in text or "<" in text or "&" in text:
        text = html.unescape(_TAG.sub(" ", _LINK_TARGET.sub(" ", text)))
    return tuple(_WORD.findall(_INSIDE_WORDS.sub("", unicodedata.normalize("NFKC", text)).casefold()))


def content_words(words: Words) -> frozenset[str]:
    """The words that are not stop words, or all of them if every one is."""
    return frozenset(words) - _STOP_WORDS or frozenset(words)


def ngrams(words: Sequence[str], size: int) -> Iterator[Words]:
    """Every sequence of ``size`` consecutive words."""
    return zip(*(words[start:] for start in range(size)), strict=False)


def contains(whole: Words, part: Words) -> bool:
    """Whether ``part`` occurs at word boundaries, however it is spaced: "e-mail" contains "email", but not "mai"."""
    letters, part_letters = "".join(whole), "".join(part)
    if not part_letters or part_letters not in letters:
        return False
    if any(char.isdigit() for char in part_letters) and len(part) < 4:
        return part in ngrams(whole, len(part))  # "1 2" is not "12"
    edges, length = {0}, 0
    for word in whole:
        edges.add(length := length + len(word))
    return any(start + len(part_letters) in edges and letters.startswith(part_letters, start) for start in edges)


def covered(part: Words, whole: Words) -> frozenset[int]:
    """The positions of the words of ``part`` that lie in a trigram which ``whole`` has too."""
    if contains(whole, part):
        return frozenset(range(len(part)))
    trigrams = set(ngrams(whole, 3))
    return frozenset(
        start + step for start, trigram in enumerate(ngrams(part, 3)) if trigram in trigrams for step in range(3)
    )
