"""The 8-bit engine, with continuous batching: a job joins the running batch between two steps, from any thread."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from selfrag.inference.prefix_cache import SHARE_OF_MEMORY, PrefixCache
from selfrag.inference.protocol import Job
from selfrag.inference.rows import Row, Vocabulary, draft_limit
from selfrag.models.openvino.decoder import Decoder, Slots
from selfrag.models.prompt_format import PromptFormat
from selfrag.progress import meter
from selfrag.settings.schema import EngineSettings

R = TypeVar("R")

FREE_TOKENS = 18
PREFILL_TOKENS = 512
# Attention's memory grows with the product of a pass's tokens and all that they see, so a long prompt goes in pieces.
PREFILL_PAIRS, MIN_PIECE = 512 * 512, 64


class _Row(Row[R]):
    error: BaseException | None = None


class ContinuousEngine:
    """It has no thread of its own. Callers take turns to run a step, which advances the jobs of all."""

    def __init__(self, decoder: Decoder, layout: PromptFormat, settings: EngineSettings) -> None:
        self.layout, self._decoder, self._vocabulary = layout, decoder, Vocabulary(layout.codec)
        self._most_rows, self._most_tokens = settings.rows, settings.cache_mb * 2**20 // decoder.bytes_per_token
        self._prefixes = PrefixCache(int(SHARE_OF_MEMORY * self._most_tokens), np.copy)
        self._waiting: deque[_Row[Any]] = deque()
        self._live: list[_Row[Any]] = []  # in the order of their slots
        self._slots = Slots(decoder.shape)
        self._turn, self._stepping = threading.Condition(), False

    def run(self, jobs: Sequence[Job[R]], label: str = "") -> list[R]:
        rows = left = [_Row(job, self._vocabulary) for job in jobs]
        with self._turn:
            self._waiting += sorted(rows, key=lambda row: -len(row.ids))
        try:
            with meter(label, len(rows)) as advance:
                while left:
                    self._take_a_turn(left)
                    if error := next((row.error for row in left if row.error), None):
                        raise error
                    before, left = len(left), [row for row in left if not row.results]
                    advance(before - len(left))
        except BaseException as error:
            for row in left:
                row.error = row.error or error  # so that no later step works on it
            raise
        return [row.results[0] for row in rows]

    def _take_a_turn(self, own: Sequence[_Row[Any]]) -> None:
        with self._turn:
            if any(row.results or row.error for row in own):
                return
            if self._stepping:
                self._turn.wait()
                return
            self._stepping, admitted = True, self._admit()
        try:
            self._prefill(admitted) if admitted else self._decode()
        except BaseException as error:
            for row in (*self._live, *admitted):
                row.error = error
            self._live, self._slots = [], Slots(self._decoder.shape)
        finally:
            with self._turn:
                self._stepping = False
                self._turn.notify_all()

    def _admit(self) -> list[_Row[Any]]:
        """The oldest waiting jobs, for one pass of prefill, as far as there is room for their KV caches."""
        admitted, longest = list[_Row[Any]](), 0
        while self._waiting:
            row, count = self._waiting[0], len(self._live) + len(admitted) + 1
            if not row.error:
                longest = max(longest, len(row.ids))
                room = max(longest + self.layout.max_new_tokens, self._slots.tokens)
                is_full = count > self._most_rows or count * room > self._most_tokens
                if (is_full and count > 1) or len(admitted) * longest > PREFILL_TOKENS:
                    break
                admitted.append(row)
            self._waiting.popleft()
        return admitted

    def _prefill(self, rows: Sequence[_Row[Any]]) -> None:
        # The last token is never taken from the prefix cache, since its state gives the first logits.
        found = (self._prefixes.longest(row.ids[:-1]) for row in rows)
        caches = {row: self._decoder.no_cache if each is None else each for row, each in zip(rows, found, strict=True)}
        while caches:
            size = max(PREFILL_PAIRS // sum(len(row.ids) for row in caches), MIN_PIECE)
            pieces = [row.ids[cache.shape[1] :][:size] for row, cache in caches.items()]
            logits, new = self._decoder.forward(pieces, Slots.of(list(caches.values())), last_only=True)
            for row, after, added in zip(list(caches), logits, new, strict=True):
                caches[row] = np.concatenate([caches[row], added], 1)
                if caches[row].shape[1] == len(row.ids):
                    self._prefixes.add(tuple(row.ids), cache := caches.pop(row))
                    if self._feed(row, after) is not None:
                        self._slots.add(cache)
                        self._live.append(row)

    def _decode(self) -> None:
        if not self._live:
            return
        limit = draft_limit(FREE_TOKENS, len(self._live))
        logits, new = self._decoder.forward([row.next_tokens(limit) for row in self._live], self._slots)
        for slot in reversed(range(len(self._live))):
            if (rejected := self._feed(self._live[slot], logits[slot])) is None:
                self._slots.replace_by_last(slot)
                self._live[slot] = self._live[-1]
                self._live.pop()
            else:
                self._slots.extend(slot, new[slot][:, : len(logits[slot]) - rejected])

    @staticmethod
    def _feed(row: _Row[Any], logits: np.ndarray) -> int | None:
        """How many draft tokens the row rejected; None if it has ended. One script's fault fails no other job."""
        try:
            rejected = row.feed(logits)
        except Exception as error:
            row.error = error
        return None if row.results or row.error else rejected
