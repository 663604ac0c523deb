"""An answer as a chat message. Clients drop extra fields, so its doubt and its sources are in the text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from selfrag.errors import DataError
from selfrag.files import to_json
from selfrag.records import Passage
from selfrag.reporting.answers import I_DO_NOT_KNOW, marked_segments
from selfrag.serving.openai_schemas import ResponseFormat
from selfrag.serving.service import Served
from selfrag.text.quotes import spaced

NEAREST = "The nearest passages, which may not answer it:"
# The fields of a reply in JSON, with their types.
JSON_FIELDS = {
    "answer": "string",
    "abstained": "boolean",
    "confidence": "number",
    "doubtful": "boolean",
    "caveat": "string",
    "sources": "array",
}
_UNGRADED = {"citations": [], "doubtful": False, "caveat": "", "confidence": 0.0, "abstained": False}
_FOOTER = re.compile(rf"\n\n(?:\[1\] |Doubtful: |This reply rests on no document|{NEAREST})")
_MARKS = re.compile(r"(?<=[\s\]])\[(?:\d+|no source|from memory)\]")


@dataclass(frozen=True)
class Reply:
    """``pieces`` are the chunks of a stream, and ``fields`` what the reply has beyond OpenAI's."""

    pieces: Sequence[str]
    fields: Mapping[str, Any] = field(default_factory=lambda: {**_UNGRADED, "from_memory": False})
    tokens_read: int = 0
    tokens_written: int = 0

    @property
    def text(self) -> str:
        return "".join(self.pieces)


def json_fields(wanted: ResponseFormat | None) -> tuple[str, ...]:
    """The fields of the JSON object that a client asks for; none if it asks for text. Raises for any other."""
    if wanted is None or wanted.type == "text":
        return ()
    if wanted.type == "json_object":
        return tuple(JSON_FIELDS)
    shape = (wanted.json_schema or wanted).shape or {}
    properties = shape.get("properties") if wanted.type == "json_schema" else None
    if properties and isinstance(properties, dict) and all(map(_is_ours, properties, properties.values())):
        return tuple(properties)
    raise DataError(
        'This model cannot write that response format. Ask for "text", for "json_object", or for a "json_schema" with '
        f"any of these properties: {', '.join(f'{name} ({kind})' for name, kind in JSON_FIELDS.items())}."
    )


def reply_of(served: Served, as_json: Sequence[str] = ()) -> Reply:
    """``as_json`` names the fields of a JSON object that takes the text's place."""
    answer, caveat = served.decoded.answer, served.caveat
    segments, cited = marked_segments(answer)
    sources = [f"[{number}] {_source(passage)}" for number, passage in enumerate(cited, 1)]
    grades = {"doubtful": caveat.doubtful, "caveat": caveat.text, "confidence": answer.confidence}
    grades["abstained"] = answer.abstained
    pieces = spaced(segments) or [I_DO_NOT_KNOW]
    if as_json:
        values = {
            "answer": "".join(pieces)
            if "sources" in as_json
            else answer.answer or answer.clarification or I_DO_NOT_KNOW
        }
        if caveat.doubtful and not {"doubtful", "caveat"} & set(as_json):
            values["answer"] += f"\n\n{caveat.text}"
        pieces = [to_json({name: {**values, **grades, "sources": sources}[name] for name in as_json})]
    else:
        pieces += [f"\n\n{caveat.text}"] * bool(caveat.text)
        pieces += ["\n" * (1 + (not place)) + source for place, source in enumerate(sources)]
        if nearest := dict.fromkeys(map(_source, answer.nearest)):
            pieces.append(f"\n\n{NEAREST}" + "".join(f"\n- {source}" for source in nearest))
    citations = [{"number": number, **passage.citation()} for number, passage in enumerate(cited, 1)]
    written = min(len(answer.answer.split()), served.decoded.tokens)
    fields = {"citations": citations, **grades, "from_memory": answer.from_memory}
    return Reply(pieces, fields, served.decoded.tokens - written, written)


def bare_answer(text: str) -> str:
    """An earlier reply that a client sends back, without the marks, caveat and sources that were added to it."""
    if text.startswith(I_DO_NOT_KNOW):
        return I_DO_NOT_KNOW
    answer, *footer = _FOOTER.split(text, maxsplit=1)
    return re.sub(r"(?<=\S) {2,}", " ", _MARKS.sub("", answer)).strip() if footer else text.strip()


def _is_ours(name: str, shape: Any) -> bool:
    if not isinstance(shape, dict) or name not in JSON_FIELDS or {"enum", "const", "$ref"} & set(shape):
        return False
    items = shape.get("items", {})
    return shape.get("type") == JSON_FIELDS[name] and isinstance(items, dict) and items in ({}, {"type": "string"})


def _source(passage: Passage) -> str:
    return " ".join(f"{passage.heading} ({passage.place})".split())
