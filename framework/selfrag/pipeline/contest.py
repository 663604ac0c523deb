"""The strategies on one table: thresholds chosen on dev, answers on test, and each one's latency."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from pydantic import TypeAdapter

from selfrag.cache import Cache, Namespace
from selfrag.decoding.beam import Decoded
from selfrag.domain.scorer import Scorer
from selfrag.errors import RunError
from selfrag.evaluation.compare import System
from selfrag.evaluation.intervals import interval, resample
from selfrag.evaluation.scoring import Prediction, choose_threshold
from selfrag.files import fingerprint
from selfrag.pipeline.answering import ABSTAIN, Answerer
from selfrag.pipeline.context import Context
from selfrag.pipeline.kits import Kits
from selfrag.pipeline.relays import direct
from selfrag.progress import note, warn
from selfrag.records import Query, Question
from selfrag.segments import Generation, SelfSearchOutput
from selfrag.settings.schema import Settings
from selfrag.strategies.registry import SELF_RAG, STRATEGIES

T = TypeVar("T")
R = TypeVar("R")
_RESULTS: dict[str, Any] = {"write": Generation, "grade": float, "recall": SelfSearchOutput}
# Raise it when the reading of words changes.
WORDING = 1


@dataclass
class _Shelved:
    """A relay that keeps, in the candidate store, the kinds that have a version."""

    store: Cache
    versions: dict[str, str] = field(default_factory=dict)
    _shelves: dict[str, Namespace] = field(default_factory=dict)

    def __call__(self, kind: str, compute: Callable[[Sequence[T]], Sequence[R]], items: Sequence[T]) -> list[R]:
        if kind not in self.versions or not items:
            return direct(kind, compute, items)
        namespace = self._shelves.get(kind) or self._shelves.setdefault(
            kind, Namespace(self.store, kind, self.versions[kind])
        )
        keys, revive = list(map(fingerprint, items)), TypeAdapter(_RESULTS[kind]).validate_python
        known = namespace.fetch(dict(zip(keys, items, strict=True)), compute, lambda _, row: revive(row), 96, kind)
        return [known[key] for key in keys]


class Contest:
    def __init__(self, context: Context, preset: str | None, kept: Sequence[str]) -> None:
        self._context, self._preset, self._kept = context, preset, kept
        self._scorer, settings, relay = Scorer.of(context.task), context.settings, _Shelved(context.store)
        self._answerer = Answerer(kits := Kits(context, relay, context.stored_decoder()), kept)
        critic, recalling = (
            record and record.output for record in map(context.folder.record, ("critic", "self_search"))
        )
        limits = settings.decoding.max_new_tokens, settings.eval.max_new_tokens, settings.generator.max_tokens
        relay.versions["write"] = fingerprint(WORDING, kits.writer_version, limits, settings.answer, settings.engine)
        relay.versions["grade"] = fingerprint(critic, settings.search.reranker, settings.teacher.reranker)
        relay.versions["recall"] = fingerprint(
            recalling, settings.self_search.max_new_tokens, settings.engine.precision
        )

    def names(self, wanted: Sequence[str]) -> list[str]:
        """Self-RAG has its rows anyway. ``refrag`` brings its drafts."""
        if "all" in wanted:
            return [name for name in self._answerer.available() if name != SELF_RAG]
        names = {self._answerer.checked(name) for name in wanted} | {"refrag-drafts" for n in wanted if n == "refrag"}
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
        """A strategy that remembers nothing, for timing."""
        return lambda question: self._live.answer([Query(question.text, question.filter)], self._preset, name)

    @cached_property
    def _live(self) -> Answerer:
        return Answerer(Kits(self._context, direct), self._kept)

    def _decode(self, name: str, questions: Sequence[Question], thresholds: dict[str, float]) -> list[Decoded]:
        """Never abstaining, but for self-search, which keeps the threshold of the preset that it falls back to."""
        queries = [Query(question.text, question.filter) for question in questions]
        return self._answerer.answer(
            queries, self._preset, name, None if name == "self-search" else {ABSTAIN: 0.0}, thresholds
        )

    def _choose(self, name: str) -> dict[str, float]:
        """The best on dev, where the usual ones win ties. Abstention is chosen as it is for the baselines."""
        settings, fixed = self._context.settings, self._answerer.fixed(name)
        grid = list(
            {repr(point): point for each in STRATEGIES[name].grid if (point := {**each, **fixed})}.values()
        ) or [{}]
        try:
            dev = self._context.questions("dev", settings.strategies.questions)
        except RunError as error:
            warn(f"{name} keeps its usual thresholds. {error}")
            return self._answerer.thresholds(name)
        refuses = not all(question.answers for question in dev) and name != "self-search"
        if len(grid) == 1 and not refuses:
            return grid[0]
        tried = [(point, [Prediction.of(d.answer) for d in self._decode(name, dev, point)]) for point in grid]
        best, said = max(
            tried,
            key=lambda row: sum(self._scorer.score(p.text, q) for p, q in zip(row[1], dev, strict=True) if q.answers),
        )
        if refuses:
            best = best | {ABSTAIN: choose_threshold(said, dev, self._scorer, settings.tune.min_coverage)[0]}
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
