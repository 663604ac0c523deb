"""Decoding a batch as packed sequences, each with its own KV cache."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from selfrag.inference.prefix_cache import PrefixCache
from selfrag.models.packed_forward import CrossAttentionKV, PackedModel, PackedSequence
from selfrag.models.prompt_format import Prompt, shared_prefix

# Chunked prefill: this many tokens at a time, whose activations stay in the processor's cache.
PREFILL_TOKENS = 768
CACHE_GROWTH = 64
SHARED_PREFILL_TOKENS = 64  # a pass of its own must save at least so many


@dataclass
class _RowState:
    ids: list[int]
    cache: torch.Tensor
    cross_kv: CrossAttentionKV | None


class PackedBatch:
    """As ``PaddedBatch``, but rows may append different numbers of tokens, and roll back rejected draft tokens."""

    can_roll_back = True

    def __init__(self, network: PackedModel, prompts: Sequence[Prompt], prefixes: PrefixCache) -> None:
        self._network, self._prompts, self._prefixes = network, prompts, prefixes
        self._rows: dict[int, _RowState] = {}

    def prefill(self) -> dict[int, torch.Tensor]:
        """Fill the KV caches from the prompts, and return each row's next-token logits."""
        self._cache_shared_prefix()
        for rows in _chunks({row: len(prompt.source) for row, prompt in enumerate(self._prompts)}):
            cross_kvs = self._network.encode([self._prompts[row].source for row in rows])
            self._rows |= {row: self._open(row, cross_kv) for row, cross_kv in zip(rows, cross_kvs, strict=True)}
        uncached = {row: self._prompts[row].target[len(state.ids) :] for row, state in self._rows.items()}
        last = []
        for rows in _chunks({row: len(ids) for row, ids in uncached.items()}):
            states = self._append({row: uncached[row] for row in rows})
            last += [part[-1] for part in states.split([len(uncached[row]) for row in rows])]
        return dict(enumerate(self._network.logits(torch.stack(last)).split(1)))

    def decode(self, rows: Mapping[int, Sequence[int]]) -> dict[int, torch.Tensor]:
        """Append tokens to the given rows, and return the logits after each of them."""
        logits = self._network.logits(self._append(rows))
        return dict(zip(rows, logits.split([len(ids) for ids in rows.values()]), strict=True))

    def roll_back(self, row: int, count: int) -> None:
        ids = self._rows[row].ids
        del ids[len(ids) - count :]

    def finish(self, row: int) -> None:
        """Release a row. A decoder-only model's KV cache goes into the prefix cache."""
        state = self._rows.pop(row)
        if state.cross_kv is None:
            self._prefixes.add(tuple(state.ids), state.cache)

    def _cache_shared_prefix(self) -> None:
        """Prefill once what all rows begin with, such as a system message."""
        shared = self._prompts[0].target[: shared_prefix(prompt.target[:-1] for prompt in self._prompts)]
        cached = self._prefixes.longest(shared)
        missing = len(shared) - (0 if cached is None else cached.shape[1])
        if missing * (len(self._prompts) - 1) >= SHARED_PREFILL_TOKENS and not self._prompts[0].source:
            self._rows[0] = self._open(0, None)
            self._append({0: shared[len(self._rows[0].ids) :]})
            self.finish(0)

    def _open(self, row: int, cross_kv: CrossAttentionKV | None) -> _RowState:
        target = self._prompts[row].target
        state = _RowState([], self._network.empty_cache(len(target) + CACHE_GROWTH), cross_kv)
        # The last token is never taken from the prefix cache, since its state gives the first logits.
        if (cached := self._prefixes.longest(target[:-1])) is not None:
            state.ids += target[: cached.shape[1]]
            state.cache[:, : cached.shape[1]] = cached
        return state

    def _append(self, rows: Mapping[int, Sequence[int]]) -> torch.Tensor:
        sequences = []
        for row, ids in rows.items():
            state = self._rows[row]
            state.ids += ids
            if len(state.ids) > state.cache.shape[1]:
                state.cache = torch.cat([state.cache, self._network.empty_cache(len(ids) + CACHE_GROWTH)], 1)
            positions = torch.arange(len(state.ids))
            attention_mask = positions <= positions[-len(ids) :, None]
            sequences.append(
                PackedSequence(ids, positions, attention_mask, state.cross_kv, state.cache[:, : len(positions)])
            )
        return self._network.states(sequences)


def _chunks(lengths: Mapping[int, int]) -> Iterator[list[int]]:
    chunk, size = list[int](), 0
    for row, length in lengths.items():
        if size >= PREFILL_TOKENS:
            yield chunk
            chunk, size = [], 0
        chunk.append(row)
        size += length
    yield chunk
