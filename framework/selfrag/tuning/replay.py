"""Sparing a trial the questions that an earlier trial decided in the same way.

Where a question gets one search and answers of one segment, the weights do not change which candidates there are. They
only order them. So the decoder runs once for each order, and most of a long study's trials need it for no question.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from selfrag.decoding.beam import Decoded
from selfrag.decoding.composing import is_unsupported
from selfrag.decoding.paths import Path
from selfrag.decoding.selectors import ranked, winners
from selfrag.decoding.signals import DEFAULT_WEIGHTS
from selfrag.settings.schema import DecodingSettings

R = TypeVar("R")

# The settings that leave such a question's candidates as they are. Any other, present or future, is part of the key.
_CHOOSING = {*DEFAULT_WEIGHTS, "threshold", "abstain_below", "beam"}


@dataclass
class _Candidates(Generic[R]):
    """A question's, under one value of the other settings. For each decision, its confidence and its results."""

    paths: Sequence[Path]
    decisions: dict[Hashable, tuple[float, dict[bool, R]]] = field(default_factory=dict)


class Replay(Generic[R]):
    """``measure`` decodes the questions at some places under the given settings, and gives a result for each."""

    def __init__(
        self,
        count: int,
        measure: Callable[[Sequence[int], DecodingSettings], Sequence[tuple[Decoded, R]]],
        *,
        closed: bool,
    ) -> None:
        self._measure, self._closed = measure, closed
        self._searches_up_to = [-1.0] * count  # the highest retrieval threshold at which each was seen to search
        self._known: dict[str, dict[int, _Candidates[R]]] = {}

    def results(self, w: DecodingSettings) -> list[R]:
        known = self._known.setdefault(repr([value for name, value in w if name not in _CHOOSING]), {})
        results: dict[int, R] = {}
        for place, candidates in known.items():
            searches = w.threshold <= self._searches_up_to[place]
            if searches and (decided := candidates.decisions.get(self._decision(candidates.paths, w))):
                confidence, by_abstention = decided
                if (abstains := confidence < w.abstain_below) in by_abstention:
                    results[place] = by_abstention[abstains]
        missing = [place for place in range(len(self._searches_up_to)) if place not in results]
        for place, (decoded, result) in zip(missing, self._measure(missing, w) if missing else (), strict=True):
            results[place] = result
            if decoded.choices is not None:
                self._searches_up_to[place] = max(self._searches_up_to[place], w.threshold)
                candidates = known.setdefault(place, _Candidates(decoded.choices))
                confidence = decoded.answer.confidence
                decided = candidates.decisions.setdefault(self._decision(candidates.paths, w), (confidence, {}))
                decided[1][confidence < w.abstain_below] = result
        return [results[place] for place in range(len(results))]

    def _decision(self, paths: Sequence[Path], w: DecodingSettings) -> Hashable:
        """All that the weights decide. Only an answer that may quote or join passages looks past the winner."""
        best = list(map(id, winners(paths, w, closed=self._closed)))
        # The front's other answers are each shown or not by their own confidence.
        shown = w.abstain_below if len(best) > 1 else None
        if not any(path.nodes[0].review for path in paths):
            return *best, shown, w.verbatim and bool(w.w_use)
        return *best, shown, bool(w.w_use), *((id(path), is_unsupported(path.nodes[0], w)) for path in ranked(paths, w))
