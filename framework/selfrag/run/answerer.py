"""Answering with a run, by any strategy and preset."""

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from filelock import FileLock

from selfrag.decoding.beam import Decoded
from selfrag.domain.scorer import Scorer
from selfrag.errors import RunError, SettingsError, suggest
from selfrag.evaluation.scoring import CORRECT
from selfrag.files import write_json
from selfrag.formats import Format
from selfrag.progress import note, warn
from selfrag.records import Query
from selfrag.run import versions
from selfrag.run.components import Components
from selfrag.run.presets import Presets
from selfrag.run.strategy_tools import Fallback, StrategyTools
from selfrag.run.token_limits import TokenLimits
from selfrag.segments import Probs
from selfrag.settings.schema import DecodingSettings
from selfrag.settings.servers import strategies_server
from selfrag.strategies.adaptive import ROUTES
from selfrag.strategies.plans import Thresholds
from selfrag.strategies.registry import SELF_RAG, STRATEGIES, planned
from selfrag.strategies.router import Router

CHOSEN = "strategies.json"
FORMAT = Format("strategies")
ABSTAIN = "abstain_below"


class Answerer:
    """``overrides``: decoding settings that take precedence over a preset."""

    def __init__(self, components: Components, overrides: Collection[str] = (), fallback: Fallback = None) -> None:
        self.run, self._overrides = components.run, overrides
        self._tools, self.presets = StrategyTools(components, fallback), Presets(self.run, overrides)
        self.limits = TokenLimits(self.run)
        self._lock, self._model_version = threading.Lock(), versions.strategy_model(self.run)
        self._chosen: dict[str, Any] = self._read_chosen().get(self._model_version, {})

    @property
    def tools(self) -> StrategyTools:
        self._tools = self._tools.current()
        return self._tools

    def answer(
        self,
        queries: Sequence[Query],
        preset: str | None = None,
        strategy: str | None = None,
        weights: Mapping[str, Any] | None = None,
        thresholds: Thresholds | None = None,
    ) -> list[Decoded]:
        """``weights`` win over the preset's, and ``thresholds`` over those that were chosen."""
        name, queries = self.checked(strategy), self.limits.apply(queries)
        thresholds = self.thresholds(name) if thresholds is None else thresholds
        chosen = self.presets[preset]
        # A preset's threshold is for Self-RAG's calibrated confidence, which these have too where they hand over to it.
        if name not in (SELF_RAG, "self-search") and ABSTAIN not in self._overrides:
            chosen = chosen.changed(abstain_below=thresholds.get(ABSTAIN, 0.0))
        if weights:
            chosen = replace(chosen, weights=DecodingSettings(**chosen.weights.model_dump() | dict(weights)))
        return STRATEGIES[name].decode(queries, self.tools.for_preset(chosen, self._route), thresholds)

    def available(self) -> list[str]:
        return [name for name in STRATEGIES if not self._obstacle(name)]

    def checked(self, strategy: str | None) -> str:
        if (name := strategy or SELF_RAG) not in STRATEGIES:
            raise SettingsError(f'There is no strategy "{name}". {suggest(name, STRATEGIES)}')
        if obstacle := self._obstacle(name):
            raise RunError(f"{obstacle} As it is, --strategy takes: {', '.join(self.available())}.")
        return name

    def thresholds(self, name: str) -> dict[str, float]:
        """The thresholds that are set, or else chosen on dev, or else the method's defaults."""
        return {**STRATEGIES[name].grid[0], **self._chosen.get(name, {}), **self.fixed(name)}

    def fixed(self, name: str) -> dict[str, float]:
        config = self.run.settings.strategies
        return {key: getattr(config, key) for key in STRATEGIES[name].grid[0] if getattr(config, key) is not None}

    def remember(self, name: str, value: Any) -> None:
        """For the model that now writes. A run that cannot be written to keeps it in memory."""
        self._chosen[name] = value
        if not self.run.manifest.export:
            # Not the run's lock: a server learns its router while a refresh may hold that.
            with suppress(OSError), FileLock(self.run.folder / f".{CHOSEN}.lock"):
                writers = self._read_chosen()
                writers[self._model_version] = writers.get(self._model_version, {}) | {name: value}
                write_json(self.run.folder / CHOSEN, {"format": FORMAT.version, "writers": writers})

    def _obstacle(self, name: str) -> str:
        strategy = STRATEGIES[name]
        is_replaced = strategy.needs == "generator" and self.run.settings.llm.writes
        if strategy.needs != "index" and not is_replaced and not self.run.folder.record(strategy.needs):
            how = "with --set self_search.enabled=true" if strategy.needs == "self_search" else "to resume it"
            lack = f'The run has not finished its "{strategy.needs}" stage, which {name} needs.'
            return f"{lack} Repeat the selfrag run command {how}."
        if strategy.reads_probabilities and (table := strategies_server(self.run.settings)):
            return f"{name} reads the probability of each word, which the chat server at {table}.url does not give."
        return ""

    def _read_chosen(self) -> dict[str, Any]:
        if not (path := self.run.folder / CHOSEN).is_file():
            return {}
        stored = self.run.folder.read(path, "Delete it, and run: selfrag eval RUN --strategies all")
        return FORMAT.migrate(stored, path)["writers"]

    def _route(self, questions: Sequence[str]) -> list[Probs]:
        with self._lock:
            if "router" not in self._chosen:
                self.train_router()
        return Router(self._chosen["router"])(questions)

    def train_router(self) -> None:
        """Try every route on a sample of the training questions."""
        run = self.run
        try:
            train = [q for q in run.questions("train", run.settings.strategies.router_questions) if q.answers]
        except RunError as error:
            warn(f"The router has no questions to learn from, so it always takes one step. {error}")
            self._chosen["router"] = Router.fit([], []).weights
            return
        note(f"training the router on {len(train)} questions, once")
        tools, scorer = (
            self.tools.for_preset(self.presets[None].changed(abstain_below=0.0), self._route),
            Scorer.of(run.task),
        )
        correct = [[False] * len(ROUTES) for _ in train]
        for place, route in enumerate(ROUTES.values()):
            unsolved = [(row, q) for row, q in zip(correct, train, strict=True) if not any(row)]
            for (row, q), decoded in zip(
                unsolved, planned(route)([Query(q.text, q.filter) for _, q in unsolved], tools, {}), strict=True
            ):
                row[place] = scorer.score(decoded.answer.answer, q) >= CORRECT
        self.remember("router", Router.fit([question.text for question in train], correct).weights)
