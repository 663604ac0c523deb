"""Grading rows with a run's critic. The run need only have finished its ``critic`` stage."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.corpus.questions.limits import MAX_QUESTION_CHARACTERS
from selfrag.corpus.tables.judgements import Judgement, judgement, read_judgements
from selfrag.corpus.tables.reader import Row
from selfrag.domain.hooks import Hooks
from selfrag.errors import DataError, RunError, TooLong
from selfrag.labeling.grading import Probabilities, Sample, grade
from selfrag.progress import warn
from selfrag.records import Case
from selfrag.reporting.tables import weak_critics
from selfrag.run.cached import CallKind
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.integrity import require_intact
from selfrag.run.open import read_plugin
from selfrag.run.trust import require_trust
from selfrag.segments import Probs
from selfrag.settings.schema import Settings

MAX_CHARACTERS = {"question": MAX_QUESTION_CHARACTERS, "answer": 20_000, "passage": 1_000_000}
Rows = str | Path | Iterable[Mapping[str, Any]]
_CRITIC = CallKind[Case, Probs]("critic", Probs, 96, "grading")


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
    return _graded(read, samples, critic.probabilities, settings, hooks)


class RowGrader:
    """Grades with an opened run's critic, which loads with the first row and then stays."""

    def __init__(self, components: Components) -> None:
        self._run, models = components.run, components.models
        self._critic = components.calls.wrap(_CRITIC, None, lambda cases: models.critic_probabilities(cases) or [])

    def __call__(self, rows: Rows) -> list[dict[str, Any]]:
        # This reaches a server's clients, so it names no folder.
        if not ((record := self._run.folder.record("critic")) and record.metrics):
            raise RunError("This run has no critic to grade with. Finish its selfrag run, with generator.train on.")
        read = _read(rows)
        return _graded(read, list(map(_sample, read)), self._critic, record.parsed_settings(), self._run.task.hooks)


def _graded(
    read: list[Judgement], samples: list[Sample], critic: Probabilities, settings: Settings, hooks: Hooks
) -> list[dict[str, Any]]:
    closed = bool(settings.answer.choices)
    verify, grounded = None if closed else hooks.get("verify"), settings.decoding.grounded and not closed
    grades = grade(samples, critic, verify, grounded=grounded)
    return [({"id": row.id} if row.id else {}) | asdict(result) for row, result in zip(read, grades, strict=True)]


def _read(rows: Rows) -> list[Judgement]:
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
            raise TooLong(f"{row.place}: the {name} has {size:,} characters; the limit is {limit:,}. Shorten it.")
    return Sample(row.question or row.input or "", row.passage or "", row.answer or "")
