"""Running scripts on an engine that reports only the top-k log-probabilities at each position.

A script runs on what has been reported so far, until it needs more. The needs of all scripts go out as one batch, and
they are replayed. A token outside the top k is queried by its id, so no score is ever made up.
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
MAX_BANNED = 1024  # vLLM's limit on logit_bias. Gemma has six times as many control tokens


@dataclass(frozen=True)
class CompletionRequest:
    """Write up to ``count`` tokens greedily, none of them ``banned``."""

    prompt: Ids
    count: int
    banned: Ids = ()


@dataclass(frozen=True)
class TokenLogprobs:
    """A generated token, and the model's raw top-k log-probabilities at its position."""

    token: int
    top_logprobs: dict[int, float]


class Completer(Protocol):
    def write(self, calls: Sequence[CompletionRequest]) -> list[list[TokenLogprobs]]:
        """The generated tokens of each request: at least one."""

    def score(self, queries: Sequence[tuple[Ids, int]]) -> list[float]:
        """The exact log-probability of each token after its prompt."""


@dataclass
class _ReportedScores:
    """What the engine has reported of the next token after ``prompt``."""

    prompt: Ids
    control: frozenset[int]
    top_logprobs: dict[int, float] | None = None
    queried: dict[int, float] = field(default_factory=dict)
    word: int | None = None
    unwanted: list[int] = field(default_factory=list)  # control tokens that it wrote when a word was asked for

    def of(self, ids: Sequence[int]) -> np.ndarray:
        if self.top_logprobs is None:
            raise _ScoresMissing(CompletionRequest(self.prompt, 1))
        known = self.queried | self.top_logprobs
        if missing := [token for token in dict.fromkeys(ids) if token not in known]:
            raise _ScoresMissing(None, [(self.prompt, token) for token in missing])
        return np.array([known[token] for token in ids])

    def best_word(self, banned: Sequence[int] = ()) -> int:
        if self.top_logprobs is None:
            raise _ScoresMissing(CompletionRequest(self.prompt, TOKENS_AT_ONCE))
        words = {
            token: score
            for token, score in self.top_logprobs.items()
            if token not in self.control and token not in banned
        }
        if (word := max(words, key=words.__getitem__, default=self.word)) is None:
            likeliest_first = dict.fromkeys([*banned, *self.unwanted, *self.top_logprobs, *sorted(self.control)])
            raise _ScoresMissing(CompletionRequest(self.prompt, 1, tuple(likeliest_first)[:MAX_BANNED]))
        return word

    def stopping(self) -> float:
        """Over the reported control tokens. The others are too unlikely to tip the balance, but for a near tie."""
        if self.top_logprobs is None:
            raise _ScoresMissing(CompletionRequest(self.prompt, 1))
        return np.logaddexp.reduce([score for token, score in self.top_logprobs.items() if token in self.control])


@dataclass
class _ScoresMissing(Exception):
    call: CompletionRequest | None
    queried: Sequence[tuple[Ids, int]] = ()


class RemoteEngine:
    def __init__(self, layout: PromptFormat, completer: Completer, rows: int) -> None:
        self.layout = layout
        self._completer, self._rows = completer, rows

    def run(self, jobs: Sequence[Job[R]], label: str = "") -> list[R]:
        return map_batches(self._run_batch, jobs, lambda job: len(job.prompt), self._rows, label)

    def _run_batch(self, jobs: Sequence[Job[R]]) -> list[R]:
        reported: dict[Ids, _ReportedScores] = {}
        results: dict[int, R] = {}
        while len(results) < len(jobs):
            needs = []
            for index in sorted(set(range(len(jobs))) - set(results)):
                try:
                    results[index] = self._replay(jobs[index], reported)
                except _ScoresMissing as need:
                    needs.append(need)
            if calls := list(dict.fromkeys(need.call for need in needs if need.call)):
                for call, generated in zip(calls, self._completer.write(calls), strict=True):
                    self._record(call, generated, reported)
            if queried := list(dict.fromkeys(pair for need in needs for pair in need.queried)):
                for (prompt, token), score in zip(queried, self._completer.score(queried), strict=True):
                    reported[prompt].queried[token] = score
        return [results[index] for index in range(len(jobs))]

    def _replay(self, job: Job[R], reported: dict[Ids, _ReportedScores]) -> R:
        prompt = job.prompt.target
        script = job.script(self._at(prompt, reported))
        try:
            prompt += (next(script),)
            while True:
                prompt += (script.send(self._at(prompt, reported)),)
        except StopIteration as stop:
            return stop.value

    def _at(self, prompt: Ids, reported: dict[Ids, _ReportedScores]) -> _ReportedScores:
        return reported.get(prompt) or reported.setdefault(prompt, _ReportedScores(prompt, self.layout.codec.control))

    def _record(
        self, call: CompletionRequest, generated: Sequence[TokenLogprobs], reported: dict[Ids, _ReportedScores]
    ) -> None:
        if call.banned:
            if generated[0].token in call.banned:
                raise ModelError("The engine wrote a token that logit_bias forbade. Use one that honours logit_bias.")
            scores = reported[call.prompt]
            if generated[0].token not in scores.control:
                scores.word = generated[0].token
            elif len(scores.unwanted) < MAX_BANNED:
                scores.unwanted.append(generated[0].token)
            else:
                raise ModelError("The engine writes only control tokens. Check that it has this run's weights.")
            return
        prompt = call.prompt
        for step in generated:
            # The first report stands, or a script could take another path when it is replayed.
            if (scores := self._at(prompt, reported)).top_logprobs is None:
                scores.top_logprobs = step.top_logprobs
            prompt += (step.token,)
