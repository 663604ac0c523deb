"""Questions made by rearranging an English sentence around its answer.

A small model's question often has another answer than the one that it was given. These are clumsier, but each has
exactly its answer, names its subject, and costs no model time.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass


def _listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COPULAS = _listed("is are was were")
_AUXILIARIES = _COPULAS | _listed("can could may might must shall should will would has have had")
# Verbs that are seldom nouns. There is no tagger to find others.
_VERBS = _listed(
    "affect allow apply consist contain create demonstrate depend describe determine enable encode ensure exhibit "
    "expire find generate identify improve include indicate induce inhibit involve let mean observe occur offer "
    "prevent produce promote propose provide receive recommend reduce regulate remain represent require reveal show "
    "specify suggest"
)
_FORMS = {
    form: (helper, verb)
    for verb in _VERBS
    for form, helper in (
        (verb, "do"),
        (re.sub(r"y$", "ie", verb) + "s", "does"),
        ("found" if verb == "find" else re.sub(r"y$", "i", verb).removesuffix("e") + "ed", "did"),
    )
}
# The word that opens an answer, and the question word that takes its place.
_ASKED = {
    **dict.fromkeys(("by", "through", "via", "using"), "How"),
    **dict.fromkeys(("because", "due"), "Why"),
    **dict.fromkeys(("when", "after", "before", "during", "if", "until"), "When"),
}
_STRANDED = _listed("to with for from on in as of at into against that")
_VAGUE = _listed("it they he she there this these that those which who such both all")
_SUBORDINATE = _listed("although though while whereas if when because since as which that who to in for with by on")
_NOTE = re.compile(r"\s*(\[[^\]]*\]|\([^()]*\))")
_COUNT = re.compile(r"\d[\d,]*|two|three|four|five|six|seven|eight|nine|ten|twelve")
_HEDGES = _listed("about approximately around over nearly only")
_QUESTION_WORDS = range(4, 17)
_SUBJECT_WORDS = 14


@dataclass(frozen=True)
class Asked:
    question: str
    answer: str  # a piece of the sentence, exactly as it stands there


def rearrangements(sentence: str) -> list[Asked]:
    """Every question that the sentence's first clause allows."""
    words = sentence.split()
    verb = next((i for i, word in enumerate(words) if i and (word in _AUXILIARIES or word in _FORMS)), None)
    found = [*_counts(words), *(_clause(words, verb) if verb else ())]
    asked = [Asked(_plain(question) + "?", _trimmed(answer)) for question, answer in found]
    return [a for a in asked if len(a.question.split()) in _QUESTION_WORDS and re.search(r"[^\W_]", a.answer)]


def _clause(words: list[str], verb: int) -> Iterator[tuple[list[str], list[str]]]:
    start = max((i + 1 for i in range(verb - 1) if words[i].endswith((",", ":", ";"))), default=0)
    subject, rest = words[start:verb], words[verb + 1 :]
    opening = subject[0].lower()
    if not rest or opening in _SUBORDINATE or subject[-1].lower() in _VAGUE | _SUBORDINATE or "," in subject[-1]:
        return
    if opening in ("and", "but", "or") or opening.endswith("ly") or len(subject) > _SUBJECT_WORDS:
        return
    if opening not in _VAGUE and opening not in ("we", "you", "i"):
        yield ["What", words[verb], *rest[: min(_pause(rest), 12)]], subject
    if (subject[0][1:].islower() and all(word.islower() for word in subject[1:2])) or opening in ("a", "the"):
        subject = [opening, *subject[1:]]
    if words[verb] in _FORMS:
        helper, stem = _FORMS[words[verb]]
        lead = [helper, *subject, stem]
    else:
        lead = [words[verb], *subject]
    plain = [word.lower() for word in rest]
    passive = plain[0].endswith(("ed", "en", "ly")) or plain[0] in ("not", "also", "known")
    if words[verb] in _FORMS or (words[verb] in _COPULAS and not passive):
        skip = int(plain[0] in _STRANDED)
        yield ["What", *lead, *rest[: skip * (plain[0] != "that")]], rest[skip:]
    elif words[verb] not in _COPULAS and not passive and plain[0] not in ("be", "have") and len(rest) > 2:
        yield ["What", *lead, *(["have"] if lead[0] in ("has", "have", "had") else rest[:1])], rest[1:]
    for place in range(1, min(_pause(rest), len(rest) - 1)):
        if plain[place - 1] in _AUXILIARIES | {"that", "which", "and", "but"}:
            return  # another clause has begun
        if plain[place] in _ASKED:
            yield [_ASKED[plain[place]], *lead, *rest[:place]], rest[place:]
        elif plain[place] in _STRANDED and plain[place] != "of":
            yield ["What", *lead, *rest[: place + (plain[place] != "that")]], rest[place + 1 :]


def _counts(words: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    for place in range(len(words) - 3):
        rest = words[place + 1 :]
        answer = words[place - 1 : place + 1] if place and words[place - 1].lower() in _HEDGES else [words[place]]
        if re.fullmatch(r"[\d.]+%", words[place]) and rest[0] == "of":
            yield ["What", "percentage", *rest[: min(_pause(rest), 12)]], answer
        elif _COUNT.fullmatch(words[place]) and any(re.fullmatch(r"[a-z]{3,}[^su]s", word) for word in rest[:2]):
            yield ["How", "many", *rest[: min(_pause(rest), 12)]], answer


def _pause(words: list[str]) -> int:
    """How many words come before the first pause."""
    return next((i + 1 for i, word in enumerate(words) if word.endswith((",", ";", ":"))), len(words))


def _plain(words: list[str]) -> str:
    """Without references and asides."""
    return re.sub(r"\s*[(\[].*", "", _NOTE.sub("", " ".join(words))).rstrip(",;:. ")


def _trimmed(words: list[str]) -> str:
    """Up to the end of its clause, and without the references that close it."""
    text = re.split(r";|, (?:which|but|while|whereas|although|and (?:the|it|this))\b| \[\d", " ".join(words))[0]
    return re.sub(r" \([^()]*(\d{4}|Fig|Table)[^()]*\)$", "", text.rstrip(",:. ")).rstrip(",:. ")
