"""How to search one index: the part of a search that a preset may choose."""

from dataclasses import dataclass
from typing import Self

from selfrag.settings.schema import Settings


@dataclass(frozen=True)
class SearchMethod:
    mode: str
    reranker: str  # a model's name; empty for none

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.index.mode, settings.search.reranker)

    def fits(self, settings: Settings) -> bool:
        """Every index holds terms, and all but a "bm25" one hold vectors too."""
        return self.mode == "bm25" or settings.index.mode != "bm25"
