"""Cutting a passage into sentences, and joining the best of them into a quote that can stand as an answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from selfrag.text.numbers import stated_values
from selfrag.text.sentences import sentence_spans, spans_between
from selfrag.text.table_rows import is_table_row
from selfrag.text.words import terms

Span = tuple[int, int]
# A further sentence joins the quote if the reranker's logit for it is within this much of the best one's.
MARGIN = 4.0
REPEATS = 0.6  # a sentence repeats a text that has this share of its terms
_LOWER_CASE_BOUNDARY = re.compile(r"(?<=\w[\w)][.!?]) +(?=[a-z])")
_NOT_AN_END = re.compile(r"(?:^|\n)\s*\d{1,2}[.)]$|\b[A-Z]\.$")
_STEP, _LIST_ITEM = re.compile(r"\d{1,2}[.)] "), re.compile(r"(?:\d{1,2}[.)]|[-*•]) ")
_REFERS_BACK = re.compile(
    r"(?:it|its|this|these|that|those|they|their|he|she|his|her|such|however|otherwise|but|instead|therefore"
    r"|for example|in (?:this|that) (?:case|situation))\b",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(r"(?:however|but|except|unless|otherwise|this does(?: not|n['’]t) apply)\b", re.IGNORECASE)
_CODE = re.compile(r"^(`{3,})[^`\n]*\n(?:.*\n)*?\1$", re.MULTILINE)
_POINTS_ELSEWHERE = re.compile(r"for (?:more )?(?:information|details)\b|see\b", re.IGNORECASE)


@dataclass(frozen=True)
class Limits:
    """With ``whole_lists``, a quote from within a list, or just before one, has all of that list."""

    sentences: int
    words: int
    whole_lists: bool = False


SHORT, LONG = Limits(2, 55), Limits(5, 120)


def quotable_spans(text: str) -> list[Span]:
    """Sentences, lines, table rows and whole code blocks."""
    spans = [block.span() for block in _CODE.finditer(text)]
    for start, end in spans_between(_CODE, text):
        spans += [(start + first, start + last) for first, last in _prose_spans(text[start:end])]
    return sorted(spans)


def _prose_spans(text: str) -> list[Span]:
    """A step keeps its number, and a text all in lower case is split too."""
    spans: list[Span] = []
    for start, end in sentence_spans(text):
        for first, last in spans_between(_LOWER_CASE_BOUNDARY, text, start, end) if text.islower() else [(start, end)]:
            if spans and _NOT_AN_END.search(text[slice(*spans[-1])]) and "\n" not in text[spans[-1][1] : first]:
                spans[-1] = spans[-1][0], last
            else:
                spans.append((first, last))
    return [span for span in spans if any(map(str.isalnum, text[slice(*span)]))]


def best_quote(text: str, spans: Sequence[Span], scores: Sequence[float], limits: Limits = SHORT) -> tuple[str, str]:
    """The best sentence, and a quote that holds it with what it needs to be understood.

    Both are empty if the text has nothing but headings. ``scores`` has one for each of ``spans``.
    """
    parts = [text[start:end] for start, end in spans]
    ranked = sorted(range(len(parts)), key=lambda i: (bool(_POINTS_ELSEWHERE.match(parts[i])), -scores[i]))
    ranked = [index for index in ranked if index + 1 < len(parts) or not _is_title(parts[index], parts)]
    if not ranked:
        return "", ""
    best, chosen = ranked[0], {ranked[0]}

    def add(index: int) -> bool:
        fits = 0 <= index < len(parts) and sum(len(parts[i].split()) for i in {*chosen, index}) <= limits.words
        if fits:
            chosen.add(index)
        return fits

    if limits.whole_lists and (whole := _list_around(text, spans, best)):
        return parts[best], _joined(text, spans, whole)
    if is_code(parts[best]):
        if best and parts[best - 1].endswith((".", ":")):
            add(best - 1)
    elif (_leads_in(parts[best]) or _STEP.match(parts[best])) and best + 1 < len(parts):
        chosen = {best + 1} if parts[best].endswith("?") else {best, best + 1}
        while not _list_ends(parts, max(chosen), best) and add(max(chosen) + 1):
            pass
    elif not is_table_row(parts[best]):
        if best + 1 < len(parts) and _EXCEPTION.match(parts[best + 1]):
            add(best + 1)
        if _REFERS_BACK.match(parts[best]):
            add(best - 1)
        for index in ranked[1 : limits.sentences]:
            stands_alone = index - 1 in chosen or not (
                _REFERS_BACK.match(parts[index]) or _LIST_ITEM.match(parts[index])
            )
            states = not (_leads_in(parts[index]) or _POINTS_ELSEWHERE.match(parts[index]))
            if len(chosen) < limits.sentences and stands_alone and states and scores[best] - scores[index] < MARGIN:
                add(index)
    if limits.whole_lists:
        chosen |= {index + 1 for index in chosen if index + 1 < len(parts) and is_code(parts[index + 1])}
    while len(chosen) > 2 and parts[max(chosen)].endswith((":", "?")):
        chosen.remove(max(chosen))
    steps_remain = any(_STEP.match(parts[i]) for i in chosen) and any(map(_STEP.match, parts[max(chosen) + 1 :]))
    return parts[best], _joined(text, spans, sorted(chosen)) + " …" * steps_remain


def has_lines(text: str) -> bool:
    """Whether it holds a code block, or steps or list items on lines of their own."""
    return bool(_CODE.search(text)) or ("\n" in text and any(map(_LIST_ITEM.match, text.splitlines())))


def opens_with_reference(text: str) -> bool:
    return bool(_REFERS_BACK.match(text))


@lru_cache(maxsize=65536)
def repeats(sentence: str, said: str, question: str) -> bool:
    """Whether ``said`` has most of what the sentence adds to the question, and all its numbers."""
    added, values = terms(sentence) - terms(question), stated_values(f"{said} {question}".lower())
    return len(added & terms(said)) >= REPEATS * len(added) and stated_values(sentence.lower()) <= values


@lru_cache(maxsize=65536)
def unsaid(text: str, said: str, question: str) -> str:
    """The text from its first sentence that does not repeat ``said``, up to the next that does."""
    kept: list[Span] = []
    for start, end in [(0, len(text))] if has_lines(text) else quotable_spans(text):
        if not repeats(text[start:end], said, question):
            kept.append((start, end))
        elif kept:
            break
    return text[kept[0][0] : kept[-1][1]] if kept else ""


def joined(texts: Sequence[str]) -> str:
    return "".join(spaced(texts))


def opened_with(words: str, quote: str) -> str:
    """Code and steps keep their first line."""
    return f"{words}\n{quote}" if quote.startswith("```") or _LIST_ITEM.match(quote) else f"{words} {quote}"


def spaced(texts: Sequence[str]) -> list[str]:
    """Each segment after the white space that joins it on. One that has lines, or is a step, shares no line."""
    apart = [has_lines(text) or bool(_STEP.match(text)) for text in texts]
    return [("\n" if any(apart[i - 1 : i + 1]) else " ") * bool(i) + text for i, text in enumerate(texts)]


def step_numbers(text: str) -> list[int]:
    return [int(step[0][:-2]) for line in _CODE.sub("", text).splitlines() if (step := _STEP.match(line))]


def steps_from(text: str, number: int) -> str:
    """The list that ``text`` opens with, after any end of the step before, if its first step has that number."""
    if step_numbers(text)[:1] != [number]:
        return ""
    spans = quotable_spans(text)
    first = next((i for i, (start, _) in enumerate(spans) if text.startswith((f"{number}. ", f"{number}) "), start)), 0)
    return _joined(text, spans, range(max(_list_around(text, spans, first), default=first) + 1))


def _list_around(text: str, spans: Sequence[Span], index: int) -> list[int]:
    """The list that holds this span, or begins on the line after it, with the line that leads in to it.

    Code belongs to the item above it, and so does prose between two steps in a row.
    """
    starts = [text.rfind("\n", 0, start) + 1 for start, _ in spans]
    lists: list[list[int]] = []
    last_step = 0
    for i, (start, end) in enumerate(spans):
        follows = bool(lists) and lists[-1][-1] == i - 1
        step = int(found[0][:-2]) if (found := _STEP.match(text, start)) and start == starts[i] else 0
        if step > 1 and step == last_step + 1:
            lists[-1] += range(lists[-1][-1] + 1, i + 1)
        elif follows and step != 1 and (_LIST_ITEM.match(text, starts[i]) or is_code(text[start:end])):
            lists[-1].append(i)
        elif _LIST_ITEM.match(text, starts[i]):
            lists.append([i])
            last_step = 0
        last_step = step or last_step
    for items in lists:
        before = items[0] - 1
        if index in items or (before >= 0 and starts[index] == starts[before]):
            leads_in = before >= 0 and (index <= before or text[slice(*spans[before])].endswith(":"))
            return [*(range(min(index, before), before + 1) if leads_in else ()), *items]
    return []


def is_code(part: str) -> bool:
    return bool(_CODE.fullmatch(part))


def _leads_in(part: str) -> bool:
    """A heading, a question or a line that ends in a colon: what follows it is the answer."""
    is_whole = is_table_row(part) or _LIST_ITEM.match(part) or is_code(part)
    return not (is_whole or part.rstrip("\"')”’ ").endswith((".", "!", "。", "！")))


def _list_ends(parts: Sequence[str], last: int, lead_in: int) -> bool:
    """Whether ``last`` is an item with no full stop, and prose follows it."""
    is_item = last > lead_in and not parts[last].endswith((".", "!", ":"))
    return is_item and last + 1 < len(parts) and parts[last + 1].endswith(".") and not _LIST_ITEM.match(parts[last + 1])


def _is_title(part: str, parts: Sequence[str]) -> bool:
    """For a passage's last line, which nothing follows. A lone line with no full stop may still state a fact."""
    return part.endswith((":", "?")) or (len(parts) > 1 and _leads_in(part) and len(terms(part)) < 3)


def _joined(text: str, spans: Sequence[Span], indices: Sequence[int]) -> str:
    """Steps, list items and code keep their lines."""
    quote = ""
    for index in indices:
        start, end = spans[index]
        new_line = index - 1 in indices and "\n" in text[spans[index - 1][1] : start]
        keeps_line = new_line and (_LIST_ITEM.match(text, start) or not quote.endswith((".", "!")))
        keeps_line = keeps_line or is_code(text[start:end]) or quote.endswith("```")
        quote += ("\n" if keeps_line else " ") * bool(quote) + text[start:end]
    return quote[:1].upper() + quote[1:] if text.islower() and quote.partition(" ")[0].isalpha() else quote
