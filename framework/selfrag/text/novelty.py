"""The content words of a sentence that neither its passage nor its question has in any form."""

import re
from functools import lru_cache

from selfrag.text.analyzer import clean
from selfrag.text.words import terms

PREFIX = 5
MIN_NEW_WORDS = 4  # fewer may be a paraphrase
_WORD = re.compile(r"[^\W_]+")
# Words with which an answer frames, links and hedges what it says.
_FRAMING = frozenset(
    terms(
        "answer question passage information based given provide according mention state describe explain suggest "
        "indicate note summary summarize conclusion overall brief here therefore thus however additionally addition "
        "alternatively furthermore moreover finally first second third next after before while during until once "
        "because due other another each either both all more most several various certain specific particular main "
        "primarily generally typically usually often include involve consist contain use make do done be being way "
        "method option step follow start continue sure ensure important necessary need help allow hand example "
        "instance like between through up out over around approximately one no not yes will would very just still "
        "even well known refer called consider depend type term re ll ve don doesn isn"
    )
)


def new_words(sentence: str, passage: str, question: str) -> list[tuple[int, int]]:
    """Their spans, with neighbours joined. Numbers are not counted."""
    known = _forms(passage) | _forms(question)
    spans: list[tuple[int, int]] = []
    for word in _WORD.finditer(sentence):
        if not {stem[:PREFIX] for stem in _content(word[0])} <= known:
            adjoins = spans and sentence[spans[-1][1] : word.start()] in (" ", "-")
            spans.append((spans.pop()[0] if adjoins else word.start(), word.end()))
    return spans


def may_be_a_paraphrase(sentence: str, passage: str, question: str) -> bool:
    return _count_new(sentence, passage, question) < MIN_NEW_WORDS


def is_mostly_new(sentence: str, passage: str, question: str) -> bool:
    """Whether several of its content words are new, and over half of them."""
    new = _count_new(sentence, passage, question)
    return new >= MIN_NEW_WORDS and 2 * new > sum(bool(_content(word)) for word in _WORD.findall(sentence))


def _count_new(sentence: str, passage: str, question: str) -> int:
    return sum(len(_WORD.findall(sentence[start:end])) for start, end in new_words(sentence, passage, question))


@lru_cache(maxsize=65536)
def _content(word: str) -> frozenset[str]:
    return frozenset() if word[0].isdigit() else frozenset(terms(word) - _FRAMING)


@lru_cache(maxsize=16)
def _forms(text: str) -> frozenset[str]:
    return frozenset(form[:PREFIX] for form in (*terms(text), *_WORD.findall(clean(text).lower())))
