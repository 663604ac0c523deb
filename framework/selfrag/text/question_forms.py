"""What the wording of an English question says of its answer: how long it is, and how many parts it has."""

import re
from functools import lru_cache
from typing import Literal

from selfrag.text.polarity import asks_yes_or_no
from selfrag.text.words import terms

Form = Literal["fact", "open", "procedure", "broad"]
MAX_PARTS = 3

_AUXILIARY = r"(?:is|are|am|was|were|do|does|did|can|could|may|must|should|will|would|has|have)"
_WH = r"(?:what|which|who|when|where|why|how)"
_ASKS = re.compile(rf"(?:(?:and|also|then|so),? )*(?:{_WH}|{_AUXILIARY})\b", re.IGNORECASE)
_NEXT_QUESTION = re.compile(
    rf",? and (?:also )?(?=how (?:many|much|long)\b|{_WH}(?:['’]s|(?: \w+){{0,2}} {_AUXILIARY})\b"
    rf"|(?<=, and ){_WH}\b|{_AUXILIARY} (?:i|we|it|they|there)\b)",
    re.IGNORECASE,
)
_CONNECTIVE = re.compile(r"^(?:(?:and|also|then|so),? )+", re.IGNORECASE)
_BROAD = re.compile(
    r"^(?:(?:can|could|would) you |please )*(?:list|explain|describe|summari[sz]e|outline|name all|give (?:me )?all)\b"
    r"|\btell me (?:more |all |everything )?about\b|\b(?:an overview|a summary|a list) of\b|\bin detail\b"
    r"|\bwhat are all\b|\bpros and cons\b",
    re.IGNORECASE,
)
_LIST = re.compile(
    r"\b(?:what|who|which) (?:are|were)\b|\b(?:what|which) (?:kinds?|types?|(?!is\b|was\b|does\b|has\b)\w+[^s\W]s)\b",
    re.IGNORECASE,
)
_PROCEDURE = re.compile(
    r"\bhow (?:to|(?:do|can|should|would|does) (?:i|we|you|one))\b|\b(?:steps|step by step|procedure|instructions)\b"
    r"|\bwhat (?:do|should|must) (?:i|we) do\b",
    re.IGNORECASE,
)
_FACT = re.compile(
    r"\W*(?:(?:in|on|at|by|for|to) )?(?:who|whom|when|where|how (?:many|much|long|old|far|often|big|high|fast)"
    r"|what (?:year|date|time|day|colou?r|size|percentage)|which \w+[^s\W] )\b",
    re.IGNORECASE,
)
_COMPARISONS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\bdifferences? (?:in (?P<aspect>.+?) )?between (?P<a>.+?) and (?P<b>.+)",
        r"\bhow (?:do|does|is|are) (?P<a>.+?) (?:compare|differ|different) (?:to|with|from) (?P<b>.+)",
        r"\bhow do (?P<a>.+?) and (?P<b>.+?) (?:compare|differ)\b(?: (?:in|on) (?P<aspect>.+))?",
        r"\bcompare (?P<a>.+?) (?:and|with|to) (?P<b>.+)",
        r"^which (?P<aspect>.+?)[,:] (?P<a>.+?) or (?P<b>.+)",
        r"^(?P<a>.+?) (?:vs\.?|versus) (?P<b>.+)",
    )
)
_LAST_PREPOSITION = re.compile(r"(.+ (?:of|for|in|on|at)) (.+)", re.IGNORECASE)
_STANDS_FOR_IT = re.compile(r"^(?:that|those) (?:of|for|in|on|at) ", re.IGNORECASE)
_DETERMINER = re.compile(r"(?:the|an?|my|our|your) ", re.IGNORECASE)
_LONGEST = 300  # characters; a longer message is a pasted text, and is searched for as a whole


@lru_cache(maxsize=16384)
def form_of(question: str) -> Form:
    """A "fact" takes a sentence, a "procedure" all its steps, and a "broad" question several sentences."""
    if _BROAD.search(question) or compared_sides(question):
        return "broad"
    if _FACT.match(question) or asks_yes_or_no(question):
        return "fact"
    return "procedure" if _PROCEDURE.search(question) else "open"


def asks_for_several(question: str) -> bool:
    """Whether different answers add up, as the items of a list do, and do not compete."""
    return form_of(question) == "broad" or bool(_LIST.search(question))


@lru_cache(maxsize=16384)
def parts_of(question: str) -> tuple[str, ...]:
    """The questions in a message that asks several. Any other message is its own only part."""
    sentences = re.split(r"(?<=\?)\s+", question)
    if len(question) > _LONGEST or not all(map(_ASKS.match, sentences)):
        return (question,)
    pieces = [
        piece
        for sentence in sentences
        for piece in ([sentence] if "between" in sentence.lower() else _NEXT_QUESTION.split(sentence))
    ]
    # In "When and where was it built?" the first piece asks nothing by itself, and nor does a closing "Why?".
    if not 1 < len(pieces) <= MAX_PARTS or not all(terms(piece) and len(piece.split()) > 2 for piece in pieces):
        return (question,)
    bare = (_CONNECTIVE.sub("", piece).rstrip("?., ") for piece in pieces)
    return tuple(f"{piece[:1].upper()}{piece[1:]}?" for piece in bare)


@lru_cache(maxsize=16384)
def compared_sides(question: str) -> tuple[str, ...]:
    """For a comparison of two things, a query about each; else nothing."""
    text = " ".join(question.split()).rstrip("?.! ")
    match = len(text) <= _LONGEST and next(filter(None, (pattern.search(text) for pattern in _COMPARISONS)), None)
    if not match:
        return ()
    first, second, aspect = match["a"], _STANDS_FOR_IT.sub("", match["b"]), match.groupdict().get("aspect")
    if (shared := _LAST_PREPOSITION.fullmatch(first)) and not _LAST_PREPOSITION.fullmatch(second):
        second = f"{shared[1]} {second}"  # "the price of tea and coffee"
    elif not _DETERMINER.match(second):
        first = " ".join([first, *second.split()[len(_DETERMINER.sub("", first).split()) :]])  # "Basic and Team plans"
    if not (terms(first) - terms(second) and terms(second) - terms(first)):
        return ()
    return tuple(f"{side} {aspect}" if aspect else side for side in (first, second))
