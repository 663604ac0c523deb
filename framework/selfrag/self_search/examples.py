"""What the warm start teaches: a question's gold data, written out in the five steps."""

from selfrag.records import Passage, Question
from selfrag.self_search.steps import FINAL
from selfrag.text.highlight import supporting_spans
from selfrag.text.sentences import sentence_around, sentence_spans
from selfrag.text.words import keywords, stems

MOST_CONCEPTS, HEADING_WORDS = 4, 8


def worked_steps(question: Question, passage: Passage | None, most_words: int) -> list[str]:
    """A long answer is its own evidence. A short one has the sentence of its passage that holds it."""
    answer = evidence = _cut(question.answers[0], most_words)
    if passage and 2 * len(answer.split()) < most_words:
        spans = supporting_spans(answer, passage.text)
        around = sentence_around(passage.text, *max(spans, key=lambda s: s[1] - s[0])) if spans else ""
        around = around if answer.lower() in around.lower() else best_window(passage.text, question.text, most_words)
        evidence = around if len(around.split()) <= 2 * most_words else answer
    concepts = keywords(question.text)[-MOST_CONCEPTS:] or ["this"]
    source = _cut(passage.heading if passage else "", HEADING_WORDS) or "the documents"
    return [
        ", ".join(concepts),
        f"See {source}",
        evidence,
        f"That covers {concepts[-1]}.",
        f"It fits. {FINAL} {answer}",
    ]


def best_window(text: str, question: str, most_words: int) -> str:
    """Up to ``most_words`` words, from the start of the sentence that has most of the question's."""
    start, _ = max(
        sentence_spans(text), key=lambda span: len(stems(text[slice(*span)]) & stems(question)), default=(0, 0)
    )
    return _cut(text[start:], most_words)


def _cut(text: str, most_words: int) -> str:
    """At a sentence's end, where that keeps most of the room."""
    kept = " ".join(text.split()[:most_words])
    ends = [end for _, end in sentence_spans(kept)[:-1] if end >= 0.7 * len(kept)]
    return kept[: ends[-1]] if ends and len(text.split()) > most_words else kept
