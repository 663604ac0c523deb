"""A conversation's earlier turns: validating them, and folding them into a training question."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from selfrag.errors import DataError
from selfrag.records import Question, Turn
from selfrag.text.references import CONTEXT_WORDS, refers_back, subject_words, with_context
from selfrag.text.words import terms

_EXAMPLE = '{"role": "user", "content": "How long is the warranty?"}'
# Chat clients put these in the same list. They say nothing of what the conversation is about.
_SKIPPED_ROLES = ("system", "developer", "tool", "function")


def parse_history(history: object, name: str = "The history") -> tuple[Turn, ...]:
    """The user's and the assistant's turns of a list of ``{role, content}``, oldest first. None is no history.

    Raises ``DataError``, whose message opens with ``name``. No history is too long, as only its end is read.
    """
    if history is None:
        return ()
    if isinstance(history, str | bytes) or not isinstance(history, Sequence):
        raise DataError(f"{name} is a {type(history).__name__}. Give a list of turns, such as [{_EXAMPLE}].")
    turns = (_turn(item, f"{name}, turn {number},") for number, item in enumerate(history, 1))
    return tuple(filter(None, turns))


def for_training(question: Question) -> Question:
    """A follow-up with the earlier words that its evidence has, since no model reads a history."""
    earlier = [turn.content for turn in reversed(question.history) if turn.role == "user"]
    if not earlier:
        return question
    named, asked = subject_words(" ".join(earlier)), terms(question.text)
    gold = terms(" ".join([question.doc or "", *question.evidence, *question.answers])) - asked
    context = [word for key, word in named.items() if set(key.split()) <= gold]
    if not context and refers_back(question.text):
        context = list(subject_words(earlier[0]).values())
    return replace(question.after(()), text=with_context(question.text, " ".join(context[:CONTEXT_WORDS])))


def _turn(item: object, name: str) -> Turn | None:
    if isinstance(item, Turn):
        item = {"role": item.role, "content": item.content}
    if not isinstance(item, Mapping) or "role" not in item:
        raise DataError(f'{name} has no "role". Write each turn as {_EXAMPLE}.')
    role, content = item["role"], item.get("content")
    if role in _SKIPPED_ROLES:
        return None
    if role not in ("user", "assistant"):
        raise DataError(f'{name} has the role {ascii(role)[:40]}. Write "user" or "assistant".')
    if not isinstance(content, str):
        raise DataError(f'{name} has no text as its "content". Write each turn as {_EXAMPLE}.')
    if re.search("[\ud800-\udfff]", content):
        raise DataError(f"{name} holds bytes that are not UTF-8. Send it again as UTF-8.")
    return Turn(role, content.strip())
