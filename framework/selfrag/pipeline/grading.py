"""Grading rows with a run's critic. The run need only have finished its ``critic`` stage."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.corpus.judgements import Judgement, judgement, read_judgements
from selfrag.corpus.tables import Row
from selfrag.domain.plugin import Domain
from selfrag.domain.settings import Settings
from selfrag.errors import DataError
from selfrag.labeling.grading import Sample, grade
from selfrag.pipeline.folder import RunFolder
from selfrag.pipeline.trust import require_trust

MAX_CHARACTERS = {"question": 2000, "answer": 20_000, "passage": 1_000_000}


def grade_rows(
    folder: RunFolder, rows: str | Path | Iterable[Mapping[str, Any]], trusted: bool
) -> list[dict[str, Any]]:
    folder.manifest()
    settings, hooks = Settings(**folder.finished("critic").settings), Domain.read(folder / "plugin").hooks
    require_trust(hooks, trusted)
    if isinstance(rows, str | Path):
        samples = [_sample(row) for row in read_judgements(Path(rows).expanduser())]
        if not samples:
            raise DataError(f'{Path(rows).name} holds no rows. Add some with a "passage" and an "answer".')
    else:
        samples = [_sample(judgement(Row(f"Row {number}", row))) for number, row in enumerate(rows, 1)]
    from selfrag.models.critic import Critic

    critic = Critic(folder / "critic", settings.critic, "auto")
    verify = None if settings.answer.choices else hooks.get("verify")
    return [asdict(found) for found in grade(samples, critic.probabilities, verify)]


def _sample(row: Judgement) -> Sample:
    row.require("passage", "answer")
    for name, limit in MAX_CHARACTERS.items():
        if (size := len(getattr(row, name) or "")) > limit:
            raise DataError(f"{row.place}: the {name} has {size:,} characters; the limit is {limit:,}. Shorten it.")
    return Sample(row.question or row.input or "", row.passage or "", row.answer or "")
