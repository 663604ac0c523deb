"""The strategies on one table: thresholds chosen on dev, answers on test, and each one's latency."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from selfrag.commands.domain_index import fallback_of
from selfrag.decoding.beam import Decoded
from selfrag.errors import RunError
from selfrag.evaluation.compare import System
from selfrag.evaluation.intervals import interval, resample
from selfrag.evaluation.scoring import Prediction
from selfrag.evaluation.setup_rule import SetupRule
from selfrag.progress import note, warn
from selfrag.records import Question
from selfrag.run.answerer import ABSTAIN, Answerer
from selfrag.run.components import Components
from selfrag.settings.schema import Settings
from selfrag.strategies.registry import SELF_RAG, STRATEGIES


class StrategyEvaluation:
    def __init__(self, components: Components, preset: str | None, overrides: Sequence[str]) -> None:
        self._components, self._run, self._preset, self._overrides = components, components.run, preset, overrides
        self._rule, self._fallback = SetupRule(components.grader(), self._run.settings), fallback_of(self._run)
        self._answerer = Answerer(components, overrides, self._fallback)

    def names(self, requested: Sequence[str]) -> list[str]:
        """Self-RAG has its rows anyway. ``refrag`` brings its drafts."""
        if "all" in requested:
            return [name for name in self._answerer.available() if name != SELF_RAG]
        names = {self._answerer.checked(name) for name in requested} | {
            "refrag-drafts" for n in requested if n == "refrag"
        }
        return [name for name in STRATEGIES if name in names - {SELF_RAG}]

    def system(self, name: str, test: Sequence[Question]) -> tuple[System, dict[str, Any]]:
        """Its answers, and what else its row holds."""
        note(f"strategy {name}")
        thresholds = self._choose(name)
        decoded = self._decode(name, test, thresholds)
        row: dict[str, Any] = {"thresholds": thresholds}
        if name == "self-search":
            row["from_memory"] = 100 * sum(d.answer.from_memory for d in decoded) / len(decoded)
        return System.of(decoded, thresholds.get(ABSTAIN)), row

    def live(self, name: str) -> Callable[[Question], object]:
        """A strategy with no cache, for timing."""
        return lambda question: self._live.answer([question.query], self._preset, name)

    @cached_property
    def _live(self) -> Answerer:
        return Answerer(self._components.uncached(), self._overrides, self._fallback)

    def _decode(self, name: str, questions: Sequence[Question], thresholds: dict[str, float]) -> list[Decoded]:
        """Never abstaining, but for self-search, which keeps the threshold of the preset that it falls back to."""
        queries = [question.query for question in questions]
        return self._answerer.answer(
            queries, self._preset, name, None if name == "self-search" else {ABSTAIN: 0.0}, thresholds
        )

    def _choose(self, name: str) -> dict[str, float]:
        """The best on dev, where the defaults win ties. Abstention is chosen as it is for the baselines."""
        settings, fixed = self._run.settings, self._answerer.fixed(name)
        grid = list(
            {repr(point): point for each in STRATEGIES[name].grid if (point := {**each, **fixed})}.values()
        ) or [{}]
        try:
            dev = self._run.questions("dev", settings.strategies.questions)
        except RunError as error:
            warn(f"{name} keeps its default thresholds. {error}")
            return self._answerer.thresholds(name)
        refuses = self._rule.abstains(dev) and name != "self-search"
        if len(grid) == 1 and not refuses:
            return grid[0]
        tried = [(point, [Prediction.of(d.answer) for d in self._decode(name, dev, point)]) for point in grid]
        best, predictions = max(tried, key=lambda row: self._rule.merit(row[1], dev))
        if refuses:
            best = best | {ABSTAIN: self._rule.threshold(predictions, dev)[0]}
        if not fixed:
            self._answerer.remember(name, best)
        return best


def latency(
    answer: Callable[[Question], object], questions: Sequence[Question], settings: Settings
) -> dict[str, float]:
    """Milliseconds for a question that is asked alone. The first one only loads the models."""
    seconds = []
    for question in questions:
        began = time.perf_counter()
        answer(question)
        seconds.append(time.perf_counter() - began)
    draws = resample(questions[1:], settings.eval.resamples, settings.seed)
    return asdict(interval([10 * each for each in seconds[1:]], draws))  # an interval is in hundredths
