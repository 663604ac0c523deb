"""One piece of feedback, and its limits."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from selfrag.corpus.questions.limits import check_questions
from selfrag.errors import DataError
from selfrag.files import to_json
from selfrag.records import HIDDEN, Filter, Query, Turn
from selfrag.text.refusals import is_refusal

Status = Literal["pending", "accepted", "rejected"]

MAX_ANSWER_CHARACTERS, MAX_CORRECTION_CHARACTERS, MAX_FILTER_CHARACTERS = 8000, 2000, 2000
# Of a conversation, only its end is kept.
HISTORY_TURNS, TURN_CHARACTERS = 6, 2000


@dataclass(frozen=True)
class Feedback:
    """``answer`` is what the model said, and is empty if it abstained. The times are ISO 8601, in UTC."""

    question: str
    answer: str
    helpful: bool
    correction: str = ""
    filter: Filter = field(default_factory=dict)
    history: tuple[Turn, ...] = ()
    id: str = ""
    status: Status = "pending"
    received: str = ""
    decided: str = ""

    @property
    def query(self) -> Query:
        return Query(self.question, self.filter, self.history)

    @property
    def gold(self) -> tuple[str, ...] | None:
        """The right answer; none if the right thing is to abstain; None if this only says what is wrong."""
        if not (self.correction or self.helpful):
            return None
        text = self.correction or self.answer
        return () if not text or is_refusal(text) else (text,)

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id, **asdict(self), "history": [asdict(turn) for turn in self.history]}


def check_feedback(feedback: Feedback) -> None:
    """Raise ``DataError`` for feedback that cannot be stored."""
    check_questions([feedback.question])
    if not isinstance(feedback.helpful, bool):
        raise DataError('"helpful" must be true or false.')
    if HIDDEN in feedback.filter or not all(isinstance(each, str) for pair in feedback.filter.items() for each in pair):
        raise DataError('A filter holds exact values as strings, such as {"doc": "guide.md"}.')
    check_text("answer", feedback.answer, MAX_ANSWER_CHARACTERS)
    check_text("correction", feedback.correction, MAX_CORRECTION_CHARACTERS)
    check_text("filter", to_json(feedback.filter), MAX_FILTER_CHARACTERS)
    for turn in feedback.history:
        check_text("history", turn.content, TURN_CHARACTERS)


def check_text(name: str, text: str, limit: int) -> None:
    if not isinstance(text, str):
        raise DataError(f"The {name} is a {type(text).__name__}. Give it as a string.")
    if re.search("[\ud800-\udfff]", text):
        raise DataError(f"The {name} holds bytes that are not UTF-8. Type it again.")
    if len(text) > limit:
        raise DataError(f"The {name} has {len(text):,} characters; the limit is {limit:,}. Shorten it.")
