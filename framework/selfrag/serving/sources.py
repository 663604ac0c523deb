"""An answer's numbered sources, each with the words and sentences that the answer rests on."""

from collections.abc import Iterable
from typing import Any

from selfrag.feedback.corrections import is_correction
from selfrag.files import fingerprint
from selfrag.records import Answer, Passage
from selfrag.reporting.answers import cited_passages
from selfrag.text.highlight import Span, supporting_spans
from selfrag.text.sentences import sentence_spans


def sources_of(answer: Answer, question: str) -> list[dict[str, Any]]:
    """In the form of ``schemas.Source``, and in the order of their first citation."""
    sources = []
    for number, passage in enumerate(cited_passages(answer), 1):
        texts = [segment.text for segment in answer.segments if passage.id in {p.id for p in segment.passages}]
        marks = _merged(span for text in texts for span in supporting_spans(text, passage.text, question))
        sentences = [
            (a, b) for a, b in sentence_spans(passage.text) if any(a < end and start < b for start, end in marks)
        ]
        place = {"marks": marks, "sentences": _merged([*sentences, *marks])}
        sources.append({"number": number, "kind": _kind(passage), "passage": passage.citation(), **place})
    return sources


def _kind(passage: Passage) -> str:
    if is_correction(passage):
        return "correction"
    return "fact" if passage.id == fingerprint(passage.text) else "document"


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
