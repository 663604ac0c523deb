"""The engine in this process: a batch in which each row follows a script of its own."""

from collections.abc import Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import torch

from selfrag.inference.packed import PackedRollout, Prefixes
from selfrag.inference.padded import PaddedRollout
from selfrag.inference.protocol import Job, Script
from selfrag.models.backbone import Backbone
from selfrag.models.batching import map_batches
from selfrag.models.cpu import flushing
from selfrag.models.packed_forward import packed_network
from selfrag.models.precision import ready_to_answer
from selfrag.patches.layers import pack_weights
from selfrag.settings.schema import EngineSettings

R = TypeVar("R")

# A step of a few rows is bound by reading the weights, so this many tokens cost little more than one.
FREE_TOKENS = 36
MIN_GUESSES, MAX_GUESSES, LONGEST_MATCH = 4, 16, 6
REMEMBERED_SHARE = 0.25


class LocalEngine:
    """It takes over the backbone, whose weights must be final, and moves it to ``device``."""

    def __init__(self, backbone: Backbone, settings: EngineSettings, device: str) -> None:
        ready_to_answer(backbone.model, settings.precision, device)
        pack_weights(backbone.model)
        self.layout = backbone.layout
        self._backbone, self._rows = backbone, settings.rows
        self._network = packed_network(backbone.model)
        self._control = np.array(sorted(backbone.codec.control))
        self._vocabulary = len(backbone.codec.tokenizer)
        self._cached_tokens = settings.cache_mb * 2**20 // _bytes_per_token(backbone)
        self._prefixes = Prefixes(int(REMEMBERED_SHARE * self._cached_tokens))

    def run(self, jobs: Sequence[Job[R]], label: str = "") -> list[R]:
        longest = max((len(job.prompt) for job in jobs), default=0) + self.layout.max_new_tokens
        size = min(max(self._cached_tokens // longest, 1), self._rows)
        return map_batches(self._run_batch, jobs, lambda job: len(job.prompt), size, label)

    @torch.inference_mode()
    @flushing()
    def _run_batch(self, jobs: list[Job[R]]) -> list[R]:
        """Guessed tokens ride along in each step. Only those that the script then picks are kept."""
        prompts = [job.prompt for job in jobs]
        rollout = (
            PackedRollout(self._network, prompts, self._prefixes)
            if self._network
            else PaddedRollout(self._backbone, prompts)
        )
        live = dict(enumerate(map(_Row, jobs)))
        rows, logits = list(live.values()), rollout.start()
        guesses: dict[int, list[int]] = {index: [] for index in live}
        while True:
            for index, row in list(live.items()):
                for place, scores in enumerate(logits[index]):
                    row.feed(_Scores(scores, self._control, self._vocabulary))
                    if row.results or row.seen[-1:] != guesses[index][place : place + 1]:
                        break
                rollout.undo(index, len(guesses[index]) - place)
                if row.results:
                    rollout.finish(index)
                    del live[index]
            if not live:
                return [row.results[0] for row in rows]
            most = min(max(FREE_TOKENS // len(live), MIN_GUESSES), MAX_GUESSES) if rollout.can_undo else 0
            guesses = {index: row.guess(most) for index, row in live.items()}
            logits = rollout.advance({index: [row.seen[-1], *guesses[index]] for index, row in live.items()})


def _bytes_per_token(backbone: Backbone) -> int:
    config = backbone.model.config.get_text_config()
    share = (getattr(config, "num_key_value_heads", None) or config.num_attention_heads) / config.num_attention_heads
    return int(2 * config.num_hidden_layers * config.hidden_size * share * backbone.model.dtype.itemsize)


class _Scores:
    def __init__(self, logits: torch.Tensor, control: np.ndarray, vocabulary: int) -> None:
        self._logits, self._control, self._vocabulary = logits, control, vocabulary

    @cached_property
    def _log_probs(self) -> np.ndarray:
        return self._logits.log_softmax(0).numpy()

    def of(self, ids: Sequence[int]) -> np.ndarray:
        return self._log_probs[ids]

    def best_word(self) -> int:
        words = self._log_probs[: self._vocabulary].copy()
        words[self._control] = -np.inf
        return int(words.argmax())

    def drawn(self, chance: float, temperature: float) -> int:
        """The token at ``chance``, from 0 to 1, of the cumulative distribution."""
        known = self._log_probs[: self._vocabulary]
        sums = np.exp((known - known.max()) / temperature).cumsum(dtype=np.float64)
        return min(int(sums.searchsorted(chance * sums[-1])), len(sums) - 1)

    def stopping(self) -> float:
        return np.logaddexp.reduce(self._log_probs[self._control])


class _Row(Generic[R]):
    """A job under way. ``seen`` holds its prompt and every token that it has chosen."""

    def __init__(self, job: Job[R]) -> None:
        self._job = job
        self._script: Script[R] | None = None
        self.seen = [*job.prompt.source, *job.prompt.target]
        self.results: list[R] = []

    def feed(self, scores: _Scores) -> None:
        try:
            if self._script is None:
                self._script = self._job.script(scores)
                self.seen.append(next(self._script))
            else:
                self.seen.append(self._script.send(scores))
        except StopIteration as stop:
            self.results.append(stop.value)

    def guess(self, most: int) -> list[int]:
        """What followed the latest tokens where they stood before: answers are mostly copied.

        In a crowded step each wrong guess costs its full arithmetic, so a short match earns few.
        """
        seen, crowded = self.seen, most <= MIN_GUESSES

        def matched(place: int) -> int:
            reach = min(place + 1, LONGEST_MATCH)
            return next((back for back in range(reach) if seen[place - back] != seen[-1 - back]), reach)

        found = [(matched(place), place) for place in range(len(seen) - 1) if most and seen[place] == seen[-1]]
        length, place = max(found, default=(0, len(seen)))
        return seen[place + 1 : place + 1 + min(most, length - 1 if crowded else 4 * length)]
