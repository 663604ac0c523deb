"""A document of a team's own index as passages. The corpus and the retriever both read it this way."""

import json
import re
from collections.abc import Iterator
from typing import Any

from selfrag.files import fingerprint
from selfrag.records import Passage
from selfrag.search.elastic.connection import Json
from selfrag.settings.schema import ExistingIndex

MAX_WORDS = 150
MAX_CHARACTERS = 1200  # for text with few spaces
_SENTENCE_END = re.compile(r"[.!?][\"')\]]*\s|[。！？\n]")
_OPENING = re.compile(rf"(?:\S+\s+){{{MAX_WORDS}}}")


def values(source: Any, path: str) -> list[str]:
    """The text of each value at a dotted path, through objects, lists and keys that hold dots themselves."""
    if isinstance(source, list):
        return [value for item in source for value in values(item, path)]
    if isinstance(source, dict):
        if not path and "inference" in source:  # a semantic_text field, as Elasticsearch before 8.18 stores it
            return values(source.get("text"), "")
        matching = (key for key in source if path == key or path.startswith(f"{key}."))
        return [value for key in matching for value in values(source[key], path[len(key) + 1 :])]
    if path or source is None:
        return []
    return [source.encode(errors="replace").decode() if isinstance(source, str) else json.dumps(source)]


def filter_values(hit: Json, fields: ExistingIndex, key: str) -> list[str]:
    if key == "doc":
        return _field(hit, fields.doc)[:1] or [hit["_id"]]
    return _field(hit, fields.filters[key])


def to_passages(hit: Json, fields: ExistingIndex) -> list[Passage]:
    """Empty for a document without text. Ids depend on the document's id and the passage's own text."""
    [doc] = filter_values(hit, fields, "doc")
    title = " ".join(_field(hit, fields.title))
    url = next(iter(_field(hit, fields.url)), None)
    meta = {key: ", ".join(field_values) for key, path in fields.filters.items() if (field_values := _field(hit, path))}
    texts = dict.fromkeys(_chunks("\n\n".join(_field(hit, fields.text))))
    return [Passage(fingerprint(hit["_id"], doc, title, text), doc, title, text, url, meta=meta) for text in texts]


def _field(hit: Json, path: str) -> list[str]:
    return [hit["_id"]] if path == "_id" else values(hit.get("_source", {}), path) if path else []


def _chunks(text: str) -> Iterator[str]:
    """Cut at the last end of a sentence that fits, or failing that at a space."""
    start = 0
    while start < len(text):
        window = text[start : start + MAX_CHARACTERS]
        if window[0].isspace():
            start += len(window) - len(window.lstrip())
            continue
        if opening := _OPENING.match(window):
            window = opening.group()
        if start + len(window) < len(text):
            ends = [end.end() for end in _SENTENCE_END.finditer(window, len(window) // 3)]
            window = window[: ends[-1] if ends else window.rfind(" ") + 1 or len(window)]
        yield window.strip()
        start += len(window)
