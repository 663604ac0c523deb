"""Decoding as scripts: coroutines that pick each next token from its scores, while an engine batches the model."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from selfrag.models.prompt_format import Prompt, PromptFormat

R = TypeVar("R")


class Scores(Protocol):
    """Log-probabilities of the next token."""

    def of(self, ids: Sequence[int]) -> np.ndarray:
        """The log-probability of each of ``ids``."""

    def best_word(self, banned: Sequence[int] = ()) -> int:
        """The likeliest token that is no control token, and not ``banned``."""

    def stopping(self) -> float:
        """The log of the total probability of the control tokens, any of which ends a text."""


# A script is given the next token's scores, yields the token to append, and returns its result. It has no side effect,
# so an engine may start it again.
Script = Generator[int, Scores, R]


@dataclass(frozen=True)
class Job(Generic[R]):
    prompt: Prompt
    script: Callable[[Scores], Script[R]]
    forced: tuple[int, ...] = ()  # the tokens that the script will yield, if they are known: an engine may read ahead


class Engine(Protocol):
    layout: PromptFormat

    def run(self, jobs: Sequence[Job[R]], label: str = "") -> list[R]:
        """Each job's result, in order. ``label`` names the progress bar."""


@dataclass(frozen=True)
class Text:
    ids: tuple[int, ...]
    log_prob: float  # the mean over ``ids``
    after: Scores


class TextWriter:
    """Greedy decoding until the control tokens together beat the best word. ``choices`` constrains the text."""

    def __init__(self, layout: PromptFormat, choices: Sequence[str] = ()) -> None:
        self._codec, self._limit = layout.codec, layout.max_new_tokens
        self._choices = {tuple(self._codec.encode(choice)): choice for choice in choices}
        # An untrained model capitalises as it likes, and should not lose by that.
        for choice in choices:
            self._choices.setdefault(tuple(self._codec.encode(choice.capitalize())), choice)

    def write(self, scores: Scores) -> Script[Text]:
        ids: list[int] = []
        total = 0.0
        while (token := self._next(ids, scores)) is not None:
            ids.append(token)
            total += float(scores.of([token])[0])
            scores = yield token
        return Text(tuple(ids), total / len(ids), scores)

    def spell(self, text: Text, source: str) -> str:
        """Detokenise ``text``. Characters that the vocabulary lacks are recovered from ``source``."""
        return self._choices.get(text.ids) or self._codec.decode(text.ids, source)

    def _next(self, ids: list[int], scores: Scores) -> int | None:
        if self._choices:
            done = len(ids)
            allowed = [choice[done] for choice in self._choices if len(choice) > done and list(choice[:done]) == ids]
            best = allowed[scores.of(allowed).argmax()] if allowed else None
            may_stop = tuple(ids) in self._choices
        else:
            best = scores.best_word() if len(ids) < self._limit else None
            may_stop = bool(ids)
        return None if best is None or (may_stop and scores.stopping() > scores.of([best])[0]) else best
