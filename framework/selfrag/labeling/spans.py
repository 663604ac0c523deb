"""Choosing answers for written questions. Left to itself a small writer asks only for names and numbers."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

# Words after which a phrase that answers a question tends to begin.
_LEADS = frozenset(
    [
        "is",
        "are",
        "was",
        "were",
        "be",
        "been",
        "by",
        "with",
        "to",
        "that",
        "as",
        "in",
        "of",
        "for",
        "from",
        "at",
        "on",
        "include",
        "includes",
        "including",
        "because",
        "through",
        "using",
        "use",
        "uses",
        "via",
        "called",
        "than",
        "when",
        "if",
        "can",
        "may",
        "will",
        "must",
        "shall",
        "has",
        "have",
        "had",
    ]
)
# The median words of an answer where no real one shows it, and the spread of their logarithm.
_MEDIAN_WORDS = {"short": 12, "long": 45}
_SPREAD = 0.8
_SENTENCE_WORDS = range(8, 61)


@dataclass(frozen=True)
class Span:
    answer: str
    context: str


def draw_length(real: Sequence[int], style: str, rng: random.Random) -> int:
    return rng.choice(real) if real else max(round(_MEDIAN_WORDS[style] * rng.lognormvariate(0, _SPREAD)), 1)


def choose_span(sentences: Sequence[str], length: int, rng: random.Random) -> Span | None:
    """A phrase or a run of sentences of about ``length`` words, if any sentence reads as prose."""
    usable = [index for index, sentence in enumerate(sentences) if _is_prose(sentence)]
    if not usable:
        return None
    first = rng.choice(usable)
    words = sentences[first].split()
    if length < 0.8 * len(words):
        starts = [i for i in range(3, len(words)) if words[i - 1].lower() in _LEADS and words[i].lower() not in _LEADS]
        ends = [i + 1 for i, word in enumerate(words) if word[-1] in ",;:." or i == len(words) - 1]
        if phrases := [(start, end) for start in starts for end in ends if start < end]:
            start, end = min(phrases, key=lambda phrase: abs(phrase[1] - phrase[0] - length))
            answer = " ".join(words[start:end]).rstrip(",;:.")
            return Span(answer, sentences[first]) if re.search(r"[^\W_]{2}", answer) else None
    last = first + 1
    while last < len(sentences) and len(" ".join(sentences[first : last + 1]).split()) <= 1.2 * length:
        last += 1
    text = " ".join(sentences[first:last])
    return Span(text, text)


def _is_prose(sentence: str) -> bool:
    """Code, tables and reference lists make no sensible questions."""
    words = sentence.split()
    plain = sum(word.strip(",.;:()").isalpha() for word in words)
    return len(words) in _SENTENCE_WORDS and plain >= 0.75 * len(words) and "|" not in sentence and sentence[-1] != "?"
