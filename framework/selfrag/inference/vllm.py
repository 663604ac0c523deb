"""vLLM in this process. It gets merged weights, since its adapters cannot add tokens."""

import gc
import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from selfrag.errors import ModelError, require
from selfrag.inference.remote import CompletionRequest, Ids, TokenLogprobs
from selfrag.models.device import FloatType
from selfrag.settings.schema import EngineSettings

TOP_LOGPROBS = 20
BAN = -100.0
# The reranker, the judge and the baselines need the rest of the device.
MEMORY_SHARE = 0.5


def import_vllm() -> ModuleType:
    """vLLM reads these as it is imported. By default it logs to standard output, and reports its use to its makers."""
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    return require("vllm", "vllm")


class VllmCompleter:
    """``first_gpu`` is the index of the first of its GPUs, where one is chosen."""

    def __init__(self, weights: Path, settings: EngineSettings, precision: FloatType, first_gpu: int | None) -> None:
        self._vllm = import_vllm()
        # A length of -1 is the longest that fits. The model's own may need a larger KV cache than the card holds.
        options: dict[str, Any] = {"gpu_memory_utilization": MEMORY_SHARE, "max_model_len": -1}
        options |= {str(key): value for key, value in settings.options.items()}
        if first_gpu is not None:
            options["device_ids"] = list(range(first_gpu, first_gpu + int(options.get("tensor_parallel_size", 1))))
        # Otherwise its workers would wait for the launcher to host their rendezvous store.
        os.environ.pop("TORCHELASTIC_USE_AGENT_STORE", None)
        gc.collect()
        import torch

        torch.cuda.empty_cache()  # vLLM counts what training left in torch's pool as taken
        self._llm = self._vllm.LLM(
            model=str(weights),
            dtype=precision,
            # The model's own, from before a ban or a list of allowed tokens is applied.
            logprobs_mode="raw_logprobs",
            max_logprobs=TOP_LOGPROBS,
            enable_prefix_caching=True,
            generation_config="vllm",
            **options,
        )

    def write(self, calls: Sequence[CompletionRequest]) -> list[list[TokenLogprobs]]:
        options = [{"max_tokens": call.count, "logit_bias": dict.fromkeys(call.banned, BAN) or None} for call in calls]
        return self._generate([call.prompt for call in calls], options)

    def score(self, queries: Sequence[tuple[Ids, int]]) -> list[float]:
        """The written token's log-probability is always reported, so each is made the only one allowed."""
        options = [{"max_tokens": 1, "allowed_token_ids": [token]} for _, token in queries]
        completions = self._generate([prompt for prompt, _ in queries], options)
        scores = [generated[0].top_logprobs[token] for (_, token), generated in zip(queries, completions, strict=True)]
        if 0.0 in scores:
            raise ModelError(
                "This vLLM reports probabilities after its filters, so reflection cannot be exact. Upgrade it."
            )
        return scores

    def _generate(self, prompts: Sequence[Ids], options: Sequence[dict[str, Any]]) -> list[list[TokenLogprobs]]:
        params = [
            self._vllm.SamplingParams(temperature=0, logprobs=TOP_LOGPROBS, detokenize=False, **option)
            for option in options
        ]
        replies = self._llm.generate([{"prompt_token_ids": list(ids)} for ids in prompts], params, use_tqdm=False)
        return [
            [
                TokenLogprobs(token, {top: entry.logprob for top, entry in tops.items()})
                for token, tops in zip(reply.outputs[0].token_ids, reply.outputs[0].logprobs, strict=True)
            ]
            for reply in replies
        ]
