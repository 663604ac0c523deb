"""An OpenAI-compatible completions server. Prompts go as token ids, so users' text never becomes a control token."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from selfrag.errors import ModelError
from selfrag.inference.remote import CompletionRequest, Ids, TokenLogprobs
from selfrag.models.endpoint import NOT_UTF8, Endpoint, Refused
from selfrag.models.tokenizer import Codec
from selfrag.settings.schema import EngineSettings

# The limits of vLLM and of OpenAI's own API.
TOP_LOGPROBS = (20, 5)
BIAS = 100.0
# A token that is queried by its id is outside the top five, and so has at most a sixth of the probability.
MAX_UNLISTED_LOGPROB = math.log(0.2)
# Stated in full, as a server's own defaults may sample or penalise.
GREEDY = {"temperature": 0, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}

Scorer = Callable[[Sequence[tuple[Ids, int]]], list[float | None]]


class ServerCompleter:
    def __init__(self, settings: EngineSettings, codec: Codec) -> None:
        self._endpoint = Endpoint(settings.url, "/completions", "engine", settings.requests, NOT_UTF8)
        self._codec = codec
        # The last is vLLM's; other servers ignore it.
        self._options = {"model": settings.model or "selfrag", **GREEDY, "return_tokens_as_token_ids": True}
        self._counts = list(TOP_LOGPROBS)
        self._scorers: list[Scorer] = [self._by_bias, self._by_echo, self._by_listing]

    def write(self, calls: Sequence[CompletionRequest]) -> list[list[TokenLogprobs]]:
        replies = self._ask([self._body(c.prompt, c.count, dict.fromkeys(c.banned, -BIAS)) for c in calls])
        return [generated or self._write_one(call) for call, generated in zip(calls, replies, strict=True)]

    def _write_one(self, call: CompletionRequest) -> list[TokenLogprobs]:
        if call.count > 1:
            return self.write([replace(call, count=1)])[0]
        top_logprobs = self._top_logprobs_via_eos(call.prompt, self._counts[0])
        if allowed := [token for token in top_logprobs if token not in call.banned]:
            return [TokenLogprobs(max(allowed, key=top_logprobs.__getitem__), top_logprobs)]
        raise ModelError(
            f"The server at {self._endpoint.url} gave no log-probabilities that fit this model's tokens. "
            "Use one that takes \"logprobs\", such as llama.cpp's or vLLM's, on the weights from: selfrag merge RUN DIR"
        )

    def _top_logprobs_via_eos(self, prompt: Ids, count: int) -> dict[int, float]:
        """llama.cpp reports no log-probabilities for a partial UTF-8 character, but does if forced to write EOS."""
        end = self._codec.tokenizer.eos_token_id
        (generated,) = self._endpoint.post(
            [{**self._body(prompt, 1, {end: BIAS}), "logprobs": count}], self._parse_logprobs
        )
        return generated[0].top_logprobs if generated and generated[0].top_logprobs.get(end, 0.0) < 0 else {}

    def score(self, queries: Sequence[tuple[Ids, int]]) -> list[float]:
        """Servers differ in how a token can be asked for. The way that worked last is tried first."""
        scores: dict[tuple[Ids, int], float] = {}
        for scorer in list(self._scorers):
            missing = [pair for pair in queries if pair not in scores]
            try:
                new_scores = {
                    pair: score for pair, score in zip(missing, scorer(missing), strict=True) if score is not None
                }
            except Refused:
                new_scores = {}
            if not new_scores:
                self._scorers.append(self._scorers.pop(self._scorers.index(scorer)))
            scores |= new_scores
            if len(scores) == len(queries):
                return [scores[pair] for pair in queries]
        name = self._codec.tokenizer.convert_ids_to_tokens(next(pair[1] for pair in queries if pair not in scores))
        raise ModelError(
            f"The server at {self._endpoint.url} does not give the probability of {name}, so reflection cannot be "
            "exact. Check that it serves the weights from `selfrag merge`. It must take logit_bias and report "
            "log-probabilities from before it, or take echo, as llama.cpp's and vLLM's do."
        )

    def _by_bias(self, queries: Sequence[tuple[Ids, int]]) -> list[float | None]:
        """Force the token by ``logit_bias``. None if the server reports the log-probability from after the bias."""
        replies = self._ask([self._body(prompt, 1, {token: BIAS}) for prompt, token in queries])
        scores = [_score(generated, token) for (_, token), generated in zip(queries, replies, strict=True)]
        return [None if score is None or score > MAX_UNLISTED_LOGPROB else score for score in scores]

    def _by_echo(self, queries: Sequence[tuple[Ids, int]]) -> list[float | None]:
        bodies = [{**self._body((*prompt, token), 1, {}), "echo": True, "logprobs": 1} for prompt, token in queries]
        replies = self._endpoint.post(bodies, lambda reply: reply["choices"][0].get("logprobs") or {})
        scores: list[float | None] = []
        for (prompt, token), logs in zip(queries, replies, strict=True):
            names, position = logs.get("tokens") or (), len(prompt)
            fits = len(names) > position and self._id(names[position]) == token
            scores.append(logs["token_logprobs"][position] if fits else None)
        return scores

    def _by_listing(self, queries: Sequence[tuple[Ids, int]]) -> list[float | None]:
        """Ask for the whole vocabulary: slow, and most servers refuse."""
        prompts, whole = list(dict.fromkeys(prompt for prompt, _ in queries)), len(self._codec.tokenizer)
        bodies = [{**self._body(prompt, 1, {}), "logprobs": whole} for prompt in prompts]
        replies = zip(prompts, self._endpoint.post(bodies, self._parse_logprobs), strict=True)
        listed = {
            prompt: generated[0].top_logprobs if generated else self._top_logprobs_via_eos(prompt, whole)
            for prompt, generated in replies
        }
        return [listed[prompt].get(token) for prompt, token in queries]

    def _body(self, prompt: Ids, count: int, bias: dict[int, float]) -> dict[str, Any]:
        biased = {"logit_bias": {str(token): value for token, value in bias.items()}} if bias else {}
        return {**self._options, "prompt": list(prompt), "max_tokens": count, **biased}

    def _ask(self, bodies: Sequence[dict[str, Any]]) -> list[list[TokenLogprobs]]:
        try:
            return self._endpoint.post([{**body, "logprobs": self._counts[0]} for body in bodies], self._parse_logprobs)
        except Refused:
            if len(self._counts) == 1:
                raise
            del self._counts[0]
            return self._ask(bodies)

    def _parse_logprobs(self, reply: Any) -> list[TokenLogprobs]:
        """Parse llama.cpp's or OpenAI's form of log-probabilities. Empty unless they cover every generated token."""
        logs = reply["choices"][0].get("logprobs") or {}
        if "content" in logs:
            rows = [
                (
                    self._listed_id(each),
                    [(self._listed_id(top), top["logprob"]) for top in (each, *each["top_logprobs"])],
                )
                for each in logs["content"] or ()
            ]
        else:
            columns = (logs.get(name) or () for name in ("tokens", "token_logprobs", "top_logprobs"))
            rows = [
                (self._id(name), [(self._id(top), score) for top, score in ((name, logprob), *alternatives.items())])
                for name, logprob, alternatives in zip(*columns, strict=True)
            ]
        written = (reply.get("usage") or {}).get("completion_tokens", len(rows))
        generated = [
            TokenLogprobs(token, {top: score for top, score in alternatives if top is not None and _is_real(score)})
            for token, alternatives in rows
            if token is not None
        ]
        return generated if len(generated) == len(rows) == written else []

    def _listed_id(self, entry: dict[str, Any]) -> int | None:
        return entry["id"] if "id" in entry else self._id(entry["token"])

    def _id(self, name: str) -> int | None:
        return int(name.removeprefix("token_id:")) if name.startswith("token_id:") else self._by_text.get(name)

    @cached_property
    def _by_text(self) -> dict[str, int]:
        """Each token by what it adds to a text. Parts of a character all look alike, and are left out."""
        tokenizer, lead = self._codec.tokenizer, self._codec.encode("a")
        texts = tokenizer.decode([[*lead, i] for i in range(len(tokenizer))], clean_up_tokenization_spaces=False)
        skipped = len(tokenizer.decode(lead))
        return {text[skipped:]: index for index, text in enumerate(texts) if "\ufffd" not in text}


def _score(generated: Sequence[TokenLogprobs], token: int) -> float | None:
    return generated[0].top_logprobs.get(token) if generated else None


def _is_real(score: float | None) -> bool:
    """Servers write null, -9999 or the lowest float for what they did not work out."""
    return score is not None and score > -9999
