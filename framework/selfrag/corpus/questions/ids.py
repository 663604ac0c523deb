"""Ids that come from a question's content, never from its place in a file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from selfrag.files import fingerprint
from selfrag.records import Question


def with_distinct_ids(questions: Sequence[Question]) -> list[Question]:
    """Keep each id that is unique. A missing or shared one gains a hash of the question; exact copies, a number."""
    named = [q if q.id else replace(q, id=f"q-{fingerprint(q.text, q.doc, q.filter, *q.history)}") for q in questions]
    counts = Counter(question.id for question in named)
    taken = {key for key, count in counts.items() if count == 1}
    copies: Counter[str] = Counter()
    distinct = []
    for question in named:
        key = question.id
        if counts[key] > 1:
            key = base = f"{key}-{fingerprint(question)[:8]}"
            while key in taken:
                copies[base] += 1
                key = f"{base}-{copies[base] + 1}"
            taken.add(key)
        distinct.append(replace(question, id=key))
    return distinct
