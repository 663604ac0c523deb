"""Replies of an instruct model that must begin in a given way, in this process or on a chat server."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from selfrag.inference.protocol import Engine, Job, Scores, Script
from selfrag.models.chat import Chat
from selfrag.models.prompt_format import DecoderOnly, Prompt


@dataclass(frozen=True)
class Turn:
    """The reply begins with one of ``openings``, if there are any. ``examples`` are requests with their replies."""

    system: str
    user: str
    openings: tuple[str, ...] = ()
    examples: tuple[tuple[str, str], ...] = ()

    def as_text(self) -> str:
        """For a model or a server that takes one prompt."""
        return "\n\n".join([self.system, *map("\n".join, self.examples), self.user])


class Instruct(Protocol):
    def __call__(self, turns: Sequence[Turn], max_tokens: int, label: str, /) -> list[str]:
        """A greedy reply to each turn."""


@dataclass(frozen=True)
class LocalInstruct:
    """Openings are forced: a small model ignores being asked for one. It picks among them by their tokens."""

    engine: Engine

    def __call__(self, turns: Sequence[Turn], max_tokens: int, label: str, /) -> list[str]:
        limit = min(max_tokens, self.engine.layout.max_new_tokens)
        jobs = [Job(self._prompt(turn), partial(self._reply, turn, limit)) for turn in turns]
        return self.engine.run(jobs, label)

    def _prompt(self, turn: Turn) -> Prompt:
        layout = self.engine.layout
        if isinstance(layout, DecoderOnly) and layout.codec.tokenizer.chat_template:
            return Prompt((), tuple(layout.codec.chat(turn.user, turn.system, turn.examples)))
        return layout.plain(turn.as_text())

    def _reply(self, turn: Turn, limit: int, scores: Scores) -> Script[str]:
        codec, ids = self.engine.layout.codec, list[int]()
        openings = list(map(codec.encode, turn.openings))
        while len(ids) < limit:
            openings = [opening for opening in openings if opening[: len(ids)] == ids and len(opening) > len(ids)]
            if allowed := [opening[len(ids)] for opening in openings]:
                token = allowed[scores.of(allowed).argmax()]
            else:
                token = scores.best_word()
            if ids and not allowed and scores.stopping() > scores.of([token])[0]:
                break
            ids.append(token)
            scores = yield token
        return codec.decode(ids, turn.user)


@dataclass(frozen=True)
class RemoteInstruct:
    chat: Chat

    def __call__(self, turns: Sequence[Turn], max_tokens: int, label: str, /) -> list[str]:
        prompts = [turn.as_text() + _begin_with(turn.openings) for turn in turns]
        return self.chat.complete(prompts, max_tokens=max_tokens, label=label)


def _begin_with(openings: Sequence[str]) -> str:
    return "\n\nBegin with " + " or ".join(f'"{opening}"' for opening in openings) + "." if openings else ""
