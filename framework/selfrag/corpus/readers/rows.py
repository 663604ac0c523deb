"""Tables, whose rows are documents."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from html import unescape
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

from selfrag.corpus.chunking.sections import one_line
from selfrag.corpus.encoding import decode_text
from selfrag.corpus.readers.outline import Outline, literal, row_text, title_from_name
from selfrag.corpus.readers.sheets import named_rows
from selfrag.corpus.tables import reader as tables
from selfrag.corpus.tables.json_records import all_records
from selfrag.corpus.tables.reader import Row, cell_text, column_key
from selfrag.errors import DataError
from selfrag.files import fingerprint
from selfrag.records import Document
from selfrag.settings.schema import DocumentSettings

# In order of preference, spelled as ``column_key`` gives them.
_TEXT = (
    *("text", "content", "contents", "body", "pagecontent", "fulltext", "documenttext", "passage", "context"),
    *("paragraphs", "document", "article", "abstract"),
)
SYNONYMS = {
    "text": (*_TEXT, "description"),
    "id": ("id", "docid", "documentid", "doc", "uid", "uuid"),
    "title": ("title", "heading", "headline", "subject", "name"),
    "url": ("htmlurl", "url", "link", "uri", "sourceurl", "permalink", "weburl"),
}
_FAQ = {
    "title": ("question", "questions", "q", "faq", "frage", "pregunta", "domanda", "vraag", "pergunta"),
    "text": ("answer", "answers", "a", "response", "reply", "antwort", "réponse", "respuesta", "risposta", "antwoord"),
}
MAX_META_CHARACTERS = 500
_HTML = re.compile(r"</(?:p|div|li|h[1-6]|td|span|a|strong|em|b|i|su[bp]|del|s|pre)>|<br ?/?>|^\s*<p>", re.IGNORECASE)
_WORDS = re.compile(r"[^\W\d][.,]? \w|\w [^\W\d]")
_KEYS = frozenset((*SYNONYMS["text"], "question"))


class Rows:
    """Reads one table. ``skip`` is told of each row that is left out, and ``unread`` counts what else is."""

    def __init__(self, name: str, settings: DocumentSettings, skip: Callable[[str], None]) -> None:
        self.unread: Counter[str] = Counter()
        self._name, self._settings, self._skip = name, settings, skip
        self._written = Outline(name, settings)  # names and merged cells repeat, and count against the size limit
        self._chosen = tuple(settings.columns.items())

    def read(self, path: Path) -> Iterator[Document]:
        name, settings, suffix = self._name, self._settings, path.suffix.lower()
        if suffix in tables.GRID_SUFFIXES:
            for sheet, lines in tables.read_grids(path, name, settings, self.unread).items():
                is_default = re.fullmatch(r"(?:sheet|tabelle|feuil|hoja|blad) ?\d*", sheet, re.IGNORECASE)
                for caption, rows in groupby(named_rows(lines, name, _KEYS | {"answer"}), key=lambda pair: pair[0]):
                    section = ", ".join(dict.fromkeys(filter(None, ("" if is_default else sheet, caption))))
                    yield from self.documents((row for _, row in rows), section)
        elif suffix == ".parquet":
            yield from self.documents(tables.read_table(path, name=name, limits=settings))
        elif suffix != ".json" and _is_one_object_a_line(path):
            yield from self.documents(self._streamed_lines(path))
        else:
            yield from self.documents(self._records(tables.read_bytes(path, name, settings), name))

    def documents(self, rows: Iterable[Row], sheet: str | None = None) -> Iterator[Document]:
        """A row with no id is named by its content, so that adding a row renames no other.

        ``sheet`` is None for records that a program wrote. Otherwise it is the rows' section, which may be empty.
        """
        table, unshown = title_from_name(self._name), set[str]()
        for row in rows:
            cells, columns = row.cells, _columns(tuple(row.cells), self._chosen)
            key, title, url = (cell_text(cells[columns[r]]) if r in columns else "" for r in ("id", "title", "url"))
            title = re.sub(r"&#?\w+;", lambda m: unescape(m[0]), self._cell(title)) if {*"<&"} & {*title} else title
            rest = {column: value for column, value in cells.items() if column not in columns.values()}
            text = self._prose(cells[columns["text"]]) if "text" in columns else ""
            kind, meta = column_key(columns.get("text", "")), _meta(rest) if rest else {}
            if text and kind == column_key(self._settings.columns.get("text", "")):
                shown = {}
            elif text and sheet is None and kind in _TEXT:  # beside a program's text, codes and numbers are metadata
                shown = {k: v for k, v in rest.items() if k not in ("meta", "metadata") and _WORDS.search(str(v))}
            elif text and (" " in text or not text.isascii() or kind in _FAQ["text"] or not rest):
                shown = {k: v for k, v in cells.items() if k in rest or (k == columns.get("id") and rest)}
            elif text or rest or title or "text" not in columns:  # with no prose, the row is read across
                text, shown = "", {k: v for k, v in cells.items() if k != columns.get("url") or not rest}
            else:
                shown = {}
            unshown.update(rest.keys() - shown.keys())
            if text := f"{text}\n\n{self._named(shown)}".strip("\n") if shown else text:
                text = f"# {one_line(sheet)}\n\n{text}" if sheet else text
                self._written.grow(len(text) * (sheet is not None))
                key = key or f"{self._name}#{fingerprint(title, text, meta)}"
                yield Document(
                    key, text, title or table * (kind not in _TEXT or bool(sheet or shown)), url or None, meta
                )
            elif any(map(cell_text, cells.values())):
                self._skip(f'{row.place}: "{columns.get("text", "text")}" is empty. Fill it in, or remove the row.')
        self.unread["columns that serve only as filters"] += len(unshown)

    def _named(self, cells: Mapping[str, Any]) -> str:
        pairs = ((re.sub(r"^column \d+$", "", name), self._cell(value)) for name, value in _leaves(cells, ""))
        return literal(row_text(pairs))

    def _cell(self, value: Any) -> str:
        text = cell_text(value)
        return one_line(re.sub(r"(?m)^#+ |^`{3,}$", "", self._prose(text)) if "<" in text else text)

    def _prose(self, value: Any) -> str:
        """A list is a list of paragraphs, each a string or, as in SQuAD, an object with a text of its own."""
        if isinstance(value, list):
            return "\n\n".join(filter(None, map(self._prose, value)))
        if isinstance(value, dict):
            column = "rendered" if "rendered" in value else _columns(tuple(value), ()).get("text")
            return self._prose(value[column]) if column else self._named(value)
        text = cell_text(value).replace("\r", "\n")
        if "<" not in text or "```" in text or not _HTML.search(text):
            return literal(text)
        from selfrag.corpus.readers.html import add_html

        out = Outline(self._name, self._settings)
        add_html(text if "<pre" in text else text.replace("\n\n", "<br>"), out)
        self.unread += out.unread
        return out.text

    def _records(self, raw: bytes, place: str) -> list[Row]:
        text, keys = tables.table_text(raw, place, self._settings), {column_key(c) for _, c in self._chosen}
        return [Row(*record) for record in all_records(text, place, _KEYS | keys, self._settings.max_nesting)]

    def _streamed_lines(self, path: Path) -> Iterator[Row]:
        """This holds one line at a time, and goes on after a bad one."""
        with path.open("rb") as file:
            for number, line in enumerate(self._as_utf8(file), 1):
                place = f"{self._name}, line {number}"
                try:
                    yield from self._line(line, place)
                except DataError as error:
                    message = str(error).replace(f"{place}, line 1", place)
                    self._skip(message.replace("starts on line 1", "is on that line"))

    def _as_utf8(self, file: BinaryIO) -> Iterator[bytes]:
        for line in file:
            if not line.isascii() and line.decode(errors="ignore").encode() != line:
                yield from decode_text(line + file.read(), self._name, self._settings.encoding).encode().split(b"\n")
            else:
                yield line

    def _line(self, line: bytes, place: str) -> list[Row]:
        if line.count(b"{") + line.count(b"[") <= self._settings.max_nesting:
            with suppress(ValueError):  # the slower reader words the error
                if isinstance(cells := json.loads(line), dict):
                    return [Row(place, cells)]
        return self._records(line.strip(), place)


@lru_cache(maxsize=256)
def _columns(header: tuple[str, ...], chosen: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """The column that plays each role. A chosen name holds for the tables that have it."""
    by_key = {column_key(column): column for column in reversed(header)}
    columns = {role: by_key[column_key(column)] for role, column in chosen if column and column_key(column) in by_key}
    is_faq = all(by_key.keys() & set(words) for words in _FAQ.values()) and not by_key.keys() & set(_TEXT)
    for role, words in (*(_FAQ.items() if is_faq else ()), *SYNONYMS.items()):
        free = [by_key[word] for word in words if word in by_key and by_key[word] not in columns.values()]
        if free and role not in columns and (role, "") not in chosen:
            columns[role] = free[0]
    return columns


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The values inside objects and lists, each named by the keys that lead to it."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path} {key}".lstrip())
    elif isinstance(value, list | tuple) and any(isinstance(item, Mapping | list) for item in value):
        for item in value:
            yield from _leaves(item, path)
    elif not isinstance(value, bytes):
        yield path, ", ".join(map(cell_text, value)) if isinstance(value, list | tuple) else value


def _meta(cells: Mapping[str, Any]) -> dict[str, str]:
    inner = [value for column, value in cells.items() if column in ("meta", "metadata") and isinstance(value, dict)]
    pairs = (pair for table in (*inner, cells) for pair in table.items())
    texts = {cell_text(k): cell_text(v) for k, v in pairs if not isinstance(v, list | tuple | dict | bytes)}
    return {key: text for key, text in sorted(texts.items()) if 0 < len(text) <= MAX_META_CHARACTERS}


def _is_one_object_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        first = next((line for line in file if line.strip()), b"").removeprefix(b"\xef\xbb\xbf").strip()
    return first.startswith(b"{") and first.endswith(b"}") and b"\r" not in first and b"\0" not in first
