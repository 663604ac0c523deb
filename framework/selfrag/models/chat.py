"""Plain replies from an instruct model: in this process, or behind an OpenAI-compatible URL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TYPE_CHECKING, Any, Protocol

from selfrag.errors import ModelError
from selfrag.models.codec import Codec
from selfrag.models.loading import load_config, load_model, load_tokenizer, pick_device
from selfrag.progress import meter, warn

if TYPE_CHECKING:
    import httpx

KEY_VARIABLE = "SELFRAG_TEACHER_API_KEY"
TEMPERATURE = 0.7
BATCH_ROWS = 24
BATCH_TOKENS = 8192
REQUESTS_AT_ONCE = 8
TIMEOUT_SECONDS = 120.0
BACK_OFF_SECONDS = (1.0, 2.0, 4.0, 8.0, 16.0)

# Is told each reply with its prompt's place, in the caller's thread, even if a later request fails.
Arrived = Callable[[int, str], None]


class Chat(Protocol):
    def complete(self, prompts: Sequence[str], *, max_tokens: int, attempt: int = 0, label: str = "") -> list[str]:
        """One reply for each prompt, in order: greedy at attempt 0, and sampled with ``attempt`` as the seed after."""


def open_chat(model: str, url: str, device: str) -> "LocalChat | RemoteChat":
    """The model of that name on the server at ``url``, or loaded on ``device`` where there is no URL."""
    return RemoteChat(model, url) if url else LocalChat(model, device)


def _ignore(index: int, reply: str) -> None:
    pass


class LocalChat:
    """A prompt that leaves no room for a reply in the model's window gets an empty one, with a warning."""

    def __init__(self, name: str, device: str) -> None:
        from selfrag.models.packing import pack_weights
        from selfrag.models.precision import has_bfloat16

        config, target = load_config(name), pick_device(device)
        self._name, self._seq2seq = name, config.is_encoder_decoder
        self._window = getattr(config.get_text_config(), "max_position_embeddings", None) or float("inf")
        self._tokenizer = tokenizer = load_tokenizer(name)
        self._codec = Codec(tokenizer)
        if not (self._seq2seq or tokenizer.chat_template):
            raise ModelError(f'The model "{name}" has no chat template. Choose an instruct model.')
        model = load_model(name, "AutoModelForSeq2SeqLM" if self._seq2seq else "AutoModelForCausalLM", "cpu")
        if target.type == "cuda" and has_bfloat16(target):
            for weight in model.parameters():  # not the buffers: rotary frequencies need float32
                weight.data = weight.data.bfloat16()
        self._model = model.to(target)
        pack_weights(self._model)

    def encode(self, prompt: str) -> list[int]:
        return list(self._codec.source(self._codec.encode(prompt))) if self._seq2seq else self._codec.chat(prompt)

    def complete(
        self, prompts: Sequence[str], *, max_tokens: int, attempt: int = 0, label: str = "", arrived: Arrived = _ignore
    ) -> list[str]:
        import torch

        rows = [self.encode(prompt) for prompt in prompts]
        fitting = [i for i, row in enumerate(rows) if len(row) + max_tokens * (not self._seq2seq) <= self._window]
        if left_out := len(rows) - len(fitting):
            warn(f'{left_out} of the prompts overflow the {self._window} tokens of "{self._name}", and get no reply.')
        replies = [""] * len(rows)
        devices = [self._model.device] if self._model.device.type == "cuda" else []
        with meter(label or self._name, len(fitting)) as advance, torch.random.fork_rng(devices):
            for batch in _batches(sorted(fitting, key=lambda i: -len(rows[i])), rows):
                torch.manual_seed(attempt)  # for each batch, so that resuming changes no reply
                for i, reply in zip(batch, self._generate([rows[i] for i in batch], max_tokens, attempt), strict=True):
                    replies[i] = reply
                    arrived(i, reply)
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
        return [text.strip() for text in self._tokenizer.batch_decode(new, skip_special_tokens=True)]


