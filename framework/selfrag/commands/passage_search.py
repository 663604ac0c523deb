"""Searching passages as the model would, for ``selfrag search``, ``POST /search`` and Python alike."""

from collections.abc import Mapping
from typing import Any

from selfrag.corpus.questions.limits import check_questions
from selfrag.errors import DataError
from selfrag.records import HIDDEN, Hit, Query
from selfrag.run.components import Components

DEFAULT_HITS, MAX_HITS = 5, 1000


def hit_row(hit: Hit) -> dict[str, Any]:
    return {**hit.passage.citation(), "meta": hit.passage.meta, "score": hit.score}


class PassageSearch:
    def __init__(self, components: Components) -> None:
        self._indexes, self._retriever = components.indexes, components.retriever()

    def __call__(self, query: str, k: int, filter: Mapping[str, str] | None) -> list[dict[str, Any]]:
        check_questions([query])
        if isinstance(k, bool) or not isinstance(k, int) or not 1 <= k <= MAX_HITS:
            raise DataError(f"k is the number of passages. Give 1 to {MAX_HITS:,}.")
        if not isinstance(filter := filter or {}, Mapping) or HIDDEN in filter:
            raise DataError('A filter is a dict, such as {"doc": "guide.md"}.')
        asked = Query(query.strip(), {key: str(value) for key, value in filter.items()})
        (hits,) = self._retriever.retrieve(self._indexes.resolve_filters([asked]), k)
        return list(map(hit_row, hits))
