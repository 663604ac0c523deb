"""Tables whose rows are documents."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.readers.outline import literal
from selfrag.corpus.tables.json_records import json_records
from selfrag.corpus.tables.reader import Row, cell_text, column_key, read_table
from selfrag.errors import DataError
from selfrag.files import fingerprint
from selfrag.records import Document
from selfrag.settings.schema import DocumentSettings

# In order of preference, spelled as ``column_key`` gives them.
SYNONYMS = {
    "text": (
        *("text", "content", "contents", "body", "pagecontent", "fulltext", "documenttext", "passage", "context"),
        *("paragraphs", "document", "article", "abstract", "description"),
    ),
    "id": ("id", "docid", "documentid", "doc", "uid", "uuid"),
    "title": ("title", "heading", "headline", "subject", "name"),
    "url": ("url", "link", "uri", "sourceurl"),
}
MAX_META_CHARACTERS = 500
Skip = Callable[[str], None]


def read_rows(path: Path, name: str, settings: DocumentSettings, skip: Skip) -> Iterator[Document]:
    known = [*settings.columns.values(), *(word for words in SYNONYMS.values() for word in words)]
    if path.suffix.lower() in (".jsonl", ".ndjson") and _is_one_object_a_line(path):
        rows = _streamed_lines(path, name, settings, skip)
    else:
        rows = read_table(path, name=name, known=known, limits=settings)
    return row_documents(rows, name, settings, skip)


def row_documents(rows: Iterable[Row], name: str, settings: DocumentSettings, skip: Skip) -> Iterator[Document]:
    """A row with no id is named by its content, so that adding a row renames no other."""
    chosen = tuple(settings.columns.items())
    unseen = dict(settings.columns)
    for row in rows:
        columns = _columns(tuple(row.cells), chosen)
        if "text" not in columns:
            skip(_no_column(row, settings.columns.get("text", "text")))
            continue
        unseen = {role: column for role, column in unseen.items() if role not in columns}
        if not (text := _prose(row.cells[columns["text"]])):
            skip(f'{row.place}: "{columns["text"]}" is empty. Fill it in, or remove the row.')
            continue
        key, title, url = (
            cell_text(row.cells[columns[role]]) if role in columns else "" for role in ("id", "title", "url")
        )
        meta = _meta({column: value for column, value in row.cells.items() if column not in columns.values()})
        yield Document(key or f"{name}#{fingerprint(title, text, meta)}", literal(text), title, url or None, meta)
    for role, column in unseen.items():
        if role != "text":
            skip(f'{name}: no column "{column}", so its rows have no {role}. Correct documents.columns.{role}.')


@lru_cache(maxsize=256)
def _columns(header: tuple[str, ...], chosen: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """The column that plays each role."""
    by_key = {column_key(column): column for column in reversed(header)}
    columns = {role: by_key[column_key(column)] for role, column in chosen if column_key(column) in by_key}
    for role, words in SYNONYMS.items():
        free = [by_key[word] for word in words if word in by_key and by_key[word] not in columns.values()]
        if free and role not in dict(chosen):
            columns[role] = free[0]
    return columns


def _no_column(row: Row, column: str) -> str:
    header = [str(name)[:40] for name in row.cells][:20]
    longest = max(row.cells, key=lambda name: len(cell_text(row.cells[name])), default="")[:40]
    return (
        f'{row.place}: no column "{column}" (found: {", ".join(header)}). Rename it, or set '
        f'documents.columns.text = "{longest}" in domain.toml.'
    )


def _prose(value: Any) -> str:
    """A list is a list of paragraphs, each a string or, as in SQuAD, an object with a text of its own."""
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(_prose, value)))
    if isinstance(value, dict) and "text" in (columns := _columns(tuple(value), ())):
        return _prose(value[columns["text"]])
    return cell_text(value).replace("\r", "\n")


def _meta(cells: Mapping[str, Any]) -> dict[str, str]:
    inner = [value for column, value in cells.items() if column in ("meta", "metadata") and isinstance(value, dict)]
    pairs = (pair for table in (*inner, cells) for pair in table.items())
    texts = {cell_text(k): cell_text(v) for k, v in pairs if not isinstance(v, list | tuple | dict | bytes)}
    return {key: text for key, text in sorted(texts.items()) if 0 < len(text) <= MAX_META_CHARACTERS}


def _is_one_object_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        first = next((line for line in file if line.strip()), b"").removeprefix(b"\xef\xbb\xbf").strip()
    return first.startswith(b"{") and first.endswith(b"}") and b"\r" not in first and b"\0" not in first


def _streamed_lines(path: Path, name: str, limits: DocumentSettings, skip: Skip) -> Iterator[Row]:
    """Unlike ``read_table``, this holds one line at a time and goes on after a bad one."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            place = f"{name}, line {number}"
            try:
                yield from (Row(place, cells) for cells in _objects(line, place, limits.max_nesting) if cells)
            except DataError as error:
                skip(str(error).replace(f"{place}, line 1", place).replace("starts on line 1", "is on that line"))


def _objects(line: bytes, place: str, max_nesting: int) -> list[dict[str, Any]]:
    if line.count(b"{") + line.count(b"[") <= max_nesting:
        try:
            if isinstance(cells := json.loads(line), dict):
                return [cells]
        except ValueError:
            pass  # the slower reader knows more encodings, and words the error
    keys = frozenset(SYNONYMS["text"])
    return [cells for _, cells in json_records(decode_text(line, place).strip(), place, keys, max_nesting)]
