"""Questions with several parts, and comparisons: each part is searched for and answered by itself."""

from collections.abc import Sequence
from dataclasses import replace

from selfrag.decoding.composing import labelled
from selfrag.decoding.follow_ups import FollowUps, Standalone
from selfrag.records import Answer, Event, Hit, Segment, Turn
from selfrag.text.polarity import split_polarity
from selfrag.text.question_forms import compared_sides, parts_of
from selfrag.text.quotes import joined
from selfrag.text.references import refers_back, split_context, with_context
from selfrag.text.table_rows import is_table_row
from selfrag.text.words import terms


def split(question: Standalone, follow_ups: FollowUps) -> list[Standalone]:
    """Its parts. Most questions are their own only part."""
    query = question.query
    text, context = split_context(query.text)
    if len(parts := parts_of(text)) > 1:
        return _resolved(question, [with_context(part, context) for part in parts], follow_ups)
    if (sides := compared_sides(text)) and not _compares(follow_ups.retriever.retrieve([query], 1)[0], sides):
        return [Standalone(replace(query, text=with_context(side, context)), part=side) for side in sides]
    return [question]


def merged(question: str, parts: Sequence[Standalone], answers: Sequence[Answer], given: Sequence[bool]) -> Answer:
    """One answer from those of the parts. One that is not ``given`` is said to be missing."""
    segments, events = list[Segment](), list[Event]()
    for number, (part, answer, is_given) in enumerate(zip(parts, answers, given, strict=True), 1):
        said = joined([segment.text for segment in segments])
        new = [each for each in answer.segments if is_given and _adds(each, said, segments)]
        events.append(Event("part", f"Part {number} of {len(parts)}.", part.query.text))
        events += [
            replace(event, segment=len(segments) + event.segment if new and event.segment is not None else None)
            for event in answer.trace
        ]
        if not is_given:
            events.append(Event("missing", f"Left this part out, at a confidence of {answer.confidence:.3f}."))
        segments += new
    segments = labelled(segments, every=bool(compared_sides(question)))
    kept = [answer for answer, is_given in zip(answers, given, strict=True) if is_given]
    missing = tuple(part.part for part, is_given in zip(parts, given, strict=True) if not is_given)
    confidence, utility = min(answer.confidence for answer in kept), min(answer.utility for answer in kept)
    whole = Answer("", False, confidence, utility, tuple(segments), trace=tuple(events), missing=missing)
    return replace(whole, answer=joined([*(s.text for s in segments), *filter(None, [whole.missing_note])]))


def _adds(segment: Segment, said: str, before: Sequence[Segment]) -> bool:
    """The same words on another passage still add something: that they hold for its subject too."""
    same_passage = any(other.passage == segment.passage for other in before)
    polarity, reason = split_polarity(segment.text)
    return not (same_passage and not polarity and (reason in said or terms(reason) <= terms(said)))


def _compares(hits: Sequence[Hit], sides: Sequence[str]) -> bool:
    """Whether the best passage is on both sides. A table is read a row at a time, so it does not count."""
    if not hits or any(map(is_table_row, hits[0].passage.text.splitlines())):
        return False
    first, second = map(terms, sides)
    return first ^ second <= terms(hits[0].passage.content)


def _resolved(question: Standalone, parts: Sequence[str], follow_ups: FollowUps) -> list[Standalone]:
    """A later part may refer to an earlier one, as in "What is Plus, and how much does it cost?"."""
    turns = [Turn("user", part) for part in parts]
    queries = [
        replace(question.query, text=part, history=tuple(turns[:index]) if refers_back(part) else ())
        for index, part in enumerate(parts)
    ]
    return [
        replace(each, part=split_context(part)[0], kept=each.kept or question.kept, settled=question.settled)
        for part, each in zip(parts, map(follow_ups.standalone, queries), strict=True)
    ]
