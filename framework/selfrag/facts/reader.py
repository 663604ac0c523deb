"""A plugin's verified facts: one statement a line, with its source."""

from pathlib import Path

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.tables.reader import Row, cell_text, column_key, read_table
from selfrag.errors import DataError
from selfrag.files import fingerprint
from selfrag.records import Passage
from selfrag.text.words import words

FACTS = "facts.jsonl"
MAX_CHARACTERS = 1000
SHOWN = 20
_EXAMPLE = '{"text": "A refund takes 14 days.", "source": "Terms, 2026"}'


def read_facts(path: Path) -> list[Passage]:
    """Return each fact as a passage whose ``doc`` is its source. Malformed rows raise one ``DataError`` together."""
    facts: dict[str, Passage] = {}
    errors: list[str] = []
    if path.stat().st_size < 64 and not decode_text(path.read_bytes(), path.name).strip():
        return []
    try:
        for row in read_table(path, known=("text", "source")):
            text, source = (_cell(row, name) for name in ("text", "source"))
            if problem := _problem(text, source):
                errors.append(f"{row.place}: {problem}")
            elif text and source:
                facts.setdefault(text, Passage(fingerprint(text), source, "", text))
    except DataError as error:
        errors.append(str(error))
    if errors:
        more = [f"and {len(errors) - SHOWN} more"] * (len(errors) > SHOWN)
        raise DataError("\n".join([*errors[:SHOWN], *more, f"Write each fact on a line of its own, like {_EXAMPLE}"]))
    return list(facts.values())


def _cell(row: Row, name: str) -> str | None:
    """None if it is a list or an object."""
    value = next((value for column, value in row.cells.items() if column_key(str(column)) == name), "")
    return None if isinstance(value, list | dict) else " ".join(cell_text(value).split())


def _problem(text: str | None, source: str | None) -> str:
    if text is None or source is None:
        return '"text" and "source" must each be one string.'
    if not words(text) or not source:
        return f'the fact has no "{"source" if words(text) else "text"}".'
    if len(text) > MAX_CHARACTERS:
        return f"the fact has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split it into statements."
    return ""
