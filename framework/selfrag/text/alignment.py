"""Lexical alignment: whether one sentence of a passage ties an answer to its question."""

from functools import lru_cache

from selfrag.text.polarity import split_polarity
from selfrag.text.sentences import rough_sentences
from selfrag.text.words import terms


@lru_cache(maxsize=65536)
def alignment(question: str, answer: str, heading: str, passage: str) -> float:
    """From 0 to 1: for the best sentence, its share of the question's terms times its share of those the answer adds.

    The heading counts toward the first. An answer that only echoes its question scores 0, unless it says yes or no.
    """
    asked, (polarity, reason) = terms(question), split_polarity(answer)
    added = terms(reason) - asked
    if not asked or not (added or polarity):
        return 0.0
    topic = terms(heading)
    return max(
        (_share(asked, held | topic) * _share(added, held) for held in map(terms, rough_sentences(passage))),
        default=0.0,
    )


def _share(part: set[str], whole: set[str]) -> float:
    return len(part & whole) / len(part) if part else 1.0
