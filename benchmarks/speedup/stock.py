"""Self-RAG and plain RAG by transformers' own ``generate``, on models loaded with nothing of ours."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import transformers

from selfrag.inference.protocol import Job
from selfrag.inference.rows import Row, Vocabulary
from selfrag.models.backbone import Backbone
from selfrag.models.batching import pad
from selfrag.models.loading import fetch, load_config, load_tokenizer
from selfrag.models.prompt_format import SPARE_TOKENS, Prompt
from selfrag.models.tokenizer import Codec

R = TypeVar("R")


def load_stock(name: str, max_tokens: int, max_new_tokens: int, **changes: Any) -> Backbone:
    config = load_config(name)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    known = {key: value for key, value in changes.items() if hasattr(config, key)}
    model = auto.from_pretrained(fetch(name), dtype=torch.float32, **known).eval()
    backbone = Backbone(model, Codec(load_tokenizer(name)), max_tokens, max_new_tokens)
    model.config.tie_word_embeddings = backbone.tables()[0] is backbone.tables()[1]
    return backbone


@torch.inference_mode()
def generate(backbone: Backbone, prompts: Sequence[Prompt], count: int, **options: Any) -> Any:
    """The new tokens."""
    model = backbone.model
    targets, mask = pad([prompt.target for prompt in prompts], model.device, left=True)
    inputs = {"input_ids": targets, "attention_mask": mask}
    if backbone.has_encoder:
        sources, mask = pad([prompt.source for prompt in prompts], model.device)
        inputs = {"input_ids": sources, "attention_mask": mask, "decoder_input_ids": targets}
    options = {"do_sample": False, "pad_token_id": 0, **options}
    return model.generate(**inputs, max_new_tokens=count, **options)[:, targets.shape[1] :].cpu()


class StockEngine:
    """Runs each job's script inside ``generate``, so that both sides write the same tokens and no more."""

    def __init__(self, backbone: Backbone, *, batched: bool) -> None:
        self.layout, self._backbone, self._batched = backbone.layout, backbone, batched
        self._vocabulary = Vocabulary(backbone.codec)

    def run(self, jobs: Sequence[Job[R]], label: str = "") -> list[R]:
        batches = [jobs] if self._batched and jobs else [[job] for job in jobs]
        return [result for batch in batches for result in self._run(batch)]

    def _run(self, jobs: Sequence[Job[R]]) -> list[R]:
        rows, end = [Row(job, self._vocabulary) for job in jobs], self._backbone.codec.tokenizer.eos_token_id

        def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            for row, own in zip(rows, logits, strict=True):
                if not row.results:
                    row.feed(own[None].float().cpu().numpy())
            chosen = torch.tensor([[end if row.results else row.ids[-1]] for row in rows], device=logits.device)
            return torch.full_like(logits, -torch.inf).scatter_(1, chosen, 0.0)

        limit = self._backbone.max_new_tokens + SPARE_TOKENS
        generate(self._backbone, [job.prompt for job in jobs], limit, logits_processor=[choose])
        return [row.results[0] for row in rows]
