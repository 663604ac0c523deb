"""A run's feedback. Anyone may add to it, and nothing in it has any effect until the run's owner accepts it."""

import json
import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from selfrag.errors import DataError, RunError
from selfrag.feedback.database import now, sound_rows, storable, transaction
from selfrag.feedback.entries import (
    HISTORY_TURNS,
    MAX_CORRECTION_CHARACTERS,
    TURN_CHARACTERS,
    Feedback,
    Status,
    check_feedback,
    check_text,
)
from selfrag.files import to_json
from selfrag.records import Turn

FEEDBACK = "feedback.sqlite3"
ALL = "all"
MAX_PENDING, REJECTED_KEPT = 5000, 5000
# The unique key is the index by which the latest decision is found.
_TABLE = (
    "feedback (id TEXT PRIMARY KEY, status TEXT, received TEXT, decided TEXT, question TEXT, answer TEXT, "
    "helpful INTEGER, correction TEXT, filter TEXT, history TEXT, UNIQUE (decided, id))"
)


class InboxFull(RunError):
    """As much feedback waits for review as the store takes."""


@dataclass(frozen=True)
class FeedbackStore:
    """``folder`` is the run's. The file appears with the first feedback."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / FEEDBACK

    def add(self, feedback: Feedback) -> Feedback:
        """Store it as pending, and return it with its id. It is on the disk when this returns."""
        history = tuple(Turn(turn.role, turn.content[:TURN_CHARACTERS]) for turn in feedback.history[-HISTORY_TURNS:])
        check_feedback(feedback := replace(feedback, history=history))
        question, answer, correction = (
            storable(t.strip()) for t in (feedback.question, feedback.answer, feedback.correction)
        )
        new = Feedback(
            question,
            answer,
            feedback.helpful,
            correction,
            feedback.filter,
            history,
            secrets.token_hex(5),
            "pending",
            now(),
        )
        with transaction(self.path, _TABLE, write=True, create=True) as sql:
            if sql.execute("SELECT count(*) FROM feedback WHERE decided = ''").fetchone()[0] >= MAX_PENDING:
                raise InboxFull(f"{MAX_PENDING:,} pieces of feedback await review. Try again once they are reviewed.")
            sql.execute(
                "INSERT INTO feedback VALUES (:id, :status, :received, :decided, :question, :answer, :helpful, "
                ":correction, :filter, :history)",
                vars(new) | {"filter": to_json(new.filter), "history": to_json(history)},
            )
        return new

    def entries(self, status: Status | None = None) -> list[Feedback]:
        """In the order in which they arrived."""
        if not self.path.is_file():
            return []
        with transaction(self.path, _TABLE) as sql:
            rows = sound_rows(sql, "SELECT * FROM feedback ORDER BY rowid")
            return [_parsed(row) for row in rows if status in (None, row["status"])]

    def accepted(self) -> list[Feedback]:
        """In the order in which they were accepted, so that a later one can overrule an earlier one."""
        return sorted(self.entries("accepted"), key=lambda feedback: feedback.decided)

    def last_decision(self) -> str:
        """A value that changes with each decision, and is cheap enough to read for every question."""
        if not self.path.is_file():
            return ""
        with transaction(self.path, _TABLE) as sql:
            return sql.execute("SELECT max(decided) FROM feedback").fetchone()[0] or ""

    def decide(
        self, accept: Sequence[str] = (), reject: Sequence[str] = (), correction: str | None = None
    ) -> list[str]:
        """Accept and reject by id, and return the ids decided. With any fault, nothing changes.

        "all" stands for whatever else is pending. ``correction`` replaces that of the one entry that is accepted.
        """
        if both := sorted(set(accept) & set(reject)):
            raise DataError(f'Cannot both accept and reject "{both[0][:40]}". Choose one.')
        if correction is not None:
            check_text("correction", correction, MAX_CORRECTION_CHARACTERS)
            if len(accept) != 1 or ALL in accept:
                raise DataError("A correction belongs to one piece of feedback. Accept that one alone, by its id.")
        statuses = {feedback.id: feedback.status for feedback in self.entries()}
        wanted = dict.fromkeys(accept, "accepted") | dict.fromkeys(reject, "rejected")
        if unknown := [key for key in wanted if key != ALL and key not in statuses]:
            raise DataError(f'There is no feedback "{unknown[0][:40]}". To list the ids, run: selfrag feedback RUN')
        if rest := wanted.pop(ALL, None):
            wanted = {key: rest for key, status in statuses.items() if status == "pending"} | wanted
        if not wanted:
            return []
        with transaction(self.path, _TABLE, write=True) as sql:
            decided = now()
            rows = [(status, decided, key) for key, status in wanted.items()]
            sql.executemany("UPDATE feedback SET status = ?, decided = ? WHERE id = ?", rows)
            if correction is not None:
                sql.execute(
                    "UPDATE feedback SET correction = ? WHERE id = ?", (storable(correction.strip()), accept[0])
                )
            sql.execute(
                "DELETE FROM feedback WHERE id IN "
                "(SELECT id FROM feedback WHERE status = 'rejected' ORDER BY decided DESC LIMIT -1 OFFSET ?)",
                (REJECTED_KEPT,),
            )
        return list(wanted)


def _parsed(row: sqlite3.Row) -> Feedback:
    history = tuple(Turn(**turn) for turn in json.loads(row["history"]))
    parsed: dict[str, Any] = {"helpful": bool(row["helpful"]), "filter": json.loads(row["filter"]), "history": history}
    return Feedback(**dict(row) | parsed)
