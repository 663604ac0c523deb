"""A model behind an OpenAI-compatible chat API. Servers differ in the requests that they take, and say so."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from selfrag.errors import Unreachable
from selfrag.models.endpoint import NOT_UTF8, Endpoint, Refused, Send
from selfrag.progress import meter
from selfrag.settings.schema import LlmSettings
from selfrag.text.chat_markup import without_control_tokens, without_thinking

TEMPERATURE = 0.7
# It holds nothing of the user's. A server that refuses even this refuses every prompt.
PROBE = "Reply with: OK"
# Ollama and the hosted APIs read the first, llama.cpp and vLLM the second.
NO_THINKING = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}
_OPTIONAL = ("temperature", "seed", *NO_THINKING)
_UNSUPPORTED = re.compile(r"unsupported|not supported|not support|instead", re.IGNORECASE)
_SERVER_MESSAGE = re.compile(r'"message": ?"((?:[^"\\]|\\.)+)')


@dataclass(frozen=True)
class ChatReply:
    """``cut`` says that the token limit ended it. ``fault`` says why it has no text."""

    text: str
    cut: bool = False
    fault: str = ""


# A callback for each reply and its prompt's index. It runs in the caller's thread, even if a later one fails.
OnReply = Callable[[int, ChatReply], None]


@dataclass(frozen=True)
class _Dialect:
    """What is known of the requests that a server takes. At first, those that most do: Ollama has only ``max_tokens``.

    A model that ``thinks`` is asked not to, and gets room for it in case it must.
    """

    limit: str = "max_tokens"
    thinks: bool = False
    has_system: bool = True
    left_out: frozenset[str] = frozenset()

    def mended(self, reason: str, body: dict[str, Any]) -> Self:
        """With a change to the part of the request that a refusal names; unchanged if it names none."""
        if self.limit == "max_tokens" and "max_completion_tokens" in reason and _UNSUPPORTED.search(reason):
            return replace(self, limit="max_completion_tokens", thinks=True)
        if named := {field for field in _OPTIONAL if field in body and field in reason}:
            return replace(self, left_out=self.left_out | named)
        if "reasoning_effort" in body and re.search("think|reasoning", reason, re.IGNORECASE):
            return replace(self, left_out=self.left_out | {"reasoning_effort"})
        return replace(self, has_system=False) if len(body["messages"]) > 1 and "system" in reason.lower() else self


@dataclass(frozen=True)
class _Prompt:
    system: str
    user: str
    max_tokens: int
    attempt: int


class RemoteChat:
    """``table`` names the settings, and so the key, that the server's URL is from."""

    def __init__(self, server: LlmSettings, table: str) -> None:
        self._server, self._dialect = server, _Dialect()
        self._endpoint = Endpoint(server.url, "/chat/completions", table, server.requests, NOT_UTF8)

    def replies(
        self, prompts: Sequence[str], max_tokens: int, attempt: int, label: str, arrived: OnReply, system: str = ""
    ) -> list[ChatReply]:
        """A prompt that the server refuses, as for its length or its content, gets a fault and stops no other."""
        asked = [_Prompt(system, without_control_tokens(prompt), max_tokens, attempt) for prompt in prompts]
        with meter(label, len(prompts)) as advance:

            def count(index: int, reply: ChatReply) -> None:
                arrived(index, reply)
                advance(1)

            return self._endpoint.map(self._reply_or_fault, asked, count)

    def _reply_or_fault(self, send: Send, prompt: _Prompt) -> ChatReply:
        try:
            return self._reply(send, prompt)
        except Refused as refusal:
            try:
                self._reply(send, replace(prompt, user=PROBE))
            except Refused as error:
                raise Unreachable(str(error)) from error
            reason = message[1] if (message := _SERVER_MESSAGE.search(refusal.reason)) else refusal.reason
            return ChatReply("", fault=f"the server refused it ({reason[:200]})")

    def _reply(self, send: Send, prompt: _Prompt) -> ChatReply:
        """A change of dialect is kept only once it has worked, as a refusal may merely quote a word of the prompt."""
        dialect = known = self._dialect
        while True:
            body = self._body(prompt, dialect)
            try:
                reply, thought = send(body, partial(_read, self._server.thinking_tokens))
            except Refused as refusal:
                if dialect == (dialect := dialect.mended(refusal.reason, body)):
                    raise
                continue
            if reply.cut and thought and not dialect.thinks:
                dialect = replace(dialect, thinks=True)
                continue
            if dialect != known:
                self._dialect = dialect
            return reply

    def _body(self, prompt: _Prompt, dialect: _Dialect) -> dict[str, Any]:
        messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]
        if not (prompt.system and dialect.has_system):
            messages = [{"role": "user", "content": "\n\n".join(filter(None, (prompt.system, prompt.user)))}]
        optional = {"temperature": TEMPERATURE if prompt.attempt else 0, "seed": prompt.attempt}
        if dialect.thinks and not NO_THINKING.keys() & self._server.options:
            optional |= NO_THINKING  # type: ignore[arg-type]
        return {
            **{field: value for field, value in optional.items() if field not in dialect.left_out},
            dialect.limit: prompt.max_tokens + dialect.thinks * self._server.thinking_tokens,
            **self._server.options,
            "model": self._server.model,
            "messages": messages,
        }


def _read(thinking_tokens: int, completion: Any) -> tuple[ChatReply, bool]:
    """The reply, and whether the model spent tokens on thinking."""
    choice = completion["choices"][0]
    message, ending = choice.get("message") or {}, choice.get("finish_reason")
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    text, cut = without_thinking(content).encode(errors="replace").decode(), ending == "length"
    hidden = ((completion.get("usage") or {}).get("completion_tokens_details") or {}).get("reasoning_tokens")
    shown = message.get("reasoning") or message.get("reasoning_content") or without_thinking(content) != content.strip()
    if ending == "content_filter" or message.get("refusal"):
        return ChatReply("", fault="the server's content filter withheld the reply"), False
    if text:
        return ChatReply(text, cut), bool(hidden or shown)
    if cut or (content.strip() and "</" not in content):
        fault = f"the model was still thinking after {thinking_tokens:,} tokens (raise llm.thinking_tokens)"
        return ChatReply("", True, fault), True
    return ChatReply("", fault="the reply was blank"), False
