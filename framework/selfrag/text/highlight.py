"""Find the spans of a passage that support a sentence."""

import re
from difflib import SequenceMatcher

from selfrag.text.sentences import sentence_around, sentence_spans
from selfrag.text.words import terms

_WORD = re.compile(r"\w+")
RUN_WORDS = 3
Span = tuple[int, int]


def supporting_spans(sentence: str, passage: str, question: str = "") -> list[Span]:
    """The word sequences that both share, in order, as (start, end) in code points of ``passage``.

    A short match of stop words, such as "of the", counts only if it is the whole sentence. Where several of the
    passage's sentences hold the whole match, the one that shares most terms with ``question`` is marked.
    """
    said = [word.casefold() for word in _WORD.findall(sentence)]
    spans, matched = _shared_runs(said, passage, (0, len(passage)))
    if spans and (asked := terms(question)):
        most = len(asked & terms(sentence_around(passage, spans[0][0], spans[-1][1])))
        for start, end in sentence_spans(passage):
            if (shared := len(asked & terms(passage[start:end]))) > most:
                within, count = _shared_runs(said, passage, (start, end))
                if count >= matched:
                    spans, most = within, shared
    # Scripts that are written without spaces make one word of a whole clause.
    if not spans and (quote := sentence.strip()) and not quote.isascii() and quote in passage:
        return [(passage.index(quote), passage.index(quote) + len(quote))]
    return spans


def _shared_runs(said: list[str], passage: str, part: Span) -> tuple[list[Span], int]:
    """The runs of ``said`` in that part of the passage, and how many words they hold."""
    found = list(_WORD.finditer(passage, *part))
    matcher = SequenceMatcher(None, said, [word[0].casefold() for word in found], autojunk=False)
    runs = [
        (start, size)
        for offset, start, size in matcher.get_matching_blocks()
        if size and (size >= min(RUN_WORDS, len(said)) or terms(" ".join(said[offset : offset + size])))
    ]
    return [(found[start].start(), found[start + size - 1].end()) for start, size in runs], sum(n for _, n in runs)
