"""Validation of the questions that a model is asked."""

import re
from collections.abc import Sequence

from selfrag.errors import DataError, TooLong

MAX_QUESTION_CHARACTERS = 2000
MAX_QUESTION_TOKENS = 1024
# Of a history only the end is read, so these refuse nothing.
MAX_HISTORY_TOKENS, MAX_TURN_TOKENS = 1024, 384


def question_name(number: int, count: int) -> str:
    return f"Question {number}" if count > 1 else "The question"


def check_questions(questions: Sequence[str]) -> None:
    """Raise ``DataError`` for a question that is empty, not text or too long. A question is never truncated."""
    if isinstance(questions, str):
        raise DataError("ask_many takes a list of questions. For one, use ask.")
    for number, text in enumerate(questions, 1):
        name = question_name(number, len(questions))
        if not isinstance(text, str):
            raise DataError(f"{name} is a {type(text).__name__}. Give it as a string.")
        if not text.strip():
            raise DataError(f"{name} is empty. Type what you want to know.")
        if re.search("[\ud800-\udfff]", text):
            raise DataError(f"{name} holds bytes that are not UTF-8. Type it again, or set a UTF-8 locale.")
        if len(text) > MAX_QUESTION_CHARACTERS:
            raise TooLong(f"{name} has {len(text):,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}. Shorten it.")
