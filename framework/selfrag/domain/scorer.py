"""A domain's metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from selfrag.domain.plugin import Task
from selfrag.metrics import METRICS, Metric, exact_match
from selfrag.records import Question

_BY_STYLE = {"short": "f1", "long": "rouge_l", "closed": "accuracy"}


@dataclass(frozen=True)
class Scorer:
    name: str
    metric: Metric
    normalise: Callable[[str], str] = str

    @classmethod
    def of(cls, task: Task) -> Self:
        plugin_metric, name = task.hooks.get("metric"), _BY_STYLE[task.settings.answer.style]
        return cls(
            "plugin" if plugin_metric else name,
            plugin_metric or METRICS[name],
            task.hooks.get("normalise_answer") or str,
        )

    def score(self, text: str, question: Question) -> float:
        """The best score over the gold answers. An empty text abstains, which is right only where there are none."""
        return self._best(self.metric, text, question)

    def exact(self, text: str, question: Question) -> float:
        return self._best(exact_match, text, question)

    def _best(self, metric: Metric, text: str, question: Question) -> float:
        if not text or not question.answers:
            return float(not text and not question.answers)
        return max(float(metric(self.normalise(text), self.normalise(gold))) for gold in question.answers)
