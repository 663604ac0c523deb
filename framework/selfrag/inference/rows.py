"""A job as a row of a batch, for the engines in this process: its script, its scores, and prompt-lookup drafts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from selfrag.inference.protocol import Job, Script
from selfrag.models.tokenizer import Codec

R = TypeVar("R")

MIN_DRAFT_TOKENS, MAX_DRAFT_TOKENS, MAX_NGRAM = 4, 16, 6
FORCED_TOKENS = 24  # read in one step; each takes a row of logits


def draft_limit(free_tokens: int, rows: int) -> int:
    """A decoding step of a few rows is memory-bound, so ``free_tokens`` cost little more than one."""
    return min(max(free_tokens // rows, MIN_DRAFT_TOKENS), MAX_DRAFT_TOKENS)


class Vocabulary:
    """The control tokens, and how many tokens there are. An LM head may have more rows."""

    def __init__(self, codec: Codec) -> None:
        self.control, self.size = np.array(sorted(codec.control)), len(codec.tokenizer)


class LogitScores:
    def __init__(self, logits: np.ndarray, vocabulary: Vocabulary) -> None:
        self._logits, self._vocabulary = logits, vocabulary

    @cached_property
    def _log_probs(self) -> np.ndarray:
        shifted = self._logits - self._logits.max()
        # Below this, ``exp`` gives denormal numbers, on which a CPU is many times slower.
        return shifted - np.log(np.exp(np.maximum(shifted, -80)).sum())

    def of(self, ids: Sequence[int]) -> np.ndarray:
        return self._log_probs[ids]

    def best_word(self, banned: Sequence[int] = ()) -> int:
        words = self._log_probs[: self._vocabulary.size].copy()
        words[self._vocabulary.control] = words[list(banned)] = -np.inf
        return int(words.argmax())

    def sample(self, quantile: float, temperature: float) -> int:
        """Sample by inverse CDF: the token at ``quantile``, from 0 to 1, of the distribution at ``temperature``."""
        known = self._log_probs[: self._vocabulary.size]
        sums = np.exp((known - known.max()) / temperature).cumsum(dtype=np.float64)
        return min(int(sums.searchsorted(quantile * sums[-1])), len(sums) - 1)

    def stopping(self) -> float:
        return np.logaddexp.reduce(self._log_probs[self._vocabulary.control])


class Row(Generic[R]):
    """A running job. ``ids`` holds its prompt and every token that it has generated."""

    def __init__(self, job: Job[R], vocabulary: Vocabulary) -> None:
        self._job, self._vocabulary = job, vocabulary
        self._script: Script[R] | None = None
        self._draft: list[int] = []
        self.ids = [*job.prompt.source, *job.prompt.target]
        self.results: list[R] = []

    def next_tokens(self, limit: int) -> list[int]:
        """What the model reads in the next step: the last token, and up to ``limit`` draft tokens."""
        forced = self._job.forced[len(self.ids) - len(self._job.prompt) :]
        self._draft = list(forced[:FORCED_TOKENS]) if limit and self._job.forced else self._lookup(limit)
        return [self.ids[-1], *self._draft]

    def feed(self, logits: np.ndarray) -> int:
        """Take the logits after each token of a step. Returns how many draft tokens the script did not pick itself."""
        for position, each in enumerate(logits):
            self._send(LogitScores(each, self._vocabulary))
            if self.results or self.ids[-1:] != self._draft[position : position + 1]:
                break
        return len(self._draft) - position

    def _send(self, scores: LogitScores) -> None:
        try:
            if self._script is None:
                self._script = self._job.script(scores)
                self.ids.append(next(self._script))
            else:
                self.ids.append(self._script.send(scores))
        except StopIteration as stop:
            self.results.append(stop.value)

    def _lookup(self, limit: int) -> list[int]:
        """Prompt lookup: draft the tokens that followed the longest earlier match of the latest n-gram.

        Answers are mostly copied from the passage. In a large batch each rejected draft token costs its full compute,
        so a short match gets a short draft.
        """
        ids, crowded = self.ids, limit <= MIN_DRAFT_TOKENS

        def matched(position: int) -> int:
            reach = min(position + 1, MAX_NGRAM)
            return next((back for back in range(reach) if ids[position - back] != ids[-1 - back]), reach)

        matches = [
            (matched(position), position) for position in range(len(ids) - 1) if limit and ids[position] == ids[-1]
        ]
        length, position = max(matches, default=(0, len(ids)))
        return ids[position + 1 : position + 1 + min(limit, length - 1 if crowded else 4 * length)]
