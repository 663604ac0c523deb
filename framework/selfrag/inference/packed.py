"""A batch of prompts, each continued at its own pace over a cache of its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq

import torch

from selfrag.models.packed_forward import Memory, Network, Piece
from selfrag.models.prompt_format import Prompt

# Prompts are read this many tokens at a time, whose activations stay in the processor's cache.
READ_TOKENS = 768
GROWTH = 64


class Prefixes:
    """The keys and values of recent texts. A question's branches share its opening, and a segment its forerunners."""

    def __init__(self, tokens: int) -> None:
        self._room = tokens
        self._known: dict[tuple[int, ...], torch.Tensor] = {}

    def longest(self, ids: Sequence[int]) -> torch.Tensor | None:
        """The cache of as many of ``ids`` as are known."""
        shared = {key: sum(takewhile(bool, map(eq, key, ids))) for key in self._known}
        best = max(shared, key=shared.__getitem__, default=None)
        return None if best is None else self._known[best][:, : shared[best]]

    def add(self, ids: tuple[int, ...], cache: torch.Tensor) -> None:
        if ids not in self._known:
            self._known[ids] = cache[:, : len(ids)].clone()
            self._room -= len(ids)
        while self._room < 0:
            oldest = next(iter(self._known))
            self._room += len(oldest)
            del self._known[oldest]


@dataclass
class _Stream:
    ids: list[int]
    cache: torch.Tensor
    memory: Memory | None


class PackedRollout:
    """As ``PaddedRollout``, but rows may append different numbers of tokens, and take them back."""

    can_undo = True

    def __init__(self, network: Network, prompts: Sequence[Prompt], prefixes: Prefixes) -> None:
        self._network, self._prompts, self._prefixes = network, prompts, prefixes
        self._streams: dict[int, _Stream] = {}

    def start(self) -> dict[int, torch.Tensor]:
        for rows in _chunks({row: len(prompt.source) for row, prompt in enumerate(self._prompts)}):
            memories = self._network.read([self._prompts[row].source for row in rows])
            self._streams |= {row: self._open(row, memory) for row, memory in zip(rows, memories, strict=True)}
        unread = {row: self._prompts[row].target[len(stream.ids) :] for row, stream in self._streams.items()}
        last = []
        for rows in _chunks({row: len(ids) for row, ids in unread.items()}):
            states = self._append({row: unread[row] for row in rows})
            last += [part[-1] for part in states.split([len(unread[row]) for row in rows])]
        return dict(enumerate(self._network.logits(torch.stack(last)).split(1)))

    def advance(self, rows: Mapping[int, Sequence[int]]) -> dict[int, torch.Tensor]:
        logits = self._network.logits(self._append(rows))
        return dict(zip(rows, logits.split([len(ids) for ids in rows.values()]), strict=True))

    def undo(self, row: int, count: int) -> None:
        ids = self._streams[row].ids
        del ids[len(ids) - count :]

    def finish(self, row: int) -> None:
        stream = self._streams.pop(row)
        if stream.memory is None:
            self._prefixes.add(tuple(stream.ids), stream.cache)

    def _open(self, row: int, memory: Memory | None) -> _Stream:
        target = self._prompts[row].target
        stream = _Stream([], self._network.empty_cache(len(target) + GROWTH), memory)
        # The last token is always read, since its state gives the first logits.
        if (known := self._prefixes.longest(target[:-1])) is not None:
            stream.ids += target[: known.shape[1]]
            stream.cache[:, : known.shape[1]] = known
        return stream

    def _append(self, rows: Mapping[int, Sequence[int]]) -> torch.Tensor:
        pieces = []
        for row, ids in rows.items():
            stream = self._streams[row]
            stream.ids += ids
            if len(stream.ids) > stream.cache.shape[1]:
                stream.cache = torch.cat([stream.cache, self._network.empty_cache(len(ids) + GROWTH)], 1)
            places = torch.arange(len(stream.ids))
            sees = places <= places[-len(ids) :, None]
            pieces.append(Piece(ids, places, sees, stream.memory, stream.cache[:, : len(places)]))
        return self._network.states(pieces)


def _chunks(lengths: Mapping[int, int]) -> Iterator[list[int]]:
    chunk, size = list[int](), 0
    for row, length in lengths.items():
        if size >= READ_TOKENS:
            yield chunk
            chunk, size = [], 0
        chunk.append(row)
        size += length
    yield chunk
