"""Tables of questions, passages and answers: to be graded, or with human labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfrag.corpus.tables.reader import Row, cell_text, column_key, read_table
from selfrag.errors import DataError

_NAMES = {
    "question": ("question", "query", "instruction", "userinput", "prompt"),
    "passage": ("passage", "passages", "context", "contexts", "retrievedcontexts", "evidence", "document", "source"),
    "answer": ("answer", "response", "output", "claim", "sentence", "prediction"),
    "id": ("id",),
    "label": ("label", "verdict"),
    "split": ("split",),
    "input": ("input",),
}
KNOWN = [name for field, names in _NAMES.items() if field != "id" for name in names]


@dataclass(frozen=True)
class Judgement:
    """A field is None where the row has no such column. ``input`` is that of a released critic row."""

    place: str
    columns: tuple[str, ...]
    question: str | None
    passage: str | None
    answer: str | None
    id: str | None
    label: str | None
    split: str | None
    input: str | None

    def require(self, *fields: str) -> None:
        for name in fields:
            if getattr(self, name) is None:
                listed = ", ".join(column[:40] for column in self.columns[:20])
                raise DataError(f'{self.place}: no column "{name}" (found: {listed}). Rename it, or add it.')


def read_judgements(path: Path) -> Iterator[Judgement]:
    return map(judgement, read_table(path, known=KNOWN))


def judgement(row: Row) -> Judgement:
    """Map a row's columns to the fields of a ``Judgement``. Ambiguous or missing cells raise ``DataError``."""
    if missing := [column for column in row.missing if column_key(column) in KNOWN]:
        raise DataError(f'{row.place}: the row ends before its "{missing[0]}". Check its separators and quotes.')
    cells = {column_key(str(column)): value for column, value in row.cells.items()}
    if twice := [name for name in KNOWN if name in cells and f"{name}2" in cells]:
        raise DataError(f'{row.place}: there are two "{twice[0]}" columns. Keep one, or join them.')
    if len(answers := [name for name in _NAMES["answer"] if name in cells]) > 1:
        raise DataError(f'{row.place}: "{answers[0]}" and "{answers[1]}" could each be the answer. Rename one.')
    values = {field: next((_text(cells[n]) for n in names if n in cells), None) for field, names in _NAMES.items()}
    return Judgement(row.place, tuple(map(str, row.cells)), **values)


def _text(value: Any) -> str:
    """Several passages are read as one. A cited passage may be an object, as ``ask --json`` prints it."""
    if isinstance(value, list | tuple):
        return "\n\n".join(map(_text, value))
    if isinstance(value, Mapping) and "text" in value:
        return "\n".join(filter(None, (cell_text(value.get("title")), cell_text(value["text"]))))
    return cell_text(value)
