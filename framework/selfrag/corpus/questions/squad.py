"""SQuAD's layout: articles of paragraphs of questions, whose answers are offsets into a context."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from selfrag.corpus.tables.reader import Row
from selfrag.errors import DataError

_SENTENCE_END = re.compile(r"[.!?。][\"')\]]*\s+(?![a-z])|\n\s*\n")
_REACH = 100
_MIN_CHARACTERS = 40


def flatten_squad(rows: Iterable[Row]) -> Iterator[Row]:
    """Turn nested articles, and flat rows with a context and offsets, into plain rows. Other rows pass through."""
    for row in rows:
        if "paragraphs" not in row.cells and "qas" not in row.cells:
            yield replace(row, cells=_with_evidence(row.cells))
            continue
        paragraphs = _objects(row.cells, "paragraphs", row.place) if "paragraphs" in row.cells else [row.cells]
        for number, paragraph in enumerate(paragraphs, 1):
            place = f"{row.place}, paragraph {number}"
            shared = {"title": row.cells.get("title") or paragraph.get("document_id")}
            for index, qa in enumerate(_objects(paragraph, "qas", place), 1):
                cells = _with_evidence({**shared, "context": paragraph.get("context"), **qa})
                yield Row(f"{place}, question {index}", cells)


def evidence_around(context: str, answer: str, start: int) -> str:
    """The occurrence of ``answer`` nearest to ``start``, with enough of its sentence to tell it from the others.

    Offsets are often a few characters off. The result is empty if ``context`` lacks the answer.
    """
    span = answer.strip()
    start = max(start, 0)
    offsets = [at for at in (context.rfind(span, 0, start + len(span)), context.find(span, start)) if at >= 0]
    if not span or not offsets:
        return ""
    left = min(offsets, key=lambda at: abs(at - start))
    right = left + len(span)
    low, high = max(left - _REACH, 0), min(right + _REACH, len(context))
    first = max((m.end() for m in _SENTENCE_END.finditer(context, low, left + 1) if m.end() <= left), default=low)
    last = end.end() if (end := _SENTENCE_END.search(context, right - 1, high)) else high
    if last - first < _MIN_CHARACTERS:
        first, last = max(left - _MIN_CHARACTERS, 0), min(right + _MIN_CHARACTERS, len(context))
    # Drop the halves of words at either end.
    while 0 < first < left and not context[first - 1].isspace():
        first += 1
    while right < last < len(context) and not (context[last - 1].isspace() or context[last].isspace()):
        last -= 1
    return context[first:last].strip()


def _with_evidence(cells: Mapping[str, Any]) -> Mapping[str, Any]:
    if cells.get("is_impossible") is True:
        return {**cells, "answer" if "answer" in cells else "answers": [], "context": None}
    answers, context = cells.get("answers"), cells.get("context")
    if isinstance(answers, dict) and isinstance(answers.get("text"), list):
        starts = answers.get("answer_start")
        starts = dict(enumerate(starts)) if isinstance(starts, list) else {}
        answers = [{"text": text, "answer_start": starts.get(i)} for i, text in enumerate(answers["text"])]
    if not isinstance(context, str) or not isinstance(answers, list) or not all(isinstance(a, dict) for a in answers):
        return cells
    evidence = [
        evidence_around(context, str(answer.get("text") or ""), start) or context
        if isinstance(start := answer.get("answer_start"), int)
        else context
        for answer in answers
    ]
    return {**cells, "context": evidence}


def _objects(holder: Mapping[str, Any], key: str, place: str) -> list[Mapping[str, Any]]:
    items = holder.get(key)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise DataError(f'{place}: "{key}" is not a list of objects, as it is in SQuAD\'s layout. Correct it.')
    return items
