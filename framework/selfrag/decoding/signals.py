"""The selection signals: what a candidate is scored by, besides its own probability.

The segment score, the study's search space, the ablations, the trace, the ``/ask`` schema and the page's sliders all
follow from ``SIGNALS``. To add a signal, add a row here and its weight to ``DecodingSettings``. With a default weight
of 0, stored runs answer as before and stored studies keep their trials.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from selfrag.settings.schema import DecodingSettings

if TYPE_CHECKING:
    from selfrag.decoding.paths import Node


@dataclass(frozen=True, slots=True)
class Signal:
    name: str  # its key in the trace
    setting: str  # the field of ``DecodingSettings`` that holds its weight
    label: str
    max_weight: float  # a study searches its weight from 0 to this
    value: Callable[["Node"], float | None]  # higher is better; None, where it does not apply, counts as 0
    bounds: tuple[float, float] = (0.0, 1.0)  # of the value
    critique: bool = False  # it is read from a group of critique tokens
    per_answer: bool = False  # it counts once, for the last segment, and not for every segment

    @property
    def default_weight(self) -> float:
        return float(DecodingSettings.model_fields[self.setting].default)


# New rows go last: the order is that of a study's random draws, and of a floating-point sum.
SIGNALS = (
    Signal("relevance", "w_rel", "Relevance", 3.0, attrgetter("relevance"), critique=True),
    Signal("support", "w_sup", "Support", 3.0, attrgetter("support"), critique=True),
    Signal("utility", "w_use", "Utility", 3.0, attrgetter("utility"), (-1.0, 1.0), critique=True, per_answer=True),
    Signal("rank", "w_rank", "Search rank", 6.0, attrgetter("rank")),
    Signal("alignment", "w_align", "Alignment", 3.0, attrgetter("alignment")),
    Signal("evidence", "w_evidence", "Evidence", 16.0, attrgetter("evidence")),
)

DEFAULT_WEIGHTS = {signal.setting: signal.default_weight for signal in SIGNALS}
# The bounds of each value that a trace shows for a candidate, in the order shown.
TRACED_VALUES = {
    **{signal.name: signal.bounds for signal in SIGNALS if signal.critique},
    "fluency": (0.0, 1.0),
    **{signal.name: signal.bounds for signal in SIGNALS if not signal.critique},
}


def with_default_weights(params: Mapping[str, Any]) -> dict[str, Any]:
    """Complete a trial's or a preset's parameters, if they were stored before some signal was added."""
    return {**params, **{setting: weight for setting, weight in DEFAULT_WEIGHTS.items() if setting not in params}}
