"""The KV caches of recent sequences. Candidates share a system prompt, and a segment shares those before it."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

SHARE_OF_MEMORY = 0.25  # of ``engine.cache_mb``
# Every lookup reads every key, and a small model has room for tens of thousands.
MAX_PREFIXES = 256


class PrefixCache:
    """Up to ``tokens`` in all; the oldest is evicted first. A cache is an array by layer and token, for ``copy``."""

    def __init__(self, tokens: int, copy: Callable[[Any], Any]) -> None:
        self._room, self._copy = tokens, copy
        self._caches: dict[tuple[int, ...], Any] = {}

    def longest(self, ids: Sequence[int]) -> Any:
        """The KV cache of the longest cached prefix of ``ids``; None while nothing is cached."""
        shared = {key: sum(takewhile(bool, map(eq, key, ids))) for key in self._caches}
        best = max(shared, key=shared.__getitem__, default=None)
        return None if best is None else self._caches[best][:, : shared[best]]

    def add(self, ids: tuple[int, ...], cache: Any) -> None:
        if ids not in self._caches:
            self._caches[ids] = self._copy(cache[:, : len(ids)])
            self._room -= len(ids)
        while self._room < 0 or len(self._caches) > MAX_PREFIXES:
            oldest = next(iter(self._caches))
            self._room += len(oldest)
            del self._caches[oldest]
