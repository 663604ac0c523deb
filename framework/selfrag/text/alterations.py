"""Where a sentence follows its passage, but changes a number, a unit, a name, a negation or a table row.

A false alarm costs a right answer, so each rule needs a place in the passage that says the same thing otherwise.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache

from selfrag.text.clauses import Clause, clauses_in, content_terms, parsed_sentences
from selfrag.text.grounding import lacking, unsupported_mentions
from selfrag.text.marks import Mark
from selfrag.text.table_rows import from_another_row
from selfrag.text.units import Quantity, quantities_in

Span = tuple[int, int]
# The fewest terms by which a clause is recognised in the passage.
MIN_TERMS = 2
_CONDITION = re.compile(r"\b(?:if|unless)$", re.IGNORECASE)
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w-]+(?: [A-Z][\w-]+)*")


def alterations(sentence: str, passage: str, question: str) -> list[Mark]:
    """In the sentence's order. Where two rules mark the same words, the first stands."""
    marks = [*_lacking(sentence, passage, question), *from_another_row(sentence, passage, question)]
    for clause in clauses_in(sentence):
        marks += _changed_negation(sentence, clause, passage)
        if not clause.negation:
            marks += _changed_quantities(sentence, clause, passage)
            marks += _swapped_names(sentence, clause, passage)
    kept: list[Mark] = []
    for mark in marks:
        if not any(other.start < mark.end and mark.start < other.end for other in kept):
            kept.append(mark)
    return sorted(kept, key=lambda mark: mark.start)


def _lacking(sentence: str, passage: str, question: str) -> Iterator[Mark]:
    for mention in unsupported_mentions(sentence, passage, question):
        # A mention is spelled without accents and typographic dashes, so it may not be found as it stands.
        loose = "".join("(?:\\s+)" if c == " " else rf"(?:{re.escape(c)}|[^\x00-\x7f])" for c in mention.text)
        patterns = (rf"(?<!\d)(?<!\d[.,]){text}(?!\d|[.,]\d)" for text in (re.escape(mention.text), loose))
        match = next(filter(None, (re.search(pattern, sentence) for pattern in patterns)), None)
        start, end = match.span() if match else (len(sentence) - len(sentence.lstrip()), len(sentence.rstrip()))
        yield Mark(start, end, mention.kind, lacking((mention,)))


def _changed_negation(sentence: str, clause: Clause, passage: str) -> Iterator[Mark]:
    echoes = [(whole, parts) for whole, parts in parsed_sentences(passage) if clause.terms <= whole.terms]
    if len(clause.terms) < MIN_TERMS or not echoes or _CONDITION.search(sentence, 0, clause.start):
        return
    if clause.negation and clause.negated:
        if all(_affirms(clause.negated, parts) for _, parts in echoes):
            yield Mark(*clause.negation, "negation", "the passage says this without the negation")
    elif clause.affirms and all(_denies(clause, parts) for _, parts in echoes):
        words = list(re.compile(r"\w+").finditer(sentence, clause.start, clause.end))
        yield Mark(words[0].start(), words[-1].end(), "negation", "the passage negates this")


def _affirms(word: frozenset[str], parts: Sequence[Clause]) -> bool:
    """A negation may reach over a list, so no clause up to the word's last place may have one."""
    places = [index for index, part in enumerate(parts) if word <= part.terms]
    return bool(places) and all(part.affirms for part in parts[: places[-1] + 1])


def _denies(clause: Clause, parts: Sequence[Clause]) -> bool:
    holding = [part for part in parts if clause.terms <= part.terms]
    return bool(holding) and all(
        part.negated and part.negated <= clause.terms and 2 * len(clause.terms) > len(part.terms) for part in holding
    )


def _changed_quantities(sentence: str, clause: Clause, passage: str) -> Iterator[Mark]:
    stated, said = _quantities(passage), quantities_in(sentence)
    for quantity in said:
        if not (quantity.unit and clause.start <= quantity.start < clause.end):
            continue
        written = sentence[quantity.start : quantity.end]
        same = [other for other in stated if other.value == quantity.value]
        others = [other for other in same if quantity.differs_in_unit(other)]
        agreeing = [other for other in same if other.unit and other not in others]
        if others and not agreeing and (others == same or any(map(quantity.is_comparable, others))):
            theirs = passage[others[0].start : others[0].end]
            yield Mark(quantity.start, quantity.end, "unit", f'the passage has "{theirs}", not "{written}"')
        elif same:
            values = {each.value for each in said}
            rivals = [(q.start, q.end) for q in stated if q.unit == quantity.unit and q.value not in values]
            context = clause.terms.difference(*(content_terms(sentence[q.start : q.end]) for q in said))
            if theirs := _in_its_place(context, sentence, passage, [(q.start, q.end) for q in same], rivals):
                yield Mark(quantity.start, quantity.end, "number", f'the passage has "{theirs}" there, not "{written}"')


def _swapped_names(sentence: str, clause: Clause, passage: str) -> Iterator[Mark]:
    said = content_terms(sentence)
    for name in _NAME.finditer(sentence, clause.start, clause.end):
        places = [match.span() for match in re.finditer(re.escape(name[0]), passage, re.IGNORECASE)]
        before = sentence[: name.start()].split()[-1]
        rivals = [
            other.span()
            for other in _NAME.finditer(passage)
            if passage.endswith(f" {before} ", 0, other.start()) and not content_terms(other[0]) & said
        ]
        context = clause.terms - content_terms(name[0])
        if places and (theirs := _in_its_place(context, sentence, passage, places, rivals)):
            yield Mark(*name.span(), "name", f'the passage has "{theirs}" there, not "{name[0]}"')
            return


def _in_its_place(
    context: frozenset[str], sentence: str, passage: str, places: Sequence[Span], rivals: Sequence[Span]
) -> str:
    """The rival that stands in a clause with all of ``context``, unless the stated value has as good a place."""
    if len(context) < MIN_TERMS or not rivals:
        return ""
    said = content_terms(sentence) - content_terms(passage[slice(*places[0])])
    rival, rivals_fit, own_fit = "", 0, 0
    for whole, parts in parsed_sentences(passage):
        fitting, fit = [part for part in parts if context <= part.terms], len(said & whole.terms)
        # A clause with nothing but a value, as in "takes 5 days, or 9", shares the context of its sentence.
        scope = [part for part in parts if not fitting or part in fitting or not _has_its_own_topic(part, context)]
        if fit > own_fit and _within(scope, places):
            own_fit = fit
        if fit > rivals_fit and (span := _within(fitting, rivals)):
            rival, rivals_fit = passage[slice(*span)], fit
    return rival if rivals_fit > own_fit else ""


def _within(parts: Sequence[Clause], spans: Sequence[Span]) -> Span | None:
    """The first of the sorted ``spans`` that starts in one of the clauses."""
    for part in parts:
        index = bisect_left(spans, (part.start, 0))
        if index < len(spans) and spans[index][0] < part.end:
            return spans[index]
    return None


def _has_its_own_topic(part: Clause, context: frozenset[str]) -> bool:
    """Whether it is built like the context, but about something else: "and shipping takes 9 days"."""
    return bool(part.terms & context) and len(part.terms - context) > MIN_TERMS


@lru_cache(maxsize=16)
def _quantities(passage: str) -> list[Quantity]:
    return quantities_in(passage)
