"""The owner's side of feedback: deciding on it, saving it as questions, and seeing what the documents lack."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from selfrag.domain.schema import validate
from selfrag.errors import RunError
from selfrag.feedback.gaps import by_topic, find_gaps
from selfrag.feedback.question_log import QuestionLog
from selfrag.feedback.questions import UNKNOWN, as_questions
from selfrag.feedback.store import FeedbackStore
from selfrag.files import write_rows
from selfrag.models.embedder import Embedder
from selfrag.run.folder import RunFolder
from selfrag.settings.layers import merge
from selfrag.settings.schema import Settings


def store_of(folder: RunFolder) -> FeedbackStore:
    if folder.manifest().export:
        raise RunError(f"{folder.path} is an export, which holds no feedback. Use its run.")
    return FeedbackStore(folder.path)


def review(
    folder: RunFolder, accept: str | Sequence[str], reject: str | Sequence[str], correction: str | None
) -> list[dict[str, Any]]:
    """All feedback, oldest first, after these decisions."""
    store = store_of(folder)
    accepted, rejected = ([ids] if isinstance(ids, str) else list(ids) for ids in (accept, reject))
    store.decide(accepted, rejected, correction)
    return [feedback.to_dict() for feedback in store.entries()]


def save_questions(folder: RunFolder, path: Path) -> int:
    """Write the accepted feedback whose right answer is known as a question file, and return its size."""
    if path.exists():
        raise RunError(f"{path} exists. Move it, or choose another name.")
    if path.suffix != ".jsonl":
        raise RunError(f"The questions are written as JSON Lines, so name the file {path.stem}.jsonl.")
    if not (questions := [q for q in as_questions(store_of(folder).accepted()) if q.answers != UNKNOWN]):
        raise RunError("No accepted feedback has a right answer yet. Accept some with --accept.")
    rows = (
        {"id": q.id, "question": q.text, "answer": "".join(q.answers), "split": q.split}
        | {name: value for name, value in (("filter", q.filter), ("history", q.history)) if value}
        for q in questions
    )
    write_rows(path, rows)
    return len(questions)


def gaps(folder: RunFolder, overrides: Mapping[str, Any]) -> dict[str, Any]:
    settings = validate(
        Settings, merge({"feedback": folder.manifest().settings.get("feedback", {})}, overrides), "--set"
    )
    return gaps_by(folder, Embedder(settings.feedback.embedder, settings.device).embed)


def gaps_by(folder: RunFolder, embed: Callable[[Sequence[str]], np.ndarray]) -> dict[str, Any]:
    feedback, logged = store_of(folder).entries(), QuestionLog(folder.path).entries()
    return {
        "logged": len(logged),
        "since": logged[0].asked if logged else None,
        "refused": sum(entry.outcome == "refused" for entry in logged),
        "topics": [
            {**asdict(topic), "questions": list(map(asdict, topic.questions))}
            for topic in by_topic(find_gaps(logged, feedback), embed)
        ],
    }
