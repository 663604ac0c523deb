"""Find the spans of a passage that support a sentence."""

import re
from difflib import SequenceMatcher

from selfrag.text.words import terms

_WORD = re.compile(r"\w+")
RUN_WORDS = 3


def supporting_spans(sentence: str, passage: str) -> list[tuple[int, int]]:
    """The word sequences that both share, in order, as (start, end) in code points of ``passage``.

    A short match of stop words, such as "of the", counts only if it is the whole sentence.
    """
    sentence_words, passage_words = [word.casefold() for word in _WORD.findall(sentence)], list(_WORD.finditer(passage))
    matcher = SequenceMatcher(None, sentence_words, [word[0].casefold() for word in passage_words], autojunk=False)
    spans = [
        (passage_words[start].start(), passage_words[start + size - 1].end())
        for offset, start, size in matcher.get_matching_blocks()
        if size
        and (size >= min(RUN_WORDS, len(sentence_words)) or terms(" ".join(sentence_words[offset : offset + size])))
    ]
    # Scripts that are written without spaces make one word of a whole clause.
    if not spans and (quote := sentence.strip()) and not quote.isascii() and quote in passage:
        return [(passage.index(quote), passage.index(quote) + len(quote))]
    return spans
