"""The protocol that every index back end implements."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from selfrag.records import Hit, Passage, Query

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

    def close(self) -> None:
        """Release files and connections."""
