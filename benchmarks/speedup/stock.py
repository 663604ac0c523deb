"""Self-RAG and plain RAG by transformers' own ``generate``, on models loaded with nothing of ours."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from selfrag import tokens
from selfrag.models.backbone import Backbone
from selfrag.models.batching import pad
from selfrag.models.loading import fetch, load_config, load_tokenizer
from selfrag.models.prompt_format import Prompt
from selfrag.models.tokenizer import Codec
from selfrag.segments import Candidate, Probs, Request, Step


def load_stock(name: str, max_tokens: int, max_new_tokens: int, **changes: Any) -> Backbone:
    config = load_config(name)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    known = {key: value for key, value in changes.items() if hasattr(config, key)}
    model = auto.from_pretrained(fetch(name), dtype=torch.float32, **known).eval()
    backbone = Backbone(model, Codec(load_tokenizer(name)), max_tokens, max_new_tokens)
    model.config.tie_word_embeddings = backbone.tables()[0] is backbone.tables()[1]
    return backbone


@torch.inference_mode()
def generate(backbone: Backbone, prompts: Sequence[Prompt], count: int, **options: Any) -> tuple[Any, Any]:
    """The new tokens, and the logits of each."""
    model = backbone.model
    targets, mask = pad([prompt.target for prompt in prompts], model.device, left=True)
    inputs = {"input_ids": targets, "attention_mask": mask}
    if backbone.has_encoder:
        sources, mask = pad([prompt.source for prompt in prompts], model.device)
        inputs = {"input_ids": sources, "attention_mask": mask, "decoder_input_ids": targets}
    options = {"do_sample": False, "pad_token_id": 0, "output_logits": True, **options}
    out = model.generate(**inputs, max_new_tokens=count, return_dict_in_generate=True, **options)
    return out.sequences[:, targets.shape[1] :].cpu(), out.logits and torch.stack(out.logits, 1).cpu()


class _Format:
    """Holds ``generate`` to our segment format, so that both sides write the same tokens and no more."""

    def __init__(self, backbone: Backbone, requests: Sequence[Request]) -> None:
        codec = backbone.codec
        self._codec, self._limit, self._control = codec, backbone.max_new_tokens, sorted(codec.control)
        self._support = [codec.token(name) for name in tokens.GROUPS["support"]]
        self.starts = [int(request.mode == tokens.RETRIEVAL) for request in requests]
        self.ends: list[int | None] = [None] * len(requests)
        self._step = 0

    def __call__(self, _: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        words = logits[:, : len(self._codec.tokenizer)].clone()
        words[:, self._control] = -torch.inf
        best, chosen = words.max(1)
        stops = (logits[:, self._control].logsumexp(1) > best).tolist()
        for row, start in enumerate(self.starts):
            written = self._step - start
            if written < 0:
                chosen[row] = self._codec.token(tokens.RELEVANT)
            elif self.ends[row] is not None:
                chosen[row] = self._codec.tokenizer.eos_token_id
            elif written == self._limit or (written and stops[row]):
                self.ends[row] = self._step
                support = self._support[logits[row, self._support].argmax()]
                chosen[row] = support if start else self._codec.tokenizer.eos_token_id
        self._step += 1
        return torch.full_like(logits, -torch.inf).scatter_(1, chosen[:, None], 0.0)


class StockGenerator:
    """The generator protocol for first segments: one call for each passage, or one for all."""

    def __init__(self, backbone: Backbone, *, batched: bool) -> None:
        self._backbone, self._batched = backbone, batched

    def gates(self, instructions: Sequence[str]) -> list[Probs]:
        prompts = map(self._backbone.layout.opening, instructions)
        return [self._read("retrieve", generate(self._backbone, [prompt], 1)[1][0, 0]) for prompt in prompts]

    def segments(self, requests: Sequence[Request]) -> list[Candidate]:
        batches = [requests] if self._batched and requests else [[request] for request in requests]
        return [candidate for batch in batches for candidate in self._segments(batch)]

    def _segments(self, requests: Sequence[Request]) -> list[Candidate]:
        backbone, form = self._backbone, _Format(self._backbone, requests)
        prompts = list(map(backbone.layout.prompt, requests))
        written, logits = generate(backbone, prompts, backbone.max_new_tokens + 3, logits_processor=[form])
        found = []
        for request, ids, scores, start, end in zip(requests, written, logits, form.starts, form.ends, strict=True):
            log_prob = scores[start:end].log_softmax(1).gather(1, ids[start:end, None]).mean().item()
            source = request.passage.content if request.passage else request.instruction
            step = Step(request.mode, backbone.codec.decode(ids[start:end].tolist(), source), request.passage)
            grades = (self._read("relevance", scores[0]), self._read("support", scores[end])) if start else (None, None)
            found.append(Candidate(step, log_prob, *grades, self._read("utility", scores[end + start]), None))
        return found

    def _read(self, group: tokens.Group, logits: torch.Tensor) -> Probs:
        return tuple(logits[[self._backbone.codec.token(name) for name in tokens.GROUPS[group]]].softmax(0).tolist())
