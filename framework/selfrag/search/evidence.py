"""Reranking within a passage: which of its sentences answers the question (answer sentence selection)."""

from collections.abc import Callable, Sequence

from selfrag.records import Evidence, Passage
from selfrag.text.quotes import Limits, best_quote, quotable_spans

Rerank = Callable[[Sequence[tuple[str, str]]], Sequence[float]]


def find_evidence(rerank: Rerank, limits: Limits, asked: Sequence[tuple[str, Passage]]) -> list[Evidence | None]:
    """For each (question, passage). Each sentence is scored under its heading, which often names its subject."""
    spans = [quotable_spans(passage.text) for _, passage in asked]
    pairs = [
        (question, f"{passage.heading}\n{passage.text[start:end]}")
        for (question, passage), each in zip(asked, spans, strict=True)
        for start, end in each
    ]
    all_scores, found = iter(rerank(pairs) if pairs else ()), list[Evidence | None]()
    for (_, passage), each in zip(asked, spans, strict=True):
        scores = [next(all_scores) for _ in each]
        sentence, quote = best_quote(passage.text, each, scores, limits)
        found.append(Evidence(sentence, quote, max(scores), tuple(scores)) if quote else None)
    return found
