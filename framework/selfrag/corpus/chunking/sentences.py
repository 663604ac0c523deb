"""Sentence boundaries, from the plugin's spaCy pipeline or a blank one."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from selfrag.domain.hooks import Hooks
from selfrag.errors import SettingsError

if TYPE_CHECKING:
    from spacy.language import Language

_WINDOW = 50_000
_ABBREVIATIONS = "al approx cf eq eqs fig figs incl pp ref refs resp sp spp subsp suppl viz vol vs"
# These are words too, so they are abbreviations only before a number.
_BEFORE_NUMBER = "art ca ch ex no nos p par para sec sect tab"
_FALSE_END = re.compile(
    rf"\b(?:{_ABBREVIATIONS.replace(' ', '|')})\.(?= (?-i:[^A-Z]|[A-Z]\d))"
    rf"|\b(?:{_BEFORE_NUMBER.replace(' ', '|')})\.(?= \d)"
    r"|(?:^|(?<=[.:;] ))\d{1,3}(?:\.\d+)*\.(?= )",
    re.IGNORECASE,
)
_IDEOGRAPHIC_END = re.compile(r"[。！？]+[」』）”’]*")
_LINE_END = re.compile(r"\n\s*\n|\n(?![ \t]*[a-z])|\f")
# spaCy's affix rules take quadratic time on long unbroken strings.
_UNBROKEN = re.compile(r"\S{80,}")


def load_nlp(hooks: Hooks) -> "Language":
    """The plugin's ``nlp`` hook, or a blank English pipeline with a sentencizer."""
    hook = hooks.get("nlp")
    if hook is None:
        return _blank()
    nlp = hook()
    if not hasattr(nlp, "add_pipe"):
        raise SettingsError(f"{hooks.path}: nlp() returned {type(nlp).__name__}. Return a spaCy pipeline.")
    if not nlp("One. Two.").has_annotation("SENT_START"):
        nlp.add_pipe("sentencizer")
    return nlp


@cache
def _blank() -> "Language":
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    return nlp


def split_sentences(nlp: "Language", text: str) -> list[str]:
    """The sentences of ``text``, as substrings. A line break ends one, unless a lower-case letter follows."""
    sentences = (
        line[start:end].strip()
        for line in _LINE_END.split(text)
        for start, end in pairwise([0, *sentence_starts(nlp, line), len(line)])
    )
    return [sentence for sentence in sentences if sentence]


def sentence_starts(nlp: "Language", paragraph: str) -> list[int]:
    """The offsets at which the second and later sentences start."""
    starts = {match.end() for match in _IDEOGRAPHIC_END.finditer(paragraph)}
    false_ends = {match.end() for match in _FALSE_END.finditer(paragraph)}
    for start in _proposed_starts(nlp, paragraph):
        # The sentencizer leaves an opening quote or bracket with the sentence before, and cuts inside "a?b=c".
        while start and paragraph[start - 1] in "([{\"'“‘«¿¡-*•#/@":
            start -= 1
        if not start or not paragraph[start - 1].isspace():
            continue
        end = start
        while end and paragraph[end - 1].isspace():
            end -= 1
        if end not in false_ends:
            starts.add(start)
    return sorted(start for start in starts if start < len(paragraph))


def _proposed_starts(nlp: "Language", paragraph: str) -> Iterator[int]:
    """Read a window at a time, so that no text is too long for spaCy."""
    text = _UNBROKEN.sub(lambda run: run[0][:8] + "x" * (len(run[0]) - 16) + run[0][-8:], paragraph)
    size, offset = min(_WINDOW, nlp.max_length), 0
    while offset < len(text):
        starts = [offset + sentence.start_char for sentence in nlp(text[offset : offset + size]).sents][1:]
        yield from starts
        if offset + size >= len(text):
            return
        offset = starts[-1] if starts else offset + size
