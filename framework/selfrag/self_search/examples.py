"""Supervised examples for the warm start: a question's gold data, written out in the five steps."""

from selfrag.records import Passage, Question
from selfrag.self_search.steps import FINAL
from selfrag.text.highlight import supporting_spans
from selfrag.text.sentences import sentence_around, sentence_spans
from selfrag.text.words import keywords, terms

MAX_CONCEPTS, HEADING_WORDS = 4, 8


def worked_steps(question: Question, passage: Passage | None, max_words: int) -> list[str]:
    """The text of each step. The evidence is a long answer itself, or the sentence that holds a short one."""
    answer = evidence = _truncate(question.answers[0], max_words)
    if passage and 2 * len(answer.split()) < max_words:
        spans = supporting_spans(answer, passage.text)
        around = sentence_around(passage.text, *max(spans, key=lambda s: s[1] - s[0])) if spans else ""
        around = around if answer.lower() in around.lower() else best_window(passage.text, question.text, max_words)
        evidence = around if len(around.split()) <= 2 * max_words else answer
    concepts = keywords(question.text)[-MAX_CONCEPTS:] or ["this"]
    source = _truncate(passage.heading if passage else "", HEADING_WORDS) or "the documents"
    return [
        ", ".join(concepts),
        f"See {source}",
        evidence,
        f"That covers {concepts[-1]}.",
        f"It fits. {FINAL} {answer}",
    ]


def best_window(text: str, question: str, max_words: int) -> str:
    """Up to ``max_words`` words, starting at the sentence that shares most words with the question."""
    start, _ = max(
        sentence_spans(text), key=lambda span: len(terms(text[slice(*span)]) & terms(question)), default=(0, 0)
    )
    return _truncate(text[start:], max_words)


def _truncate(text: str, max_words: int) -> str:
    """Cut to ``max_words`` words, at a sentence boundary if one is near the limit."""
    kept = " ".join(text.split()[:max_words])
    ends = [end for _, end in sentence_spans(kept)[:-1] if end >= 0.7 * len(kept)]
    return kept[: ends[-1]] if ends and len(text.split()) > max_words else kept
