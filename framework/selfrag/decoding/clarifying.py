"""Asking which is meant, where documents on different things answer a question alike and it names none of them."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from selfrag.decoding.composing import Source, terms_without_numbers
from selfrag.decoding.follow_ups import ASKING
from selfrag.records import Answer, Event, Passage
from selfrag.text.numbers import stated_values
from selfrag.text.polarity import split_polarity
from selfrag.text.question_forms import asks_for_several
from selfrag.text.words import terms

MARGIN = 2.0  # the reranker's logits for their best sentences lie within this much
ON_TOPIC = 0.6  # the share of the question's terms that each of those has, with its heading
PARALLEL = 0.5  # the share of the shorter one's terms that the other has, their subjects and numbers apart
# The choices would be its answers.
_ASKS_FOR_THE_SUBJECT = re.compile(r"^which\b|\b(?:title|name|called)\b", re.IGNORECASE)


def clarification(question: str, lead: Source, rivals: Sequence[Source], utility: float) -> Answer | None:
    """An abstention that asks which is meant; None if the question is clear enough."""
    if asks_for_several(question) or _ASKS_FOR_THE_SUBJECT.search(question):
        return None
    choices: dict[str, Passage] = {}
    for rival in rivals:
        ours, theirs = _subjects(lead.passage, rival.passage)
        if _answers_alike(question, lead, rival, terms(ours), terms(theirs)) and not _agree(question, lead, rival):
            choices.setdefault(ours, lead.passage)
            choices.setdefault(theirs, rival.passage)
    if not choices:
        return None
    *first, last = names = tuple(sorted(choices))
    asked = f"{ASKING}{', '.join(first)} or {last}?"
    note = f"Asked which is meant, as {len(names)} passages on different subjects answer differently."
    nearest, trace = tuple(choices[name] for name in names), (Event("clarify", note),)
    return Answer("", True, 0.0, utility, nearest=nearest, trace=trace, clarification=asked, choices=names)


def _subjects(one: Passage, other: Passage) -> tuple[str, str]:
    """The first level at which their headings differ."""
    levels = zip_longest(one.heading.split(" > "), other.heading.split(" > "), fillvalue="")
    return next((pair for pair in levels if pair[0] != pair[1]), ("", ""))


def _agree(question: str, lead: Source, rival: Source) -> bool:
    """Their sentences may differ in a detail, while both replies give the same yes or no, or the same values."""
    given = stated_values(question.lower())
    ours, theirs = (split_polarity(each.text)[0] or stated_values(each.text.lower()) - given for each in (lead, rival))
    return bool(ours) and ours == theirs


def _answers_alike(question: str, lead: Source, rival: Source, ours: set[str], theirs: set[str]) -> bool:
    """``ours`` and ``theirs`` are the terms of their subjects."""
    asked, sources = terms(question), (lead, rival)
    named = all(any(not term.isdigit() for term in subject) for subject in (ours, theirs))
    if not named or ours == theirs or asked & (ours ^ theirs) or lead.is_meant_over(rival, question):
        return False
    has = [asked & terms(f"{each.passage.heading} {each.evidence.sentence}") for each in sources]
    # A word of the question that only one of them has already tells them apart.
    if has[0] != has[1] or not has[0] or len(has[0]) < ON_TOPIC * len(asked):
        return False
    values = [stated_values(each.evidence.sentence.lower()) for each in sources]
    first, second = (terms_without_numbers(each.evidence.sentence) - ours - theirs for each in sources)
    differ = values[0] != values[1] if all(values) else bool(first - second and second - first)
    needed = PARALLEL if all(values) else (1 + PARALLEL) / 2
    alike = len(first & second) >= needed * max(min(len(first), len(second)), 1)
    return differ and alike and abs(lead.evidence.score - rival.evidence.score) <= MARGIN
