"""How often the retriever finds the gold evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from selfrag.decoding.protocols import Retriever
from selfrag.records import Query, Question

DEPTHS = (1, 3, 5)


@dataclass(frozen=True)
class Recall:
    """Percentages of ``n`` questions with a gold passage, or a passage of the gold document, among the top k."""

    n: int
    at: dict[int, float]


def recall(retriever: Retriever, questions: Sequence[Question]) -> dict[str, Recall]:
    """Recall of "passage" and of "document", each over the answerable questions that name one."""
    labelled = [question for question in questions if question.answers and (question.gold or question.doc)]
    results = retriever.retrieve([Query(question.text, question.filter) for question in labelled], max(DEPTHS))
    pairs = list(zip(labelled, results, strict=True))
    is_gold = {
        "passage": [[hit.passage.id in q.gold for hit in hits] for q, hits in pairs if q.gold],
        "document": [[hit.passage.doc == q.doc for hit in hits] for q, hits in pairs if q.doc],
    }
    return {
        level: Recall(len(rows), {k: 100 * fmean(any(row[:k]) for row in rows) for k in DEPTHS})
        for level, rows in is_gold.items()
        if rows
    }
