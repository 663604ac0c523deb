"""The in-process engine: batched decoding with a KV cache and prompt-lookup speculative decoding."""

from collections.abc import Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import torch

from selfrag.inference.packed import PackedBatch, PrefixCache
from selfrag.inference.padded import PaddedBatch, with_equal_targets
from selfrag.inference.protocol import Job, Script
from selfrag.models.backbone import Backbone
from selfrag.models.batching import map_batches
from selfrag.models.device import flush_denormals, prepare_for_inference, require_finite
from selfrag.models.packed_forward import packed_network
from selfrag.patches.packed_weights import pack_weights
from selfrag.settings.schema import EngineSettings

R = TypeVar("R")

# A decoding step of a few rows is memory-bound, so this many tokens cost little more than one.
FREE_TOKENS = 36
MIN_DRAFT_TOKENS, MAX_DRAFT_TOKENS, MAX_NGRAM = 4, 16, 6
PREFIX_CACHE_SHARE = 0.25


class LocalEngine:
    """Runs each job's script as a row of a batch. The backbone's weights must be final; it moves to ``device``."""

    def __init__(self, backbone: Backbone, settings: EngineSettings, device: str) -> None:
        prepare_for_inference(backbone.model, settings.precision, device)
        pack_weights(backbone.model)
        self.layout = backbone.layout
        self._backbone, self._rows, self._dtype = backbone, settings.rows, backbone.model.dtype
        self._network = packed_network(backbone.model)
        self._control = np.array(sorted(backbone.codec.control))
        self._vocabulary = len(backbone.codec.tokenizer)
        self._cached_tokens = settings.cache_mb * 2**20 // _kv_bytes_per_token(backbone)
        self._prefixes = PrefixCache(int(PREFIX_CACHE_SHARE * self._cached_tokens))

    def run(self, jobs: Sequence[Job[R]], label: str = "") -> list[R]:
        longest = max((len(job.prompt) for job in jobs), default=0) + self.layout.max_new_tokens
        size = min(max(self._cached_tokens // longest, 1), self._rows)
        return map_batches(self._run_batch, jobs, lambda job: len(job.prompt), size, label)

    @torch.inference_mode()
    @flush_denormals()
    def _run_batch(self, jobs: list[Job[R]]) -> list[R]:
        """Prefill, then decode. Each step also verifies draft tokens, and keeps those that the script picks itself."""
        if self._backbone.has_encoder and not self._network:
            jobs = with_equal_targets(jobs)
        prompts = [job.prompt for job in jobs]
        batch = (
            PackedBatch(self._network, prompts, self._prefixes)
            if self._network
            else PaddedBatch(self._backbone, prompts)
        )
        live = dict(enumerate(map(_Row, jobs)))
        rows, logits = list(live.values()), batch.prefill()
        drafts: dict[int, list[int]] = {index: [] for index in live}
        while True:
            for index, row in list(live.items()):
                require_finite(logits[index], self._dtype)
                for position, scores in enumerate(logits[index]):
                    row.feed(_Scores(scores, self._control, self._vocabulary))
                    if row.results or row.ids[-1:] != drafts[index][position : position + 1]:
                        break
                batch.roll_back(index, len(drafts[index]) - position)
                if row.results:
                    batch.finish(index)
                    del live[index]
            if not live:
                return [row.results[0] for row in rows]
            limit = min(max(FREE_TOKENS // len(live), MIN_DRAFT_TOKENS), MAX_DRAFT_TOKENS) if batch.can_roll_back else 0
            drafts = {index: row.draft(limit) for index, row in live.items()}
            logits = batch.decode({index: [row.ids[-1], *drafts[index]] for index, row in live.items()})


def _kv_bytes_per_token(backbone: Backbone) -> int:
    config = backbone.model.config.get_text_config(decoder=True)
    share = (getattr(config, "num_key_value_heads", None) or config.num_attention_heads) / config.num_attention_heads
    return int(2 * config.num_hidden_layers * config.hidden_size * share * backbone.model.dtype.itemsize)


class _Scores:
    def __init__(self, logits: torch.Tensor, control: np.ndarray, vocabulary: int) -> None:
        self._logits, self._control, self._vocabulary = logits, control, vocabulary

    @cached_property
    def _log_probs(self) -> np.ndarray:
        return self._logits.log_softmax(0).numpy()

    def of(self, ids: Sequence[int]) -> np.ndarray:
        return self._log_probs[ids]

    def best_word(self, banned: Sequence[int] = ()) -> int:
        words = self._log_probs[: self._vocabulary].copy()
        words[self._control] = words[list(banned)] = -np.inf
        return int(words.argmax())

    def sample(self, quantile: float, temperature: float) -> int:
        """Sample by inverse CDF: the token at ``quantile``, from 0 to 1, of the distribution at ``temperature``."""
        known = self._log_probs[: self._vocabulary]
        sums = np.exp((known - known.max()) / temperature).cumsum(dtype=np.float64)
        return min(int(sums.searchsorted(quantile * sums[-1])), len(sums) - 1)

    def stopping(self) -> float:
        return np.logaddexp.reduce(self._log_probs[self._control])


class _Row(Generic[R]):
    """A running job. ``ids`` holds its prompt and every token that it has generated."""

    def __init__(self, job: Job[R]) -> None:
        self._job = job
        self._script: Script[R] | None = None
        self.ids = [*job.prompt.source, *job.prompt.target]
        self.results: list[R] = []

    def feed(self, scores: _Scores) -> None:
        try:
            if self._script is None:
                self._script = self._job.script(scores)
                self.ids.append(next(self._script))
            else:
                self.ids.append(self._script.send(scores))
        except StopIteration as stop:
            self.results.append(stop.value)

    def draft(self, limit: int) -> list[int]:
        """Prompt lookup: draft the tokens that followed the longest earlier match of the latest n-gram.

        Answers are mostly copied from the passage. In a large batch each rejected draft token costs its full compute,
        so a short match gets a short draft.
        """
        ids, crowded = self.ids, limit <= MIN_DRAFT_TOKENS

        def matched(position: int) -> int:
            reach = min(position + 1, MAX_NGRAM)
            return next((back for back in range(reach) if ids[position - back] != ids[-1 - back]), reach)

        matches = [
            (matched(position), position) for position in range(len(ids) - 1) if limit and ids[position] == ids[-1]
        ]
        length, position = max(matches, default=(0, len(ids)))
        return ids[position + 1 : position + 1 + min(limit, length - 1 if crowded else 4 * length)]
