"""The clauses of an English text, and what each negates."""

import re
from dataclasses import dataclass
from functools import lru_cache

from selfrag.text.sentences import sentence_spans, spans_between
from selfrag.text.words import terms

_BREAK = re.compile(r"[,;:] |[()]|\b(?:and|but|while|whereas|because|although|unless|if|so)\b", re.IGNORECASE)
_NEGATION = re.compile(
    r"\b(?:not(?! (?:only|just|all|always|more|less)\b)|no(?= \w)(?! (?:more|less|later|matter)\b)|never|nor|neither"
    r"|cannot|\w+n['’]t)\b",
    re.IGNORECASE,
)
_HINTS_AT_NEGATION = re.compile(
    r"\b(?:no|not|none|nothing|nobody|without|avoid\w*|lack\w*|fail\w*|prevent\w*|refrain\w*|prohibit\w*|forbid\w*"
    r"|exclu\w+|except|instead|rather|rarely|only|free|non\w*|un(?!der|til|i)\w+|impossible|ineligible|dont)\b",
    re.IGNORECASE,
)
_NO_CONTENT = frozenset(terms("no not never nor neither cannot yes will per"))


@dataclass(frozen=True, slots=True)
class Clause:
    """``negation`` is the span of its first negation, and ``negated`` the terms of the first content word after it."""

    start: int
    end: int
    terms: frozenset[str]
    negation: tuple[int, int] | None
    negated: frozenset[str]
    affirms: bool  # it has no negation, nor a word such as "without" that may stand for one


def clause_at(text: str, start: int, end: int) -> Clause:
    negation = _NEGATION.search(text, start, end)
    following = map(content_terms, text[negation.end() : end].split()) if negation else ()
    return Clause(
        start,
        end,
        content_terms(text[start:end]),
        negation.span() if negation else None,
        next(filter(None, following), frozenset()),
        not (negation or _HINTS_AT_NEGATION.search(text, start, end)),
    )


def clauses_in(text: str, start: int = 0, end: int | None = None) -> list[Clause]:
    clauses = (clause_at(text, *span) for span in spans_between(_BREAK, text, start, end))
    return [clause for clause in clauses if clause.terms]


@lru_cache(maxsize=16)
def parsed_sentences(text: str) -> tuple[tuple[Clause, tuple[Clause, ...]], ...]:
    """Each sentence taken whole, with its clauses."""
    return tuple((clause_at(text, *span), tuple(clauses_in(text, *span))) for span in sentence_spans(text))


def content_terms(text: str) -> frozenset[str]:
    return frozenset(terms(_NEGATION.sub(" ", text)) - _NO_CONTENT)
