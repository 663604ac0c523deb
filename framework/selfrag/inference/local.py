"""The engine in torch: batched decoding with a KV cache and prompt-lookup speculative decoding."""

from collections.abc import Sequence
from typing import TypeVar

import torch

from selfrag.inference.packed import PackedBatch
from selfrag.inference.padded import PaddedBatch, with_equal_targets
from selfrag.inference.prefix_cache import SHARE_OF_MEMORY, PrefixCache
from selfrag.inference.protocol import Job
from selfrag.inference.rows import Row, Vocabulary, draft_limit
from selfrag.models.backbone import Backbone
from selfrag.models.batching import map_batches
from selfrag.models.bfloat16_products import use_bfloat16_products
from selfrag.models.device import flush_denormals, has_bfloat16, prepare_for_inference, require_finite
from selfrag.models.packed_forward import packed_network
from selfrag.patches.packed_weights import pack_weights
from selfrag.settings.schema import EngineSettings

R = TypeVar("R")

FREE_TOKENS = 36


class LocalEngine:
    """Runs each job's script as a row of a batch. The backbone's weights must be final; it moves to ``device``."""

    def __init__(self, backbone: Backbone, settings: EngineSettings, device: str) -> None:
        prepare_for_inference(backbone.model, settings.precision, device)
        self._network = packed_network(backbone.model)
        if self._network and settings.precision == "int8" and has_bfloat16(backbone.model.device):
            use_bfloat16_products(backbone.model, sorted(backbone.codec.control))
        pack_weights(backbone.model)
        self.layout = backbone.layout
        self._backbone, self._rows, self._dtype = backbone, settings.rows, backbone.model.dtype
        self._vocabulary = Vocabulary(backbone.codec)
        self._cached_tokens = settings.cache_mb * 2**20 // _kv_bytes_per_token(backbone)
        self._prefixes = PrefixCache(int(SHARE_OF_MEMORY * self._cached_tokens), torch.clone)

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
        live = {index: Row(job, self._vocabulary) for index, job in enumerate(jobs)}
        rows, logits = list(live.values()), batch.prefill()
        while True:
            for index, row in list(live.items()):
                require_finite(logits[index], self._dtype)
                batch.roll_back(index, row.feed(logits[index].numpy()))
                if row.results:
                    batch.finish(index)
                    del live[index]
            if not live:
                return [row.results[0] for row in rows]
            limit = draft_limit(FREE_TOKENS, len(live)) if batch.can_roll_back else 0
            logits = batch.decode({index: row.next_tokens(limit) for index, row in live.items()})


def _kv_bytes_per_token(backbone: Backbone) -> int:
    config = backbone.model.config.get_text_config(decoder=True)
    share = (getattr(config, "num_key_value_heads", None) or config.num_attention_heads) / config.num_attention_heads
    return int(2 * config.num_hidden_layers * config.hidden_size * share * backbone.model.dtype.itemsize)
