"""The closed-book and plain RAG baselines. Their prompt, k and abstention threshold are chosen on dev."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from selfrag.decoding.protocols import Retriever
from selfrag.domain.scorer import Scorer
from selfrag.evaluation.plain_rag import CLOSED_BOOK_PROMPTS, RAG_PROMPTS, Reading
from selfrag.evaluation.scoring import Prediction, choose_threshold
from selfrag.inference.plain import Reply
from selfrag.records import Hit, Query, Question
from selfrag.settings.schema import Settings

Read = Callable[[Sequence[Reading]], list[Reply]]


@dataclass(frozen=True)
class Recipe:
    """A baseline's configuration. ``k`` of 0 is closed-book. ``signal`` is the confidence that is thresholded."""

    prompt: str
    k: int
    signal: Literal["probability", "retriever"] = "probability"
    threshold: float | None = None

    @property
    def template(self) -> str:
        return (RAG_PROMPTS if self.k else CLOSED_BOOK_PROMPTS)[self.prompt]


class Baselines:
    def __init__(
        self, read: Read, count: Callable[[Reading, str], int], retriever: Retriever, scorer: Scorer, settings: Settings
    ) -> None:
        self._count = count
        self._read, self._retriever, self._scorer, self._settings = read, retriever, scorer, settings

    def choose(
        self, dev: Sequence[Question], ks: Sequence[int], prompt: str | None = None
    ) -> tuple[Recipe, dict[str, float]]:
        """The best configuration on dev, and the score of each one tried.

        It tries every prompt at the smallest k, then every other k with the best prompt.
        """
        scores: dict[str, float] = {}
        predictions_of: dict[Recipe, list[Prediction]] = {}

        def score(recipe: Recipe) -> float:
            if recipe not in predictions_of:
                predictions_of[recipe] = self.predict(recipe, dev)
            pairs = [(p, q) for p, q in zip(predictions_of[recipe], dev, strict=True) if q.answers]
            mean = 100 * sum(self._scorer.score(p.text, q) for p, q in pairs) / max(len(pairs), 1)
            scores[f"{recipe.prompt}, k={recipe.k}"] = mean
            return mean

        prompts = [prompt] if prompt else list(RAG_PROMPTS if min(ks) else CLOSED_BOOK_PROMPTS)
        best = max((Recipe(name, min(ks)) for name in prompts), key=score)
        best = max((replace(best, k=k) for k in sorted(ks)), key=score)
        if all(question.answers for question in dev):
            return best, scores
        options = []
        for recipe in [best, replace(best, signal="retriever")][: 2 if best.k else 1]:
            predictions = self._with_confidence(recipe, predictions_of[best], dev)
            threshold, total = choose_threshold(predictions, dev, self._scorer, self._settings.tune.min_coverage)
            options.append((total, replace(recipe, threshold=threshold)))
        return max(options, key=lambda option: option[0])[1], scores

    def predict(self, recipe: Recipe, questions: Sequence[Question]) -> list[Prediction]:
        """An answer is taken to cite every passage that its model read."""
        readings = [
            Reading(recipe.template, question.text, tuple(hit.passage for hit in hits))
            for question, hits in zip(questions, self._hits(questions, recipe.k), strict=True)
        ]
        predictions = [
            Prediction(
                reply.text,
                reply.probability,
                ((reply.text, reading.passages),),
                bool(recipe.k),
                self._count(reading, reply.text),
            )
            for reply, reading in zip(self._read(readings), readings, strict=True)
        ]
        return self._with_confidence(recipe, predictions, questions)

    def top_passage(self, questions: Sequence[Question]) -> list[Prediction]:
        """The retrieval-only baseline: the best passage, copied whole."""
        return [
            Prediction(hits[0].passage.text, hits[0].score, ((hits[0].passage.text, (hits[0].passage,)),), True)
            if hits
            else Prediction("", -1e9, searched=True)
            for hits in self._hits(questions, 1)
        ]

    def _with_confidence(
        self, recipe: Recipe, predictions: list[Prediction], questions: Sequence[Question]
    ) -> list[Prediction]:
        if recipe.signal == "probability":
            return predictions
        tops = self.top_passage(questions)
        return [
            replace(prediction, confidence=top.confidence) for prediction, top in zip(predictions, tops, strict=True)
        ]

    def _hits(self, questions: Sequence[Question], k: int) -> list[list[Hit]]:
        return (
            self._retriever.retrieve([Query(q.text, q.filter) for q in questions], k) if k else [[] for _ in questions]
        )
