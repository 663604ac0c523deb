"""Answering for users: by an accepted correction where there is one, and with the optional log of questions.

Tuning and evaluation use the plain decoder, so that a correction never answers the question that it is the gold of.
"""

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from selfrag.decoding.beam import Decoded
from selfrag.errors import DataError, RunError
from selfrag.feedback.corrections import Corrections, Match
from selfrag.feedback.entries import Feedback
from selfrag.feedback.question_log import Outcome, QuestionLog
from selfrag.feedback.store import FeedbackStore
from selfrag.progress import warn
from selfrag.records import Answer, Query
from selfrag.reporting.answers import caveat
from selfrag.run.answerer import Answerer
from selfrag.run.cached import CallKind
from selfrag.run.components import Components
from selfrag.run.indexes import Indexes
from selfrag.run.strategy_tools import Fallback
from selfrag.strategies.plans import Thresholds

# An item holds the latest decision, so that a cache of results misses once there is another.
_MATCH = CallKind[tuple[str, Query], Match | None]("correction", Match | None, 96, "matching corrections")


class CorrectedAnswerer(Answerer):
    """It follows each decision on feedback from the next question on, whichever process made it."""

    def __init__(self, components: Components, overrides: Collection[str] = (), fallback: Fallback = None) -> None:
        super().__init__(components, overrides, fallback)
        settings, self._indexes = self.run.settings, components.indexes
        self._store, self._following = FeedbackStore(self.run.folder.path), threading.Lock()
        self._corrections, self._followed, self._any = Corrections(settings.feedback, settings.device), "", False
        self._match = components.calls.wrap(_MATCH, None, lambda items: self._corrections.match([q for _, q in items]))

    def answer(
        self,
        queries: Sequence[Query],
        preset: str | None = None,
        strategy: str | None = None,
        weights: Mapping[str, Any] | None = None,
        thresholds: Thresholds | None = None,
    ) -> list[Decoded]:
        if not (decision := self._follow()):
            return super().answer(queries, preset, strategy, weights, thresholds)
        self.checked(strategy)
        self.presets[preset]
        alone = self._standalone(self.limits.apply(queries))
        matches = self._match([(decision, query) for query in alone])
        others = [query for query, match in zip(queries, matches, strict=True) if not match]
        decoded = iter(super().answer(others, preset, strategy, weights, thresholds) if others else ())
        return [
            Decoded(match.answer(), 0, 0, query.text) if match else next(decoded)
            for query, match in zip(alone, matches, strict=True)
        ]

    def log(self, decoded: Sequence[Decoded]) -> None:
        """Under ``feedback.log``, note users' questions. A log that cannot be written costs no one an answer."""
        if not self.run.settings.feedback.log or self.run.manifest.export:
            return
        try:
            QuestionLog(self.run.folder.path).add([(each.question, self._outcome(each.answer)) for each in decoded])
        except RunError as error:
            warn(f"A question was not logged. {error}")

    def _outcome(self, answer: Answer) -> Outcome:
        if answer.clarification or answer.missing:
            return "doubtful"
        if answer.abstained:
            return "refused"
        return "doubtful" if caveat(answer, self.run.settings).doubtful else "answered"

    def _follow(self) -> str:
        """The latest decision, or nothing where no correction is in force."""
        if not self.run.settings.feedback.corrections:
            return ""
        with self._following:
            if (decision := self._store.last_decision()) != self._followed:
                given = with_resolved_filters([f for f in self._store.accepted() if f.correction], self._indexes)
                alone = self._standalone([each.query for each in given])
                self._corrections.follow([replace(f, question=q.text) for f, q in zip(given, alone, strict=True)])
                self._followed, self._any = decision, bool(given)
            return decision if self._any else ""

    def _standalone(self, queries: Sequence[Query]) -> list[Query]:
        """Under the default preset, so that a follow-up and its correction are read alike whatever the preset."""
        return [each.query for each in self.tools.decoder.standalone(queries, self.presets[None].weights)]


def with_resolved_filters(feedback: Sequence[Feedback], indexes: Indexes) -> list[Feedback]:
    """With each document named as a question's filter would be. Feedback on a document that is gone is left out."""
    resolved = []
    for given in feedback:
        with suppress(DataError):
            resolved.append(replace(given, filter=indexes.resolve_filters([given.query])[0].filter))
    return resolved
