"""Read question files in the formats and layouts that users have."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.questions.columns import KNOWN_NAMES, find_columns
from selfrag.corpus.questions.history import parse_history
from selfrag.corpus.questions.ids import with_distinct_ids
from selfrag.corpus.questions.squad import flatten_squad
from selfrag.corpus.tables.reader import Row, cell_text, column_key, read_bytes, read_table
from selfrag.errors import DataError, suggest
from selfrag.files import fingerprint
from selfrag.records import SPLITS, Filter, Question, Split, Turn
from selfrag.settings.schema import DocumentSettings, QuestionSettings

_SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}


def read_questions(
    path: Path, settings: QuestionSettings, *, need_answers: bool = True, encoding: str = ""
) -> list[Question]:
    """Read a file's questions in order, with distinct ids. Rows that repeat a question add answers to it.

    Without ``need_answers`` the answer column is optional, a ``.txt`` file holds one question a line, and every row
    stays a question of its own. A malformed file raises ``DataError``.
    """
    if path.suffix.lower() == ".txt" and not need_answers:
        lines = decode_text(read_bytes(path, path.name), path.name, encoding).split("\n")
        questions = [Question("", line.strip()) for line in lines if line.strip()]
    else:
        questions = list(_parsed(path, settings, need_answers, encoding))
    if not questions:
        raise DataError(f'{path.name} holds no questions. Add rows with a "question" and an "answer".')
    return with_distinct_ids(_merged(questions) if need_answers else questions)


def _parsed(path: Path, settings: QuestionSettings, need_answers: bool, encoding: str) -> Iterator[Question]:
    chosen = {str(field): column for field, column in settings.columns.items()}
    known = KNOWN_NAMES | set(filter(None, chosen.values()))
    limits = DocumentSettings(encoding=encoding)
    rows = list(flatten_squad(read_table(path, known=known, sheet=settings.sheet, limits=limits)))
    # JSON records each have their own keys, and may leave out a chosen one that others have.
    named = {column_key(column) for field, column in chosen.items() if field not in ("question", "answer")}
    optional = {key: None for row in rows for key in row.cells if column_key(key) in named} if named else {}
    layouts: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for row in rows:
        cells = {**optional, **row.cells}
        if (header := tuple(cells)) not in layouts:
            layouts[header] = find_columns(header, chosen, row.place, need_answers=need_answers)
        columns = layouts[header]
        if need_answers and set(columns["answer"]) <= set(row.missing):
            raise DataError(
                f"{row.place}: the row ends before its answer. Check its separators and quotes. "
                "If the question is unanswerable, end the row with a separator."
            )
        if question := _question(replace(row, cells=cells), columns, need_answers):
            yield question


def _question(row: Row, columns: Mapping[str, list[str]], need_answers: bool) -> Question | None:
    values = {field: [row.cells[column] for column in names] for field, names in columns.items()}
    first = {field: next(iter(cells), None) for field, cells in values.items()}
    answers, evidence, docs = (_texts(values[field], row.place, field) for field in ("answer", "evidence", "doc"))
    if isinstance(first["question"], list | dict):
        raise DataError(f"{row.place}: the question is a list or an object. Write it as text, one question a record.")
    if not (text := cell_text(first["question"])):
        if answers:
            raise DataError(f'{row.place}: the answer "{answers[0][:40]}" has no question. Fill it in on every row.')
        return None
    if len(docs) > 1 and need_answers:
        raise DataError(f"{row.place}: the doc is a list of {len(docs)}. Name one, or leave it out and give evidence.")
    split = _split(cell_text(first["split"]), row.place) if need_answers else None
    conditions = _filter(first["filter"], row.place)
    question = Question(cell_text(first["id"]), text, answers, docs[0] if docs else None, evidence, conditions, split)
    return question.after(_history(first["history"], row.place))


def _history(value: Any, place: str) -> tuple[Turn, ...]:
    """A list of turns, or a cell that spells one. A column of prose under this name is something else."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = value if (parsed := _literal(value)) is None else parsed
    elif not isinstance(value, list | dict):
        return ()
    return parse_history(value, f"{place}: the history")


def _texts(value: Any, place: str, field: str) -> tuple[str, ...]:
    """The distinct texts of a cell, which may be a list or spell one."""
    if isinstance(value, str):
        parsed = _literal(value)
        if isinstance(parsed, list) and all(isinstance(item, str) for item in parsed):
            return tuple(dict.fromkeys(filter(None, map(cell_text, parsed))))
    elif isinstance(value, list):
        return tuple(dict.fromkeys(text for item in value for text in _texts(item, place, field)))
    elif isinstance(value, dict) and value:
        if "text" not in value:
            raise DataError(f'{place}: the {field} is an object with no "text". Write it as text or a list of texts.')
        return _texts(value["text"], place, field)
    return (text,) if (text := cell_text(value)) else ()


def _literal(text: str) -> Any:
    """The list or object that ``text`` spells in JSON, or as Python prints it; else None."""
    text = text.strip()
    if text[:1] + text[-1:] in ("[]", "{}"):
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):
                    return parse(text)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return None


def _filter(value: Any, place: str) -> Filter:
    text = cell_text(value)
    if not text:
        return {}
    if isinstance(parsed := value if isinstance(value, dict) else _literal(text), dict):
        pairs = list(parsed.items())
    else:
        # A separator counts only before another key, so that a value may hold a comma.
        parts = _texts(value, place, "filter") if text.startswith("[") else re.split(r"[;,\n](?=\s*[\w.-]+ *=)", text)
        pairs = [part.partition("=")[::2] if "=" in part else ("", part) for part in parts]
    conditions: Filter = {}
    for name, item in pairs:
        key = "doc" if cell_text(name).casefold() == "doc" else cell_text(name)
        if not key or key in conditions or isinstance(item, list | dict):
            raise DataError(
                f"{place}: cannot read the filter {text[:60]}. Give each key one value, "
                'as key=value; other=value or as {"key": "value"}.'
            )
        if shown := cell_text(item):
            conditions[key] = shown
    return conditions


def _split(text: str, place: str) -> Split | None:
    if text and column_key(text) not in _SPLIT_NAMES:
        raise DataError(
            f'{place}: "{text[:40]}" is not a split. {suggest(text[:40].lower(), SPLITS)} '
            'If the column means something else, set questions.columns.split = "" in domain.toml.'
        )
    return _SPLIT_NAMES.get(column_key(text))


def _merged(questions: list[Question]) -> list[Question]:
    merged: dict[str, Question] = {}
    for question in questions:
        key = fingerprint(question.id, question.text, question.doc, question.filter, question.split, question.history)
        old = merged.get(key, question)
        answers, evidence = (
            dict.fromkeys(old.answers + question.answers),
            dict.fromkeys(old.evidence + question.evidence),
        )
        merged[key] = replace(old, answers=tuple(answers), evidence=tuple(evidence))
    return list(merged.values())
