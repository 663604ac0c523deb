"""Choosing answers for written questions. Left to itself a small writer asks only for names and numbers."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

# Words after which a phrase that answers a question tends to begin.
_LEADS = frozenset(
    re.split(
        " ",
        "is are was were be been by with to that as in of for from at on include includes including because through "
        "using use uses via called than when if can may will must shall has have had",
    )
)
# The median words of an answer where no real one shows it, and the spread of their logarithm.
_MEDIAN_WORDS = {"short": 12, "long": 45}
_SPREAD = 0.8
_SENTENCE_WORDS = range(8, 61)


@dataclass(frozen=True)
class Span:
    answer: str
    context: str
    focus: str  # what the writer is told the answer is: shown whole sentences, it asks about nothing in particular


def draw_length(real: Sequence[int], style: str, rng: random.Random) -> int:
    return rng.choice(real) if real else max(round(_MEDIAN_WORDS[style] * rng.lognormvariate(0, _SPREAD)), 1)


def choose_span(sentences: Sequence[str], length: int, rng: random.Random) -> Span | None:
    """A phrase or a run of sentences of about ``length`` words, if any sentence reads as prose."""
    usable = [index for index, sentence in enumerate(sentences) if is_prose(sentence)]
    if not usable:
        return None
    first = rng.choice(usable)
    size = len(sentences[first].split())
    if length < 0.8 * size and (phrase := _phrase(sentences[first], length)):
        return Span(phrase, sentences[first], phrase)
    text = run_of_sentences(sentences, first, length)
    return Span(text, text, _phrase(sentences[first], size // 2) or sentences[first])


def run_of_sentences(sentences: Sequence[str], first: int, length: int) -> str:
    """The sentence at ``first``, and those after it up to about ``length`` words."""
    last = first + 1
    while last < len(sentences) and len(" ".join(sentences[first : last + 1]).split()) <= 1.2 * length:
        last += 1
    return " ".join(sentences[first:last])


def _phrase(sentence: str, length: int) -> str:
    """The phrase nearest to ``length`` words that starts after a leading word and ends at punctuation."""
    words = sentence.split()
    starts = [i for i in range(3, len(words)) if words[i - 1].lower() in _LEADS and words[i].lower() not in _LEADS]
    ends = [i for i in range(1, len(words) + 1) if i == len(words) or words[i - 1][-1] in ",;:." or words[i][0] in "(["]
    phrases = (" ".join(words[start:end]).rstrip(",;:. ") for start in starts for end in ends if start < end)
    whole = [
        p for p in phrases if re.search(r"[^\W_]{2}", p) and all(p.count(a) == p.count(b) for a, b in ("()", "[]"))
    ]
    return min(whole, key=lambda phrase: abs(len(phrase.split()) - length), default="")


def is_prose(sentence: str) -> bool:
    """Code, tables and reference lists make no sensible questions."""
    words = sentence.split()
    plain = sum(word.strip(",.;:()").isalpha() for word in words)
    return (
        len(words) in _SENTENCE_WORDS
        and plain >= 0.75 * len(words)
        and "|" not in sentence
        and sentence[-1] != "?"
        and sentence.count("(") == sentence.count(")")
    )
