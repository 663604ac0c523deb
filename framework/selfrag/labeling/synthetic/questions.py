"""Questions written from the documents, for the splits that have no real ones."""

import heapq
import math
import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from selfrag.corpus.chunking.sentences import split_sentences
from selfrag.decoding.protocols import Retriever
from selfrag.errors import DataError
from selfrag.files import fingerprint
from selfrag.labeling.synthetic.rearranged import rearrangements
from selfrag.labeling.synthetic.spans import Span, choose_span, draw_length, is_prose, run_of_sentences
from selfrag.models.chat import Chat
from selfrag.records import Passage, Query, Question, Split
from selfrag.settings.schema import Settings
from selfrag.text.words import coverage, normalise, words

SHARES: dict[Split, float] = {"train": 0.7, "dev": 0.15, "test": 0.15}
MIN_QUESTIONS = 10
FOUND_WITHIN = 5
_TRIES_PER_PASSAGE = 8
_ABOUT_THE_TEXT = re.compile(
    r"\b(main idea|most likely|title|passage|the (text|article|author|sentence|following)|best summary)\b", re.I
)


def synthesize_questions(
    passages: Iterable[Passage],
    splits: Sequence[Split],
    lengths: Sequence[int],
    chat: Chat,
    nlp: Any,
    retriever: Retriever,
    settings: Settings,
) -> list[Question]:
    """Choose answers first, at the ``lengths`` of real ones if any are known, and then find their questions."""
    spans, rearranged = choose_answers(passages, lengths, nlp, settings)
    prompts = [_prompt(span, passage) for span, passage in spans.items()]
    replies = chat.complete(prompts, max_tokens=32, label="writing questions")
    written: dict[str, Question] = {}
    for (span, passage), reply in zip(spans.items(), replies, strict=True):
        text = reply.strip().partition("\n")[0].removeprefix("Question:").strip()
        if _is_usable(text, span):
            written.setdefault(normalise(text), _question(text, span.answer, span.context, passage))
    for question in rearranged:
        written.setdefault(normalise(question.text), question)
    questions = _specific(list(written.values()), retriever)
    _require_enough(len(questions))
    return _dealt(questions, splits)


def choose_answers(
    passages: Iterable[Passage], lengths: Sequence[int], nlp: Any, settings: Settings
) -> tuple[dict[Span, Passage], list[Question]]:
    """From a seeded sample of the passages: answers for the writer to ask about, and rearranged sentences."""
    rng, own, style = random.Random(settings.seed), settings.questions, settings.answer.style
    size = 3 * own.synthetic_count + 2 * own.rearranged_count
    sample = heapq.nsmallest(size, passages, key=lambda passage: fingerprint(settings.seed, passage.id))
    split = [(passage, split_sentences(nlp, passage.text)) for passage in sample]
    spans: dict[Span, Passage] = {}
    for passage, parts in split * _TRIES_PER_PASSAGE:
        if len(spans) < own.synthetic_count and (span := choose_span(parts, draw_length(lengths, style, rng), rng)):
            spans.setdefault(span, passage)
    rearranged: dict[str, Question] = {}
    for passage, parts in split[::-1] * _TRIES_PER_PASSAGE:
        if len(rearranged) < own.rearranged_count and (
            question := _rearranged(passage, parts, draw_length(lengths, style, rng), style)
        ):
            rearranged.setdefault(question.text, question)
    _require_enough(len(spans) + len(rearranged))
    return spans, list(rearranged.values())


def _rearranged(passage: Passage, sentences: Sequence[str], length: int, style: str) -> Question | None:
    """The question whose answer is nearest to ``length`` words. A long answer is its sentence and those after it."""
    options = []
    for index, sentence in enumerate(sentences):
        for asked in rearrangements(sentence) if is_prose(sentence) else ():
            whole = run_of_sentences(sentences, index, length)
            options.append((asked.question, *((whole, whole) if style == "long" else (asked.answer, sentence))))
    best = min(options, key=lambda option: abs(math.log(len(option[1].split()) / max(length, 1))), default=None)
    return _question(best[0], best[1], best[2], passage) if best else None


def _question(text: str, answer: str, context: str, passage: Passage) -> Question:
    key = f"written-{fingerprint(passage.id, text)}"
    return Question(key, text, (answer,), passage.doc, (context,), gold=(passage.id,), synthetic=True)


def _specific(questions: list[Question], retriever: Retriever) -> list[Question]:
    """Those by which a search finds their passage. A vague one would teach that any passage may be the right one."""
    found = retriever.retrieve([Query(question.text) for question in questions], FOUND_WITHIN)
    return [q for q, hits in zip(questions, found, strict=True) if any(hit.passage.id in q.gold for hit in hits)]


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
