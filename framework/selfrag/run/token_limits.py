"""Limits in tokens. Memory and time follow tokens, and one character can be six of them."""

import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from selfrag.corpus.questions.limits import MAX_HISTORY_TOKENS, MAX_QUESTION_TOKENS, MAX_TURN_TOKENS, question_name
from selfrag.errors import TooLong
from selfrag.models.loading import fetch, load_saved_tokenizer, shared_tokenizer
from selfrag.records import Query, Turn
from selfrag.run.stored_run import StoredRun

if TYPE_CHECKING:
    from selfrag.models.tokenizer import Codec

# A turn is cut to so many characters for each token that it may have, before any is counted.
_CHARACTERS_PER_TOKEN = 8
_TEMPLATE_TOKENS_PER_TURN = 8


class TokenLimits:
    """Counts as the models that write for the run do. A text with fewer bytes than its limit needs no tokenizer."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._lock = run, threading.Lock()

    def check(self, questions: Sequence[str]) -> None:
        """Raise ``TooLong`` for a question past the limit. A question is never truncated."""
        for number, text in enumerate(questions, 1):
            if _most_tokens(text) > MAX_QUESTION_TOKENS and (count := self._count(text)) > MAX_QUESTION_TOKENS:
                name = question_name(number, len(questions))
                raise TooLong(f"{name} has {count:,} tokens; the limit is {MAX_QUESTION_TOKENS:,}. Shorten it.")

    def apply(self, queries: Sequence[Query]) -> list[Query]:
        """Check the questions, and keep of each history the latest turns that fit. A long turn keeps its start."""
        self.check([query.text for query in queries])
        return [replace(query, history=self._latest(query.history)) for query in queries]

    def _latest(self, history: tuple[Turn, ...]) -> tuple[Turn, ...]:
        kept, room = list[Turn](), MAX_HISTORY_TOKENS
        most = [_most_tokens(turn.content) + _TEMPLATE_TOKENS_PER_TURN for turn in history]
        if max(most, default=0) <= MAX_TURN_TOKENS and sum(most) <= room:
            return history
        for turn in reversed(history):
            text = turn.content[: _CHARACTERS_PER_TOKEN * MAX_TURN_TOKENS]
            while (count := self._count(text)) > MAX_TURN_TOKENS:
                text = text[: len(text) * MAX_TURN_TOKENS // count]
            if (room := room - count - _TEMPLATE_TOKENS_PER_TURN) < 0:
                break
            kept.append(replace(turn, content=text))
        return tuple(reversed(kept))

    def _count(self, text: str) -> int:
        """A chat server has its own tokenizer and its own memory, so for it the count is rough."""
        with self._lock:
            return max((len(codec.encode(text)) for codec in self._codecs), default=len(text) // 4)

    @cached_property
    def _codecs(self) -> "list[Codec]":
        from selfrag.models.tokenizer import Codec

        settings, folder = self._run.settings, self._run.folder
        names = {settings.self_search.model} if folder.record("self_search") else set()
        if not settings.llm.writes and (folder.record("generator") or not settings.strategies.url):
            names.add(settings.generator.model)
        return [Codec(_tokenizer(name)) for name in names]


def _tokenizer(name: str) -> Any:
    """One that a model's own class reads would import torch, which a run in 8 bits has no other use for."""
    folder = fetch(name)
    return load_saved_tokenizer(folder) if (folder / "tokenizer.json").is_file() else shared_tokenizer(name)


def _most_tokens(text: str) -> int:
    """No tokenizer makes more than one token of a byte, and a leading space. Some first normalise the text."""
    return 1 + max(len(form.encode(errors="replace")) for form in (text, unicodedata.normalize("NFKC", text)))
