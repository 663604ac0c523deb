"""The protocol that every index back end implements."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from selfrag.records import Hit, Passage, Query
from selfrag.search.query import Probe

PassageSource = Callable[[], Iterable[Passage]]


@dataclass(frozen=True, slots=True)
class SyncReport:
    """An edited passage counts as one added and one removed. After a change of analysis, all are added."""

    added: int
    removed: int
    total: int


class Index(Protocol):
    def sync(self, passages: PassageSource, digest: str) -> SyncReport:
        """Make the index hold exactly these passages. They are not read if ``digest`` is the one that it holds."""

    def digest(self) -> str | None:
        """What the last finished sync was given; None if the index needs a sync under the present settings."""

    def search(self, queries: Sequence[Query], k: int, mode: str = "") -> list[list[Hit]]:
        """Up to ``k`` hits for each query, best first, equal scores in the order of their passage ids.

        An index with vectors can be searched in any ``mode``. The default is ``index.mode``.
        """

    def holds(self, words: Sequence[str]) -> list[bool]:
        """Whether some passage has each word, in any form."""

    def probe(self, probes: Sequence[Probe], k: int) -> list[list[Hit]]:
        """Up to ``k`` hits for each. One with no candidates gets the best hit for its context."""

    def has_document(self, doc: str) -> bool:
        """True only if a passage has exactly this ``doc``. An index that cannot tell quickly says False."""

    def close(self) -> None:
        """Release files and connections."""
