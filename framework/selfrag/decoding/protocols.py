"""What decoding needs of a generator and a retriever."""

from collections.abc import Callable, Sequence
from typing import Protocol

from selfrag.records import Conflict, Evidence, Hit, Passage, Query
from selfrag.segments import Candidate, Probs, Request

# A question, which may be empty, and a text that was retrieved or generated for it.
Check = tuple[str, str]
# For each, the verified fact that the text most likely contradicts, if any.
Conflicts = Callable[[Sequence[Check]], list[Conflict | None]]
# For each (question, passage), the sentences that answer best. None where the passage has none.
FindEvidence = Callable[[Sequence[tuple[str, Passage]]], list[Evidence | None]]
# Each query with its typos corrected.
Respell = Callable[[Sequence[Query]], list[Query]]
# The reranker's logit for each (question, text).
Rerank = Callable[[Sequence[tuple[str, str]]], Sequence[float]]


class Generator(Protocol):
    """Neither method depends on the weights w_G, so their results can be cached."""

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        """The Retrieve probabilities before the first segment. Later ones are in a candidate's ``following``."""

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        """One greedy segment for each request."""


class Retriever(Protocol):
    def retrieve(self, queries: Sequence[Query], k: int) -> list[list[Hit]]:
        """Up to ``k`` hits for each query, best first."""
