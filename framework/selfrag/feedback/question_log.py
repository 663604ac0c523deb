"""The optional log of what a run was asked, and how it fared. It holds no answer, and nothing about who asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from selfrag.feedback.database import now, sound_rows, storable, transaction

QUESTION_LOG = "questions.sqlite3"
KEPT = 100_000
Outcome = Literal["answered", "doubtful", "refused"]
_TABLE = "questions (asked TEXT, question TEXT, outcome TEXT)"


@dataclass(frozen=True)
class Logged:
    asked: str
    question: str
    outcome: Outcome


@dataclass(frozen=True)
class QuestionLog:
    """``folder`` is the run's. The file appears with the first question."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / QUESTION_LOG

    def add(self, outcomes: Sequence[tuple[str, Outcome]]) -> None:
        with transaction(self.path, _TABLE, write=True, create=True) as sql:
            sql.executemany(
                "INSERT INTO questions VALUES (?, ?, ?)", [(now(), storable(q), how) for q, how in outcomes]
            )
            sql.execute("DELETE FROM questions WHERE rowid <= (SELECT max(rowid) FROM questions) - ?", (KEPT,))

    def entries(self) -> list[Logged]:
        """Oldest first."""
        if not self.path.is_file():
            return []
        with transaction(self.path, _TABLE) as sql:
            return [Logged(*row) for row in sound_rows(sql, "SELECT * FROM questions ORDER BY rowid")]
