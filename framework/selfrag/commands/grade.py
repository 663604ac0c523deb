"""Grading rows with a run's critic. The run need only have finished its ``critic`` stage."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.corpus.questions.limits import MAX_QUESTION_CHARACTERS
from selfrag.corpus.tables.judgements import Judgement, judgement, read_judgements
from selfrag.corpus.tables.reader import Row
from selfrag.errors import DataError
from selfrag.labeling.grading import Sample, grade
from selfrag.progress import warn
from selfrag.reporting.tables import weak_critics
from selfrag.run.folder import RunFolder
from selfrag.run.integrity import require_intact
from selfrag.run.open import read_plugin
from selfrag.run.trust import require_trust

MAX_CHARACTERS = {"question": MAX_QUESTION_CHARACTERS, "answer": 20_000, "passage": 1_000_000}


def grade_rows(
    folder: RunFolder, rows: str | Path | Iterable[Mapping[str, Any]], trusted: bool
) -> list[dict[str, Any]]:
    require_intact(folder, ["critic"])
    settings, hooks = folder.finished("critic").parsed_settings(), read_plugin(folder).hooks
    folder.require_training()
    require_trust(hooks, trusted)
    read = _read(rows)
    samples = list(map(_sample, read))
    from selfrag.models.critic import Critic

    for line in weak_critics(folder.finished("critic").metrics, ("relevance", "support", "utility")):
        warn(line)
    critic = Critic(folder / "critic", settings.critic, "auto", settings.engine.precision)
    closed = bool(settings.answer.choices)
    verify, grounded = None if closed else hooks.get("verify"), settings.decoding.grounded and not closed
    grades = grade(samples, critic.probabilities, verify, grounded=grounded)
    return [({"id": row.id} if row.id else {}) | asdict(result) for row, result in zip(read, grades, strict=True)]


def _read(rows: str | Path | Iterable[Mapping[str, Any]]) -> list[Judgement]:
    if isinstance(rows, str | Path):
        if not (read := list(read_judgements(Path(rows).expanduser()))):
            raise DataError(f'{Path(rows).name} holds no rows. Add some with a "passage" and an "answer".')
        return read
    given = list(rows)
    if not all(isinstance(row, Mapping) for row in given):
        raise DataError('Give a file, or a list of dicts with "passage" and "answer".')
    return [judgement(Row(f"Row {number}", row)) for number, row in enumerate(given, 1)]


def _sample(row: Judgement) -> Sample:
    row.require("passage", "answer")
    for name, limit in MAX_CHARACTERS.items():
        if (size := len(getattr(row, name) or "")) > limit:
            raise DataError(f"{row.place}: the {name} has {size:,} characters; the limit is {limit:,}. Shorten it.")
    return Sample(row.question or row.input or "", row.passage or "", row.answer or "")