def _batches(longest_first: list[int], rows: list[list[int]]) -> Iterator[list[int]]:
    while longest_first:
        size = max(1, min(BATCH_ROWS, BATCH_TOKENS // len(rows[longest_first[0]])))
        yield longest_first[:size]
        longest_first = longest_first[size:]


class RemoteChat:
    """The key comes from the environment alone, and is kept out of every message."""

    def __init__(self, model: str, url: str) -> None:
        import httpx

        try:
            base = httpx.URL(url.strip())
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise ModelError("teacher.url is not an http(s) URL. Write it like http://localhost:8000/v1.")
        if base.userinfo or base.query:
            raise ModelError(f"teacher.url takes no password or query, as runs store it. Put a key in {KEY_VARIABLE}.")
        self._model, self._key = model, os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(f"{KEY_VARIABLE} holds a line break or a character that is not ASCII. Set it again.")
        path = base.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._url = base.copy_with(path=f"{path}/chat/completions")

    def complete(
        self, prompts: Sequence[str], *, max_tokens: int, attempt: int = 0, label: str = "", arrived: Arrived = _ignore
    ) -> list[str]:
        import httpx

        options = {"model": self._model, "max_tokens": max_tokens, "seed": attempt}
        options["temperature"] = TEMPERATURE if attempt else 0
        bodies = [{**options, "messages": [{"role": "user", "content": prompt}]} for prompt in prompts]
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        stop = threading.Event()

        def ask(body: dict[str, Any]) -> str | None:
            try:
                return self._ask(client, body, stop)
            except ModelError:
                stop.set()
                raise

        with (
            httpx.Client(headers=headers, timeout=TIMEOUT_SECONDS) as client,
            ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool,
            meter(label or self._model, len(prompts)) as advance,
        ):
            try:
                futures = {pool.submit(ask, body): index for index, body in enumerate(bodies)}
                for future in as_completed(futures):
                    if not future.exception() and (reply := future.result()) is not None:
                        arrived(futures[future], reply)
                        advance(1)
            finally:
                stop.set()  # after a failure or Ctrl-C, nothing more is sent or paid for
        return [future.result() or "" for future in futures]

    def _ask(self, client: "httpx.Client", body: dict[str, Any], stop: threading.Event) -> str | None:
        """None if another request has failed first."""
        import httpx

        asked_wait = 0.0
        for wait in (0.0, *BACK_OFF_SECONDS):
            if stop.wait(max(wait, asked_wait)):
                return None
            try:
                response = client.post(self._url, json=body)
            except httpx.RequestError as error:
                fault = f"cannot be reached ({self._quote(str(error)) or type(error).__name__})"
                continue
            if response.status_code not in (408, 429) and response.status_code < 500:
                return self._read(response)
            fault = f"keeps answering {response.status_code} ({self._quote(response.text)})"
            asked_wait = min(int(after), 60) if (after := response.headers.get("retry-after", "")).isdecimal() else 0
        raise ModelError(f"The server at {self._url} {fault}. Check teacher.url and the server, then run again.")

    def _read(self, response: "httpx.Response") -> str:
        fix = "Check teacher.model, and that teacher.url is an OpenAI-compatible API; most end in /v1."
        if response.status_code in (401, 403):
            # The body is left out, as servers quote a part of the key in it.
            fault, fix = f"refused access ({response.status_code})", f"Set {KEY_VARIABLE} to a valid key."
        elif not response.is_success:
            fault = f"answered {response.status_code} ({self._quote(response.text)})"
        else:
            try:
                content = response.json()["choices"][0]["message"].get("content") or ""
                return content.strip().encode(errors="replace").decode()
            except (ValueError, LookupError, TypeError, AttributeError):
                fault = f"sent no chat completion ({self._quote(response.text)})"
        raise ModelError(f"The server at {self._url} {fault}. {fix}")

    def _quote(self, text: str) -> str:
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:200]
