"""Pack paragraphs and sentences into chunks of a given size."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from selfrag.corpus.chunking.sections import code_of, fenced, paragraphs

SentenceStarts = Callable[[str], list[int]]

_CHARACTERS_PER_WORD = 20
_LABEL_WORDS = 8
_LONG_RUN = re.compile(rf"\S{{{_CHARACTERS_PER_WORD},}}")
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]")
_PHRASE_END = re.compile(r"[;:,|] |[；，、]")
_NAMED_CELL = re.compile(r" \| (?=[^|:]{1,150}: )")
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
    A code block or a table's row is cut only if no chunk can hold it.
    """
    blocks = list(_blocks(paragraphs(source), limit, sentence_starts))
    text = "\n".join(block for block, _ in blocks)
    if size_of(text) <= limit:
        return [text] if text else []

    def finer(span: _Span) -> list[_Span]:
        chunk = text[span.start : span.end]
        cuts = [0, *_cuts(chunk, span.grain, sentence_starts), len(chunk)]
        return [_Span(span.start + a, span.start + b, size_of(chunk[a:b]), span.grain + 1) for a, b in pairwise(cuts)]

    queue = deque(_spans(blocks))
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
            if _ends_with_lead_in(text, chunks[-1]) and chunks[-1][-1].size + span.size <= limit:
                queue.appendleft(chunks[-1].pop())
            chunks.append([])
            used = 0
    if len(chunks) > 1:
        _rebalance_tail(chunks[-2], chunks[-1], limit, finer)
    return [cut for chunk in chunks if chunk and (cut := text[chunk[0].start : chunk[-1].end].strip())]


def _ends_with_lead_in(text: str, chunk: list[_Span]) -> bool:
    """With a colon, or with a label: a short line with no full stop, after a sentence or a code block."""
    if len(chunk) < 2:
        return False
    before, last = (text[span.start : span.end].rstrip() for span in chunk[-2:])
    is_label = chunk[-1].grain == _PARAGRAPH and chunk[-1].size <= _LABEL_WORDS and not last.endswith((".", "!"))
    return last.endswith(":") or (is_label and before.endswith((".", "```")))


def _blocks(lines: list[str], limit: int, sentence_starts: SentenceStarts) -> Iterator[tuple[str, int]]:
    """Each paragraph with the finest grain that it has been cut to. Code and rows are cut here, and not again."""
    for before, line in zip(["", *lines], lines, strict=False):
        if code := code_of(line):
            room = limit - 2 - (size_of(before) if before.endswith(":") and size_of(before) < limit / 2 else 0)
            parts = (
                part
                for each in code.split("\n")
                for part in ([each] if size_of(each) <= room else pack(each, room, lambda _: []))
            )
            groups = ("\n".join(group).strip("\n") for group in _groups(parts, room, 0))
            yield from ((fenced(group), _WORD) for group in groups if group.strip())
        elif " | " in line and len(cells := _NAMED_CELL.split(line)) > 1:
            rows = [line] if size_of(line) <= limit else _row_parts(cells, limit, sentence_starts)
            yield from ((row, _WORD) for row in rows)
        else:
            yield line, _PARAGRAPH


def _row_parts(cells: list[str], limit: int, sentence_starts: SentenceStarts) -> list[str]:
    """Each part opens with the row's first, short cells, and each piece of a long cell with its column's name."""
    count = max(n for n in range(min(len(cells), 3)) if size_of(" | ".join(cells[:n])) <= limit / 4)
    room, pieces = limit - size_of(" | ".join([*cells[:count], ""])), []
    for cell in cells[count:]:
        name, _, value = cell.partition(": ")
        name, value = (f"{name}: ", value) if value and size_of(name) <= room / 2 else ("", cell)
        pieces += [name + piece for piece in pack(value, room - size_of(name), sentence_starts)]
    return [" | ".join([*cells[:count], *group]) for group in _groups(pieces, room, 1)]


def _groups(parts: Iterable[str], room: int, separator_size: int) -> list[list[str]]:
    groups: list[list[str]] = []
    used = room + 1
    for part in parts:
        if (used := used + separator_size + size_of(part)) > room:
            groups.append([])
            used = size_of(part)
        groups[-1].append(part)
    return groups


def _spans(blocks: list[tuple[str, int]]) -> Iterator[_Span]:
    start = 0
    for block, grain in blocks:
        yield _Span(start, start + len(block), size_of(block), grain)
        start += len(block) + 1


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
