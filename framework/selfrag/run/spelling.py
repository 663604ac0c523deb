"""A run's typo correction for its decoder, so that the generator, the evidence and the confidence read one question."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

from selfrag.decoding.protocols import Respell
from selfrag.files import fingerprint
from selfrag.records import Query
from selfrag.run import versions
from selfrag.run.cached import SPELLING, CallCache
from selfrag.run.indexes import Indexes
from selfrag.run.stored_run import StoredRun


def respeller(run: StoredRun, indexes: Indexes, calls: CallCache) -> Respell:
    """A word that only a verified fact has is rightly spelt too."""
    from selfrag.search.typos import Speller

    if not run.settings.index.typos:
        return list

    # Making one parses every synonym rule.
    speller_for: Callable[..., Speller] = lru_cache(maxsize=1)(partial(Speller, run.settings.index))

    def correct(texts: Sequence[str]) -> list[str]:
        speller = speller_for(indexes.passages, *([indexes.facts] if indexes.facts_digest else []))
        return [query.text for query in speller.correct(list(map(Query, texts)))]

    # Wrapped on first use, as a decoder may be made before its index is.
    cached = cache(
        lambda: calls.wrap(SPELLING, lambda: fingerprint(versions.search(run), indexes.facts_digest), correct)
    )

    def respell(queries: Sequence[Query]) -> list[Query]:
        texts = cached()([query.text for query in queries])
        return [replace(query, text=text) for query, text in zip(queries, texts, strict=True)]

    return respell
