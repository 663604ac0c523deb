"""Synthetic follow-ups: an earlier exchange comes first, and a pronoun stands for its subject."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from selfrag.records import Question, Turn
from selfrag.text.words import terms

CHANGES_SUBJECT = 1 / 3  # the share of conversations whose earlier exchange is about another document
_BEFORE_A_NOUN = "is|are|was|were|do|does|did|can|will|of|for|with|in|on|to|from|about|use|causes?"
_AFTER_A_NOUN = r"is|are|be|have|has|need|cost|take|work|use|for|with|in|on|to|from|at|if|when|without|after|\w{3,}ed"


def with_follow_ups(
    questions: Sequence[Question], headings: Mapping[str, str], share: float, rng: random.Random
) -> list[Question]:
    """The same questions, of which up to ``share`` of dev and test now follow another of their split.

    ``headings`` has the heading of each gold passage. Training questions stay as they are, since a follow-up reaches
    the models as a standalone question.
    """
    results = {question.id: question for question in questions}
    held_out = [question for question in questions if question.split != "train"]
    left = round(share * len(held_out))
    for question in rng.sample(held_out, len(held_out)) if left else ():
        others = [other for other in held_out if other.split == question.split and other.id != question.id]
        rng.shuffle(others)
        follow_ups = (_following(other, question, headings[question.gold[0]]) for other in others)
        if follow_up := next(filter(None, follow_ups), None):
            results[question.id], left = follow_up, left - 1
        elif rng.random() < share * CHANGES_SUBJECT and (far := [o for o in others if o.doc != question.doc]):
            results[question.id], left = question.after(_exchange(far[0])), left - 1
        if not left:
            break
    return list(results.values())


def _following(earlier: Question, question: Question, heading: str) -> Question | None:
    """None unless both name a part of the heading, and the question still asks something without it."""
    for subject in heading.split(" > ") if earlier.doc == question.doc else ():
        name = re.escape(subject).replace(r"\ ", r"\s+")
        # A word that follows, other than a verb or a preposition, would leave half a noun phrase behind.
        mention = re.search(
            rf"\b(?P<determiner>(?:the|an?|my|our|your) )?{name}(?P<owner>['’]s)?"
            rf"(?(owner)|(?=\W*$| (?:{_AFTER_A_NOUN})\b))",
            question.text,
            re.IGNORECASE,
        )
        if not (mention and terms(subject) and terms(subject) <= terms(earlier.text)):
            continue
        before, after = question.text[: mention.start()], question.text[mention.end() :]
        opens_phrase = mention["determiner"] or re.search(rf"\b(?:{_BEFORE_A_NOUN}) $", before, re.IGNORECASE)
        if opens_phrase and terms(before + after):
            plural = subject.endswith("s") and not subject.endswith(("ss", "us", "is"))
            as_subject = re.search(r"\b(?:is|are|was|were|do|does|did|can|will) $", before, re.IGNORECASE)
            pronouns = ("their", "they" if as_subject else "them") if plural else ("its", "it")
            return replace(question, text=before + pronouns[not mention["owner"]] + after).after(_exchange(earlier))
    return None


def _exchange(question: Question) -> tuple[Turn, ...]:
    return Turn("user", question.text), Turn("assistant", question.answers[0])
