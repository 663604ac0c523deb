"""Greedy decoding of a batch, in which each row follows a script of its own."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch

from selfrag.models.backbone import Backbone
from selfrag.models.batching import map_batches
from selfrag.models.layouts import Prompt
from selfrag.models.packing import pack_weights
from selfrag.models.rollout import Rollout

R = TypeVar("R")

# A script is given the next token's log-probabilities, yields the token to append, and returns its result.
LogProbs = np.ndarray
Script = Generator[int, LogProbs, R]

# Dropping rows copies the cache, which pays only once this share has finished.
DROP_SHARE = 0.25
MAX_ROWS = 64
# A step of a few rows is bound by reading the weights, so some more tokens in it cost little.
GUESSING_ROWS, GUESS_BUDGET, MAX_GUESSES = 5, 15, 8
# A decoder-only model of 2B parameters caches about 0.4 MB a token in float32.
CACHED_TOKENS = 12_000


@dataclass(frozen=True)
class Job(Generic[R]):
    prompt: Prompt
    script: Callable[[LogProbs], Script[R]]


@dataclass(frozen=True)
class Text:
    ids: tuple[int, ...]
    log_prob: float  # the mean over ``ids``
    after: LogProbs  # of the token that follows them


class TextWriter:
    """Writes text until a control token is likelier than any word. ``choices`` limits it to a closed set."""

    def __init__(self, backbone: Backbone, choices: Sequence[str] = ()) -> None:
        pack_weights(backbone.model)
        self._codec = backbone.codec
        self._limit = backbone.max_new_tokens
        self._size = len(backbone.codec.tokenizer)
        self._control = np.array(sorted(backbone.codec.control))
        self._choices = {tuple(backbone.codec.encode(choice)): choice for choice in choices}
        # An untrained model capitalises as it likes, and should not lose by that.
        for choice in choices:
            self._choices.setdefault(tuple(backbone.codec.encode(choice.capitalize())), choice)

    def write(self, log_probs: LogProbs) -> Script[Text]:
        ids: list[int] = []
        total = 0.0
        while (token := self._next(ids, log_probs)) is not None:
            ids.append(token)
            total += float(log_probs[token])
            log_probs = yield token
        return Text(tuple(ids), total / len(ids), log_probs)

    def spell(self, text: Text, source: str) -> str:
        return self._choices.get(text.ids) or self._codec.decode(text.ids, source)

    def _next(self, ids: list[int], log_probs: LogProbs) -> int | None:
        if self._choices:
            done = len(ids)
            allowed = [choice[done] for choice in self._choices if len(choice) > done and list(choice[:done]) == ids]
            best = max(allowed, key=lambda token: log_probs[token], default=None)
            may_stop = tuple(ids) in self._choices
        else:
            words = log_probs[: self._size].copy()
            words[self._control] = -np.inf
            best = int(words.argmax()) if len(ids) < self._limit else None
            may_stop = bool(ids)
        if best is None or (may_stop and np.logaddexp.reduce(log_probs[self._control]) > log_probs[best]):
            return None
        return best


def run_jobs(backbone: Backbone, jobs: Sequence[Job[R]], label: str = "") -> list[R]:
    size = MAX_ROWS
    if jobs and not backbone.has_encoder:
        longest = max(len(job.prompt) for job in jobs) + backbone.max_new_tokens
        size = min(max(CACHED_TOKENS // longest, 1), MAX_ROWS)
    return map_batches(lambda batch: _run_batch(backbone, batch), jobs, lambda job: len(job.prompt), size, label)


class _Row(Generic[R]):
    """A job under way. ``seen`` holds its prompt and every token that it has chosen."""

    def __init__(self, job: Job[R]) -> None:
        self._job = job
        self._script: Script[R] | None = None
        self.seen = [*job.prompt.source, *job.prompt.target]
        self.results: list[R] = []

    def feed(self, log_probs: LogProbs) -> None:
        try:
            if self._script is None:
                self._script = self._job.script(log_probs)
                self.seen.append(next(self._script))
            elif not self.results:
                self.seen.append(self._script.send(log_probs))
        except StopIteration as stop:
            self.results.append(stop.value)

    def guess(self, count: int) -> list[int]:
        """What followed the latest tokens where they stood before: answers are mostly copied."""
        seen = self.seen
        places = [place for place in range(2, len(seen) - 1) if seen[place] == seen[-1]]
        best = max(places, key=lambda p: (seen[p - 1] == seen[-2], seen[p - 2] == seen[-3]), default=len(seen))
        return (seen[best + 1 : best + 1 + count] + [0] * count)[:count]


@torch.inference_mode()
def _run_batch(backbone: Backbone, jobs: list[Job[R]]) -> list[R]:
    """With few rows left, guessed tokens ride along in each step. Only those that greedy decoding picks are kept."""
    rollout = Rollout(backbone, [job.prompt for job in jobs])
    rows = every = [_Row(job) for job in jobs]
    guesses: list[list[int]] = [[] for _ in rows]
    while True:
        log_probs = rollout.log_probs.cpu().numpy()
        for place in range(log_probs.shape[1]):
            for row, scores in zip(rows, log_probs[:, place], strict=True):
                row.feed(scores)
            pairs = zip(rows, guesses, strict=True)
            if not all(row.results or row.seen[-1:] == guess[place : place + 1] for row, guess in pairs):
                rollout.undo(log_probs.shape[1] - 1 - place)
                break
        live = [index for index, row in enumerate(rows) if not row.results]
        if not live:
            return [row.results[0] for row in every]
        if len(live) <= len(rows) * (1 - DROP_SHARE):
            rollout.keep(live)
            rows = [rows[index] for index in live]
        count = min(GUESS_BUDGET // len(rows), MAX_GUESSES) if len(rows) <= GUESSING_ROWS and rollout.can_undo else 0
        guesses = [row.guess(count) if count else [] for row in rows]
        rollout.advance([[row.seen[-1], *guess] for row, guess in zip(rows, guesses, strict=True)])
