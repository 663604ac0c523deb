"""Answers in the passage's own sentences, for a domain whose gold answers are copied from its documents.

A small model that copies a long text drops and changes words, loops, and stops early. So what it wrote only says which
sentences to quote. Where its own IsUse doubts that they are enough, the whole passage is the answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

from selfrag.decoding.facts import FACT_TITLE
from selfrag.records import Event, Passage, Segment
from selfrag.segments import Candidate
from selfrag.text.quotes import quotable_spans
from selfrag.text.words import coverage

DRAWN_ON = 0.5  # a text draws on a sentence if either has this share of the other's bigrams


def verbatim(
    segments: Sequence[Segment], permits: Callable[[str, Passage], bool], *, whole: bool
) -> tuple[tuple[Segment, ...], list[Event]]:
    """Neighbouring segments on one passage become one quote. With ``whole``, the first passage is quoted whole."""
    results, events = list[Segment](), list[Event]()
    for passage, group in groupby(segments, lambda segment: segment.passage):
        run = list(group)
        if not passage or passage.title == FACT_TITLE:
            results += run
            continue
        written, entire = " ".join(segment.text for segment in run), whole and not results
        quote = passage.text if entire else sentences_behind(written, passage.text)
        if not (quote and permits(quote, passage)):
            results += run
        elif not any(quote in each.text for each in results if each.passage == passage):
            results.append(replace(run[0], text=quote, support=1.0))
            if quote != written:
                what = "its whole passage, as its IsUse is low" if entire else "the sentences that it draws on"
                note = f'In place of "{written}", quoted {what}.'
                events.append(Event("quote", note, segment=len(results) - 1, drafted=written, corrected=quote))
    return tuple(results), events


def as_quoted(candidate: Candidate) -> Candidate:
    step = candidate.step
    quote = step.passage and step.passage.title != FACT_TITLE and sentences_behind(step.text, step.passage.text)
    return replace(candidate, step=replace(step, text=quote)) if quote else candidate


@lru_cache(maxsize=16384)
def sentences_behind(text: str, passage: str) -> str:
    """The passage from the first sentence that ``text`` draws on to the last. Empty if there is none."""
    spans = [
        (start, end)
        for start, end in quotable_spans(passage)
        if max(coverage(passage[start:end], text), coverage(text, passage[start:end])) >= DRAWN_ON
    ]
    return passage[spans[0][0] : spans[-1][1]] if spans else ""
