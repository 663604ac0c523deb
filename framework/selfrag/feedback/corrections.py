"""Finding the accepted correction that answers a question, as it was asked or in other words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from selfrag.errors import ModelError
from selfrag.feedback.entries import Feedback
from selfrag.feedback.rewording import bare, plainly_differ, spelling
from selfrag.files import fingerprint
from selfrag.models.embedder import Embedder
from selfrag.progress import warn
from selfrag.records import Answer, Event, Passage, Query, Segment, user_filter
from selfrag.settings.schema import FeedbackSettings

if TYPE_CHECKING:
    from selfrag.models.pair_models import Entailment

CORRECTION_TITLE, CORRECTION_SOURCE = "Correction", "feedback"
NEAREST = 3
ENTAILED = 0.5


@dataclass(frozen=True)
class Match:
    """``chance`` is that of the question asking what the corrected one did."""

    feedback: Feedback
    chance: float

    def answer(self) -> Answer:
        given = self.feedback
        accepted = f'A correction to "{given.question}" was accepted on {given.decided[:10]}'
        if not given.gold:
            event = Event("feedback", f"{accepted}: there is no answer to give.")
            return Answer("", True, 0.0, 0.0, trace=(event,))
        passage = Passage(given.id, CORRECTION_SOURCE, CORRECTION_TITLE, given.correction, section=given.question)
        segment = Segment(given.correction, True, self.chance, 1.0, passage)
        event = Event("feedback", f"{accepted}, so it is the answer.", segment=0, corrected=given.correction)
        return Answer(given.correction, False, self.chance, 1.0, (segment,), trace=(event,))


def is_correction(passage: Passage) -> bool:
    return (passage.doc, passage.title) == (CORRECTION_SOURCE, CORRECTION_TITLE)


class Corrections:
    """A rewording is near in sentence vectors, and each of the two questions entails the other.

    One-way entailment is not enough: the answer on refunds need not hold for refunds of gift cards. Questions are read
    without their history, so give follow-ups as they would stand alone. The models load when they are first needed.
    """

    def __init__(self, settings: FeedbackSettings, device: str) -> None:
        self._settings, self._device, self._rewords = settings, device, settings.reworded
        self._embedder, self._vectors = Embedder(settings.embedder, device), dict[str, np.ndarray]()
        self._by_filter: dict[str, dict[str, Feedback]] = {}

    def follow(self, corrections: Sequence[Feedback]) -> None:
        """Of two for one question, the later holds. Each holds under the filter that it was given under, alone."""
        by_filter: dict[str, dict[str, Feedback]] = {}
        for given in reversed(corrections):
            by_filter.setdefault(fingerprint(given.filter), {}).setdefault(spelling(given.question), given)
        self._by_filter = by_filter

    def match(self, queries: Sequence[Query]) -> list[Match | None]:
        return [self._match(q.text, self._by_filter.get(fingerprint(user_filter(q.filter)), {})) for q in queries]

    @cached_property
    def _nli(self) -> "Entailment":
        from selfrag.models.pair_models import Entailment

        return Entailment(self._settings.nli, self._device, "feedback.nli")

    def _match(self, text: str, usable: dict[str, Feedback]) -> Match | None:
        if exact := usable.get(spelling(text)):
            return Match(exact, 1.0)
        try:
            return self._reworded(text, usable) if usable and self._rewords else None
        except ModelError as error:
            # Accepting a correction must not stop a server from answering everything else.
            self._rewords = False
            warn(f"Corrections now hold only for their questions as they were asked. {error}")
            return None

    def _reworded(self, text: str, usable: dict[str, Feedback]) -> Match | None:
        keys, asked = list(usable), bare(text)
        new = [key for key in keys if key not in self._vectors]
        vector, *vectors = self._embedder.embed([asked, *(bare(usable[key].question) for key in new)])
        self._vectors.update(zip(new, vectors, strict=True))
        similarities = np.stack([self._vectors[key] for key in keys]) @ vector
        for index in np.argsort(-similarities, kind="stable")[:NEAREST]:
            other = usable[keys[index]].question
            if similarities[index] >= self._settings.similarity and not plainly_differ(text, other):
                chance = min(self._nli.probabilities([(asked, bare(other)), (bare(other), asked)]))
                if chance >= ENTAILED:
                    return Match(usable[keys[index]], chance)
        return None
