"""Questions written from the documents, for the splits that have no real ones."""

import heapq
import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from selfrag.corpus.sentences import split_sentences
from selfrag.domain.settings import Settings
from selfrag.errors import DataError
from selfrag.files import fingerprint
from selfrag.labeling.spans import Span, choose_span, draw_length
from selfrag.metrics import coverage, normalise, words
from selfrag.models.chat import Chat
from selfrag.records import Passage, Question, Split

SHARES: dict[Split, float] = {"train": 0.7, "dev": 0.15, "test": 0.15}
MIN_QUESTIONS = 10
_TRIES_PER_PASSAGE = 8
_ABOUT_THE_TEXT = re.compile(
    r"\b(main idea|most likely|title|passage|the (text|article|author|sentence|following)|best summary)\b", re.I
)


def write_questions(
    passages: Iterable[Passage],
    splits: Sequence[Split],
    lengths: Sequence[int],
    chat: Chat,
    nlp: Any,
    settings: Settings,
) -> list[Question]:
    """Choose answers first, at the ``lengths`` of real ones if any are known, and then ask for their questions."""
    spans = choose_spans(passages, lengths, nlp, settings)
    replies = chat.complete(
        [_prompt(span, passage) for span, passage in spans.items()], max_tokens=32, label="writing questions"
    )
    written: dict[str, Question] = {}
    for (span, passage), reply in zip(spans.items(), replies, strict=True):
        text = reply.strip().partition("\n")[0].removeprefix("Question:").strip()
        if _is_usable(text, span):
            key = f"written-{fingerprint(passage.id, text)}"
            question = Question(
                key, text, (span.answer,), passage.doc, (span.context,), gold=(passage.id,), synthetic=True
            )
            written.setdefault(normalise(text), question)
    _require_enough(len(written))
    return _dealt(list(written.values()), splits)


def choose_spans(
    passages: Iterable[Passage], lengths: Sequence[int], nlp: Any, settings: Settings
) -> dict[Span, Passage]:
    """The answers to ask questions for, from a seeded sample of the passages."""
    rng = random.Random(settings.seed)
    count = settings.questions.synthetic_count
    sample = heapq.nsmallest(3 * count, passages, key=lambda passage: fingerprint(settings.seed, passage.id))
    sentences = [split_sentences(nlp, passage.text) for passage in sample]
    spans: dict[Span, Passage] = {}
    for passage, parts in list(zip(sample, sentences, strict=True)) * _TRIES_PER_PASSAGE:
        if len(spans) < count and (span := choose_span(parts, draw_length(lengths, settings.answer.style, rng), rng)):
            spans.setdefault(span, passage)
    _require_enough(len(spans))
    return spans


def _require_enough(count: int) -> None:
    if count < MIN_QUESTIONS:
        raise DataError(
            f"These documents yield {count} usable questions to train on, and a run needs {MIN_QUESTIONS}. Add English "
            "prose, or train on real questions: give a question file and --set questions.synthetic=never."
        )


def _prompt(span: Span, passage: Passage) -> str:
    topic = " ".join((passage.section or passage.title).split()[-12:])
    return f'{topic}: {span.context}\n\nWrite a question about this text whose answer is "{span.focus}".'


def _is_usable(question: str, span: Span) -> bool:
    """A real question, about the matter and not the text, which does not give its answer away."""
    asks = question.endswith("?") and len(words(question)) >= 4 and not _ABOUT_THE_TEXT.search(question)
    return asks and coverage(span.answer, question) < 0.5


def _dealt(questions: list[Question], splits: Sequence[Split]) -> list[Question]:
    """Deal whole documents to the splits, or else whole passages, or else single questions."""
    units: list[list[str | None]] = [
        [q.doc for q in questions],
        [q.gold[0] for q in questions],
        [q.id for q in questions],
    ]
    keys = next((unit for unit, least in zip(units, (10, len(splits), 0), strict=True) if len(set(unit)) >= least))
    groups: dict[str, list[Question]] = {}
    for question, key in zip(questions, keys, strict=True):
        groups.setdefault(fingerprint(key), []).append(question)
    dealt: dict[Split, list[Question]] = {split: [] for split in splits}
    for _, group in sorted(groups.items()):
        split = min(splits, key=lambda name: len(dealt[name]) / SHARES[name])
        dealt[split] += [replace(question, split=split) for question in group]
    return [question for group in dealt.values() for question in group]
