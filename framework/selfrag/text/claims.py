"""What an English answer asserts, apart from its attributions, refusals and small talk."""

import re
from dataclasses import dataclass

from selfrag.text.refusals import is_refusal
from selfrag.text.sentences import claims_in
from selfrag.text.words import words

_KIND = r"(?:passage|document|source|context|text|excerpt)s?"
_NUMBERED = rf"{_KIND} #?\d\d?\b(?:(?:,| and|, and| &) (?:{_KIND} )?\d\d?\b(?! [a-z]+s\b(?<!states)))*"
_SOURCE = (
    rf"(?:{_NUMBERED}|(?:the|these|this|both|given|provided) (?:(?:given|provided|above|first|second|third|three) )*"
    rf"(?:{_KIND}|information)(?: (?:provided|given|above))?(?: in (?:{_NUMBERED}|the (?:\w+ )?{_KIND}))?)"
)
_SAYS = r"(?:state|mention|say|suggest|explain|indicate|note|describe|highlight|discuss|provide|add|emphasi[sz]e)s?"
_ATTRIBUTION = re.compile(
    rf"(?:\b(?:based on|according to|as (?:per|\w+ed (?:in|by)))) {_SOURCE}\b,?"
    rf"|(?:^|(?<=[,:] )){_SOURCE} (?:also )?{_SAYS}\b(?: that\b)?"
    rf"|\( ?(?:see |from )?(?:{_NUMBERED}|steps? \d\d?(?:[-–]\d\d?)?)(?:, steps? \d\d?)? ?\)"
    rf"|^\W*(?:{_NUMBERED}|(?:step|method|option) \d\d?|answer|note)\W*?[:.]"
    rf"|(?:\b(?:in|from) )?\b(?:passages?|excerpts?) \d\d?\b"
    r"|\bthe answer to (?:the|your) question(?: [\"“][^\"”]*[\"”])?(?: is\b)?|\bto answer (?:the|your) question,",
    re.IGNORECASE,
)
_SMALL_TALK = re.compile(
    r"\W*(?:sure|of course|certainly|i hope|hope th\w+|(?:please )?let me know|good luck"
    r"|i(?: can|'d be happy to|'m happy to) help)\b(?:(?!\d|[,:;] (?!i (?:can|will) help)).)*",
    re.IGNORECASE,
)
_INTRODUCTION = re.compile(r"\b(?:here(?: is| are|['’]s)|follow(?:s|ing)?|steps)\b\D*:\W*$", re.IGNORECASE)
_CANNOT_ANSWER = re.compile(
    r"\b(?:unable|not possible|impossible) to (?:answer|provide|determine)\b"
    r"|\bit does not (?:provide|mention|specify) (?:\w+ )?(?:information|details)\b",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"(?:(?!; |, so\b|,? (?:but|however|although)\b).)+|.", re.IGNORECASE)


@dataclass(frozen=True)
class Claim:
    """A sentence of an answer.

    ``asserted`` is ``text`` with spaces in place of what only cites a source, declines to answer or makes conversation.
    """

    text: str
    asserted: str

    @property
    def statement(self) -> str:
        """What it asserts, as a sentence."""
        if self.asserted == self.text:
            return self.text
        return re.sub(r",? (?=[,.;:](?: |$))", "", " ".join(self.asserted.split())).lstrip(",;: ")


def parsed_claims(answer: str) -> list[Claim]:
    return [Claim(text, _asserted(text)) for text in claims_in(answer)]


def _asserted(sentence: str) -> str:
    if _SMALL_TALK.fullmatch(sentence) or (sentence.rstrip("* ").endswith(":") and _introduces(sentence)):
        return " " * len(sentence)
    rest = _CLAUSE.sub(lambda clause: _blank(clause) if _declines(clause[0]) else clause[0], sentence)
    rest = _ATTRIBUTION.sub(_blank, rest)
    return rest if words(rest) else " " * len(sentence)


def _introduces(sentence: str) -> bool:
    return bool(_INTRODUCTION.search(sentence) or _ATTRIBUTION.search(sentence)) and not re.search(
        r"\d", _ATTRIBUTION.sub("", sentence)
    )


def _declines(clause: str) -> bool:
    plain = re.sub(r"\bpassage \d\d?\b", "the passage", re.sub(r"\bas \w+ (?:in|by)\b", "", clause.lower()))
    return is_refusal(plain) or bool(_CANNOT_ANSWER.search(plain))


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])
