"""Texts that a model writes in place of an answer."""

import re
from functools import lru_cache

from selfrag.segments import Step
from selfrag.text.refusals import is_refusal
from selfrag.text.words import words

_UNFINISHED_SUM = re.compile(r"[-−(]*\d[^=]{0,60}=[\s.?]*")
_POINTER = re.compile(
    r"(?:(?:please )?(?:see|refer to|as|as shown|shown|listed|it is|they are) )?(?:the )?"
    r"(?:(?:table|list|section|steps|details) )?(?:below|above|here|following|follows)"
)


def is_unfinished_sum(text: str) -> bool:
    """Whether it is like "14 - 14 =", which generators of earlier releases were trained to write."""
    return bool(_UNFINISHED_SUM.fullmatch(text))


def why_no_answer(step: Step) -> str:
    """Why a segment is no answer, if it is a refusal, a bare pointer or one of its passage's headings."""
    if passage := step.passage:
        return _why_no_answer(step.text, passage.title, passage.section or "", passage.text)
    return _why_no_answer(step.text, "", "", "")


@lru_cache(maxsize=65536)
def _why_no_answer(text: str, title: str, section: str, passage_text: str) -> str:
    if is_refusal(text):
        return "it declines to answer"
    said = words(text)
    if _POINTER.fullmatch(" ".join(said)):
        return "it only points elsewhere"
    lines = re.findall(r"^#+ .*", passage_text, re.MULTILINE)
    headings = (f"{title} {section}", title, section, *section.split(" > "), *lines)
    return "it is only a heading" if said and said in map(words, headings) else ""
