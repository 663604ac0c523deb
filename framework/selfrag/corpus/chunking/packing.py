"""Pack paragraphs and sentences into chunks of a given size."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from selfrag.corpus.chunking.sections import paragraphs

SentenceStarts = Callable[[str], list[int]]

_CHARACTERS_PER_WORD = 20
_LONG_RUN = re.compile(rf"\S{{{_CHARACTERS_PER_WORD},}}")
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_PHRASE_END = re.compile(r"[;:,|] |[；，、]")
_PARAGRAPH, _SENTENCE, _PHRASE, _WORD = range(4)


class _Span(NamedTuple):
    start: int
    end: int
    size: int
    grain: int


def size_of(text: str) -> int:
    """Words, plus one for every 20 characters of an unbroken string and every 2 of a script without spaces."""
    size = len(text.split()) + sum(len(run) // _CHARACTERS_PER_WORD for run in _LONG_RUN.findall(text))
    return size if text.isascii() else size + (len(_UNSPACED.findall(text)) + 1) // 2


def pack(source: str, limit: int, sentence_starts: SentenceStarts) -> list[str]:
    """Split ``source`` into chunks of at most ``limit`` words, with one newline between paragraphs.

    A chunk that is half full ends with its paragraph. Only the paragraphs that must be cut are given to spaCy.
    """
    lines = paragraphs(source)
    text = "\n".join(lines)
    if size_of(text) <= limit:
        return [text] if text else []

    def finer(span: _Span) -> list[_Span]:
        chunk = text[span.start : span.end]
        cuts = [0, *_cuts(chunk, span.grain, sentence_starts), len(chunk)]
        return [_Span(span.start + a, span.start + b, size_of(chunk[a:b]), span.grain + 1) for a, b in pairwise(cuts)]

    queue = deque(_paragraph_spans(lines))
    chunks: list[list[_Span]] = [[]]
    used = 0
    while queue:
        span = queue.popleft()
        if used + span.size <= limit:
            chunks[-1].append(span)
            used += span.size
        elif used < limit / 2 and (span.grain == _PARAGRAPH or span.size > limit):
            queue.extendleft(reversed(finer(span)))
        else:
            queue.appendleft(span)
            chunks.append([])
            used = 0
    if len(chunks) > 1:
        _rebalance_tail(chunks[-2], chunks[-1], limit, finer)
    return [cut for chunk in chunks if chunk and (cut := text[chunk[0].start : chunk[-1].end].strip())]


def _paragraph_spans(lines: list[str]) -> Iterator[_Span]:
    start = 0
    for line in lines:
        yield _Span(start, start + len(line), size_of(line), _PARAGRAPH)
        start += len(line) + 1


def _cuts(text: str, grain: int, sentence_starts: SentenceStarts) -> list[int]:
    if grain == _PARAGRAPH:
        return sentence_starts(text)
    if grain == _SENTENCE:
        return [match.end() for match in _PHRASE_END.finditer(text)]
    if grain == _PHRASE:
        return [match.end() for match in re.finditer(" ", text)]
    return list(range(_CHARACTERS_PER_WORD, len(text), _CHARACTERS_PER_WORD))


def _rebalance_tail(before: list[_Span], tail: list[_Span], limit: int, finer: Callable[[_Span], list[_Span]]) -> None:
    """Move spans from the end of the previous chunk into a last chunk that is too small to stand alone."""
    while (size := sum(span.size for span in tail)) < limit / 4 and before:
        last = before[-1]
        if size + last.size <= limit and sum(span.size for span in before[:-1]) >= limit / 4:
            tail.insert(0, before.pop())
        elif last.grain == _PARAGRAPH:
            before[-1:] = finer(last)
        else:
            return
