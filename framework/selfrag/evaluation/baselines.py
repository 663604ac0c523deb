"""The closed-book and plain RAG baselines. Their prompt, k and abstention threshold are chosen on dev."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, get_args

from selfrag.decoding.confidence import LEADING, first_stage_score
from selfrag.decoding.protocols import Retriever
from selfrag.decoding.verbatim import sentences_behind
from selfrag.evaluation.llm_reader import LlmReader
from selfrag.evaluation.plain_rag import (
    CHAT_CLOSED_BOOK_PROMPTS,
    CHAT_RAG_PROMPTS,
    CLOSED_BOOK_PROMPTS,
    RAG_PROMPTS,
    SYSTEM_MESSAGES,
    Reader,
    Reading,
)
from selfrag.evaluation.scoring import Prediction
from selfrag.evaluation.setup_rule import SetupRule
from selfrag.inference.plain import Reply
from selfrag.records import Hit, Query, Question
from selfrag.text.refusals import is_refusal
from selfrag.text.words import coverage

Read = Callable[[Sequence[Reading]], list[Reply]]
Signal = Literal["probability", "retriever", "first-stage"]


@dataclass(frozen=True)
class Recipe:
    """A baseline's configuration. ``k`` of 0 is closed-book. ``signal`` is the confidence that is thresholded."""

    prompt: str
    k: int
    signal: Signal = "probability"
    threshold: float | None = None

    @property
    def name(self) -> str:
        return f"{self.prompt}, k={self.k}"

    @property
    def template(self) -> str:
        prompts = RAG_PROMPTS | CHAT_RAG_PROMPTS if self.k else CLOSED_BOOK_PROMPTS | CHAT_CLOSED_BOOK_PROMPTS
        return prompts[self.prompt]

    @property
    def system(self) -> str:
        return SYSTEM_MESSAGES.get(self.prompt, "")

    @property
    def may_refuse(self) -> bool:
        return self.prompt in CHAT_RAG_PROMPTS | CHAT_CLOSED_BOOK_PROMPTS


class Baselines:
    """A ``finetuned`` model has learnt from answers alone, so it needs a threshold whatever its prompt allows."""

    def __init__(
        self, read: Read, reader: Reader | LlmReader, retriever: Retriever, rule: SetupRule, *, finetuned: bool = False
    ) -> None:
        self._read, self._reader, self._retriever, self._rule = read, reader, retriever, rule
        self._finetuned = finetuned
        self._chat = bool(rule.wrong_cost) and reader.is_chat
        self.refuses = self._chat and not finetuned and not reader.choices

    def choose(
        self, dev: Sequence[Question], ks: Sequence[int], prompt: str | None = None
    ) -> tuple[Recipe, dict[str, float]]:
        """The best prompt and k on dev, and the answer metric of each pair tried.

        It tries every prompt at the smallest k, then every other k with the best prompt. With no dev questions, it
        takes the first prompt and the largest k.
        """
        plain, chat = (RAG_PROMPTS, CHAT_RAG_PROMPTS) if min(ks) else (CLOSED_BOOK_PROMPTS, CHAT_CLOSED_BOOK_PROMPTS)
        prompts = [prompt] if prompt else list(chat if self._chat else plain)
        if not dev or (self._rule.wrong_cost and len(prompts) == len(ks) == 1):
            return Recipe(prompts[0], max(ks)), {}
        # Self-RAG's own k is chosen on all of dev.
        questions, scores = dev if self._finetuned else self._rule.sample(dev), {}

        @cache
        def merit(recipe: Recipe) -> float:
            predictions = self.predict(recipe, questions)
            scores[recipe.name] = self._rule.score(predictions, questions)
            return self._rule.merit(predictions, questions)

        best = max((Recipe(name, min(ks)) for name in prompts), key=merit)
        return max((replace(best, k=k) for k in sorted(ks, reverse=bool(self._rule.wrong_cost))), key=merit), scores

    def with_threshold(self, recipe: Recipe, dev: Sequence[Question]) -> Recipe:
        """The same, with the confidence signal and the abstention threshold that do best on dev."""
        if self.refuses or not self._rule.abstains(dev):
            return recipe
        predictions = self.predict(recipe, dev)
        signals: tuple[Signal, ...] = get_args(Signal) if recipe.k else ("probability",)
        signal, threshold = self._best_signal({s: self._with_confidence(s, predictions, dev) for s in signals}, dev)
        return replace(recipe, signal=signal, threshold=threshold)

    def predict(self, recipe: Recipe, questions: Sequence[Question]) -> list[Prediction]:
        """An answer is taken to cite every passage that its model read."""
        readings = [
            Reading(recipe.template, question.text, tuple(hit.passage for hit in hits), recipe.system)
            for question, hits in zip(questions, self._hits(questions, recipe.k), strict=True)
        ]
        predictions = [
            Prediction(
                "" if recipe.may_refuse and is_refusal(reply.text) else reply.text,
                reply.probability,
                ((reply.text, reading.passages),),
                bool(recipe.k),
                self._reader.count(reading, reply.text),
            )
            for reply, reading in zip(map(self._verbatim, self._read(readings), readings), readings, strict=True)
        ]
        return self._with_confidence(recipe.signal, predictions, questions)

    def _verbatim(self, reply: Reply, reading: Reading) -> Reply:
        """A baseline's copying is mended as Self-RAG's is."""
        if not (self._rule.settings.decoding.verbatim and reading.passages) or self._reader.choices:
            return reply
        source = max(reading.passages, key=lambda passage: coverage(reply.text, passage.text))
        return replace(reply, text=sentences_behind(reply.text, source.text) or reply.text)

    def top_passage(self, questions: Sequence[Question], signal: Signal = "retriever") -> list[Prediction]:
        """The retrieval-only baseline: the best passage, copied whole."""

        def copied(hits: list[Hit]) -> Prediction:
            passage, earlier = hits[0].passage, first_stage_score(hits) if signal == "first-stage" else None
            confidence = hits[0].score if earlier is None else earlier
            return Prediction(passage.text, confidence, ((passage.text, (passage,)),), True)

        return [
            copied(hits) if hits else Prediction("", -1e9, searched=True) for hits in self._hits(questions, LEADING)
        ]

    def top_passage_threshold(self, dev: Sequence[Question]) -> tuple[Signal, float | None]:
        """The search's score, and the abstention threshold on it, that do best on dev."""
        if not self._rule.abstains(dev):
            return "retriever", None
        signals: tuple[Signal, ...] = ("retriever", "first-stage")
        return self._best_signal({signal: self.top_passage(dev, signal) for signal in signals}, dev)

    def _best_signal(
        self, predictions: dict[Signal, list[Prediction]], dev: Sequence[Question]
    ) -> tuple[Signal, float | None]:
        options = {signal: self._rule.threshold(each, dev) for signal, each in predictions.items()}
        best = max(options, key=lambda signal: options[signal][1])
        return best, options[best][0]

    def _with_confidence(
        self, signal: Signal, predictions: list[Prediction], questions: Sequence[Question]
    ) -> list[Prediction]:
        if signal == "probability":
            return predictions
        tops = self.top_passage(questions, signal)
        return [
            replace(prediction, confidence=top.confidence) for prediction, top in zip(predictions, tops, strict=True)
        ]

    def _hits(self, questions: Sequence[Question], k: int) -> list[list[Hit]]:
        return (
            self._retriever.retrieve([Query(q.text, q.filter) for q in questions], k) if k else [[] for _ in questions]
        )
