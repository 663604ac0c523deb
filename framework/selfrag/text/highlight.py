"""Which words of a passage back a sentence."""

import re
from difflib import SequenceMatcher

from selfrag.text.words import stems

_WORD = re.compile(r"\w+")
RUN_WORDS = 3


def supporting_spans(sentence: str, passage: str) -> list[tuple[int, int]]:
    """The runs of words that both share, in their order, as (start, end) in code points of ``passage``.

    A short run of little words, such as "of the", counts only if it is the whole sentence.
    """
    said, found = [word.casefold() for word in _WORD.findall(sentence)], list(_WORD.finditer(passage))
    matcher = SequenceMatcher(None, said, [word[0].casefold() for word in found], autojunk=False)
    spans = [
        (found[start].start(), found[start + size - 1].end())
        for place, start, size in matcher.get_matching_blocks()
        if size and (size >= min(RUN_WORDS, len(said)) or stems(" ".join(said[place : place + size])))
    ]
    # Scripts that are written without spaces make one word of a whole clause.
    if not spans and (quote := sentence.strip()) and not quote.isascii() and quote in passage:
        return [(passage.index(quote), passage.index(quote) + len(quote))]
    return spans
