"""Scripts on an engine that reports only the likeliest tokens at each place.

A script runs on what has been reported so far, until it needs more. The needs of all scripts go out as one batch, and
they start again. A token that is not among the likeliest is asked for by name, so no score is ever made up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np

from selfrag.errors import ModelError
from selfrag.inference.protocol import Job
from selfrag.models.batching import map_batches
from selfrag.models.prompt_format import PromptFormat

R = TypeVar("R")
Ids = tuple[int, ...]

# Nothing stops an engine at a reflection token, so this bounds what it writes past one.
TOKENS_AT_ONCE = 32


@dataclass(frozen=True)
class Call:
    """Write up to ``count`` tokens greedily, none of them ``banned``."""

    prompt: Ids
    count: int
    banned: Ids = ()


@dataclass(frozen=True)
class Place:
    """A written token, and the model's own log-probabilities of the likeliest tokens there."""

    token: int
    likeliest: dict[int, float]


class Completer(Protocol):
    def write(self, calls: Sequence[Call]) -> list[list[Place]]:
        """At least one place for each call."""

    def score(self, wanted: Sequence[tuple[Ids, int]]) -> list[float]:
        """The exact log-probability of each token after its prompt."""


@dataclass
class _Told:
    """What the engine has said of the place after ``prompt``."""

    prompt: Ids
    control: frozenset[int]
    likeliest: dict[int, float] | None = None
    named: dict[int, float] = field(default_factory=dict)
    word: int | None = None

    def of(self, ids: Sequence[int]) -> np.ndarray:
        if self.likeliest is None:
            raise _Lacking(Call(self.prompt, 1))
        known = self.named | self.likeliest
        if missing := [token for token in dict.fromkeys(ids) if token not in known]:
            raise _Lacking(None, [(self.prompt, token) for token in missing])
        return np.array([known[token] for token in ids])

    def best_word(self) -> int:
        if self.likeliest is None:
            raise _Lacking(Call(self.prompt, TOKENS_AT_ONCE))
        words = {token: score for token, score in self.likeliest.items() if token not in self.control}
        if (word := max(words, key=words.__getitem__, default=self.word)) is None:
            raise _Lacking(Call(self.prompt, 1, tuple(self.control)))
        return word

    def stopping(self) -> float:
        """Over the reported control tokens. The others are too unlikely to tip the balance, but for a near tie."""
        if self.likeliest is None:
            raise _Lacking(Call(self.prompt, 1))
        return np.logaddexp.reduce([score for token, score in self.likeliest.items() if token in self.control])


@dataclass
class _Lacking(Exception):
    call: Call | None
    named: Sequence[tuple[Ids, int]] = ()


class RemoteEngine:
    def __init__(self, layout: PromptFormat, completer: Completer, rows: int) -> None:
        self.layout = layout
        self._completer, self._rows = completer, rows

    def run(self, jobs: Sequence[Job[R]], label: str = "") -> list[R]:
        return map_batches(self._run_batch, jobs, lambda job: len(job.prompt), self._rows, label)

    def _run_batch(self, jobs: Sequence[Job[R]]) -> list[R]:
        told: dict[Ids, _Told] = {}
        results: dict[int, R] = {}
        while len(results) < len(jobs):
            needs = []
            for index in sorted(set(range(len(jobs))) - set(results)):
                try:
                    results[index] = self._replay(jobs[index], told)
                except _Lacking as need:
                    needs.append(need)
            if calls := list(dict.fromkeys(need.call for need in needs if need.call)):
                for call, places in zip(calls, self._completer.write(calls), strict=True):
                    self._note(call, places, told)
            if named := list(dict.fromkeys(pair for need in needs for pair in need.named)):
                for (prompt, token), score in zip(named, self._completer.score(named), strict=True):
                    told[prompt].named[token] = score
        return [results[index] for index in range(len(jobs))]

    def _replay(self, job: Job[R], told: dict[Ids, _Told]) -> R:
        prompt = job.prompt.target
        script = job.script(self._at(prompt, told))
        try:
            prompt += (next(script),)
            while True:
                prompt += (script.send(self._at(prompt, told)),)
        except StopIteration as stop:
            return stop.value

    def _at(self, prompt: Ids, told: dict[Ids, _Told]) -> _Told:
        return told.get(prompt) or told.setdefault(prompt, _Told(prompt, self.layout.codec.control))

    def _note(self, call: Call, places: Sequence[Place], told: dict[Ids, _Told]) -> None:
        if call.banned:
            if places[0].token in call.banned:
                raise ModelError("The engine wrote a token that logit_bias forbade. Use one that honours logit_bias.")
            told[call.prompt].word = places[0].token
            return
        prompt = call.prompt
        for place in places:
            # The first report stands, or a script could take another turn when it starts again.
            if (there := self._at(prompt, told)).likeliest is None:
                there.likeliest = place.likeliest
            prompt += (place.token,)
