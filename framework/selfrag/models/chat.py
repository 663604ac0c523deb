"""Plain replies from an instruct model, and such a model in this process."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from selfrag.errors import ModelError
from selfrag.models.device import pick_device
from selfrag.models.loading import load_config, load_model, load_tokenizer
from selfrag.models.remote_chat import TEMPERATURE, ChatReply, OnReply
from selfrag.models.tokenizer import Codec
from selfrag.progress import meter
from selfrag.text.chat_markup import without_thinking

BATCH_ROWS = 24
BATCH_TOKENS = 8192


class Chat(Protocol):
    def complete(self, prompts: Sequence[str], *, max_tokens: int, attempt: int = 0, label: str = "") -> list[str]:
        """One reply for each prompt, in order: greedy at attempt 0, and sampled with ``attempt`` as the seed after."""


class LocalChat:
    """A prompt that leaves no room for a reply in the model's window gets a fault."""

    def __init__(self, name: str, device: str) -> None:
        from selfrag.models.device import prepare_for_inference
        from selfrag.patches.packed_weights import pack_weights

        config, target = load_config(name), pick_device(device)
        self._seq2seq = config.is_encoder_decoder
        self._window = getattr(config.get_text_config(), "max_position_embeddings", None) or float("inf")
        self._tokenizer = tokenizer = load_tokenizer(name)
        self._codec = Codec(tokenizer)
        if not (self._seq2seq or tokenizer.chat_template):
            raise ModelError(f'The model "{name}" has no chat template. Choose an instruct model.')
        self._model = load_model(name, "AutoModelForSeq2SeqLM" if self._seq2seq else "AutoModelForCausalLM", "cpu")
        prepare_for_inference(self._model, "auto" if target.type == "cuda" else "float32", device)
        pack_weights(self._model)

    def encode(self, prompt: str) -> list[int]:
        return list(self._codec.source(self._codec.encode(prompt))) if self._seq2seq else self._codec.chat(prompt)

    def replies(
        self, prompts: Sequence[str], max_tokens: int, attempt: int, label: str, arrived: OnReply, system: str = ""
    ) -> list[ChatReply]:
        import torch

        rows = [self.encode(f"{system}\n\n{prompt}" if system else prompt) for prompt in prompts]
        fitting = [i for i, row in enumerate(rows) if len(row) + max_tokens * (not self._seq2seq) <= self._window]
        replies = [ChatReply("", fault=f"it overflows the model's {self._window} tokens")] * len(rows)
        devices = [self._model.device] if self._model.device.type == "cuda" else []
        with meter(label, len(fitting)) as advance, torch.random.fork_rng(devices):
            for batch in _batches(sorted(fitting, key=lambda i: -len(rows[i])), rows):
                torch.manual_seed(attempt)  # for each batch, so that resuming changes no reply
                for i, text in zip(batch, self._generate([rows[i] for i in batch], max_tokens, attempt), strict=True):
                    replies[i] = ChatReply(text, fault="" if text else "the reply was blank")
                    arrived(i, replies[i])
                advance(len(batch))
        return replies

    def _generate(self, rows: list[list[int]], max_tokens: int, attempt: int) -> list[str]:
        import torch

        pad = self._tokenizer.eos_token_id if self._tokenizer.pad_token_id is None else self._tokenizer.pad_token_id
        ids, mask = (
            torch.nn.utils.rnn.pad_sequence(
                [torch.tensor(row) for row in values], True, filler, "right" if self._seq2seq else "left"
            ).to(self._model.device)
            for values, filler in ((rows, pad), ([[1] * len(row) for row in rows], 0))
        )
        # Stated in full, as a model's own defaults may sample, or penalise the labels that a prompt names.
        options: dict[str, Any] = {"do_sample": attempt > 0, "num_beams": 1, "repetition_penalty": 1.0}
        options |= {"temperature": TEMPERATURE, "top_k": 50, "top_p": 1.0} if attempt else {}
        with torch.inference_mode():
            out = self._model.generate(ids, attention_mask=mask, max_new_tokens=max_tokens, pad_token_id=pad, **options)
        new = out if self._seq2seq else out[:, ids.shape[1] :]
        return list(map(without_thinking, self._tokenizer.batch_decode(new, skip_special_tokens=True)))


def _batches(longest_first: list[int], rows: list[list[int]]) -> Iterator[list[int]]:
    while longest_first:
        size = max(1, min(BATCH_ROWS, BATCH_TOKENS // len(rows[longest_first[0]])))
        yield longest_first[:size]
        longest_first = longest_first[size:]
