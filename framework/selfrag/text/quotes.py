"""Cutting a passage into sentences, and joining the best of them into a quote that can stand as an answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from selfrag.text.sentences import sentence_spans, spans_between
from selfrag.text.table_rows import is_table_row
from selfrag.text.words import terms

Span = tuple[int, int]
# A further sentence joins the quote if the reranker's logit for it is within this much of the best one's.
MARGIN = 4.0
_LOWER_CASE_BOUNDARY = re.compile(r"(?<=\w[\w)][.!?]) +(?=[a-z])")
_NOT_AN_END = re.compile(r"(?:^|\n)\s*\d{1,2}[.)]$|\b[A-Z]\.$")
_STEP, _LIST_ITEM = re.compile(r"\d{1,2}[.)] "), re.compile(r"(?:\d{1,2}[.)]|[-*•]) ")
_REFERS_BACK = re.compile(
    r"(?:it|its|this|these|that|those|they|their|he|she|his|her|such|however|otherwise|but|instead|therefore"
    r"|for example|in (?:this|that) (?:case|situation))\b",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(r"(?:however|but|except|unless|otherwise|this does(?: not|n['’]t) apply)\b", re.IGNORECASE)
_POINTS_ELSEWHERE = re.compile(r"for (?:more )?(?:information|details)\b|see\b", re.IGNORECASE)


@dataclass(frozen=True)
class Limits:
    sentences: int
    words: int


SHORT, LONG = Limits(2, 55), Limits(5, 120)


def quotable_spans(text: str) -> list[Span]:
    """Sentences, lines and table rows. A step keeps its number, and a text all in lower case is split too."""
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

    if (_leads_in(parts[best]) or _STEP.match(parts[best])) and best + 1 < len(parts):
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
    while len(chosen) > 2 and parts[max(chosen)].endswith((":", "?")):
        chosen.remove(max(chosen))
    steps_remain = any(_STEP.match(parts[i]) for i in chosen) and any(map(_STEP.match, parts[max(chosen) + 1 :]))
    return parts[best], _joined(text, spans, sorted(chosen)) + " …" * steps_remain


def _leads_in(part: str) -> bool:
    """A heading, a question or a line that ends in a colon: what follows it is the answer."""
    return not (is_table_row(part) or _LIST_ITEM.match(part) or part.rstrip("\"')”’ ").endswith((".", "!", "。", "！")))


def _list_ends(parts: Sequence[str], last: int, lead_in: int) -> bool:
    """Whether ``last`` is an item with no full stop, and prose follows it."""
    is_item = last > lead_in and not parts[last].endswith((".", "!", ":"))
    return is_item and last + 1 < len(parts) and parts[last + 1].endswith(".") and not _LIST_ITEM.match(parts[last + 1])


def _is_title(part: str, parts: Sequence[str]) -> bool:
    """For a passage's last line, which nothing follows. A lone line with no full stop may still state a fact."""
    return part.endswith((":", "?")) or (len(parts) > 1 and _leads_in(part) and len(terms(part)) < 3)


def _joined(text: str, spans: Sequence[Span], indices: Sequence[int]) -> str:
    """Steps and list items keep their lines."""
    quote = ""
    for index in indices:
        start, end = spans[index]
        new_line = index - 1 in indices and "\n" in text[spans[index - 1][1] : start]
        keeps_line = new_line and (_LIST_ITEM.match(text, start) or not quote.endswith((".", "!")))
        quote += ("\n" if keeps_line else " ") * bool(quote) + text[start:end]
    return quote[:1].upper() + quote[1:] if text.islower() and quote.partition(" ")[0].isalpha() else quote
