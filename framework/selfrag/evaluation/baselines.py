"""The base model, closed-book and with retrieval. Their prompts, k and abstention are chosen on dev."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from selfrag.decoding.protocols import Retriever
from selfrag.domain.settings import Settings
from selfrag.evaluation.scoring import Prediction, Scorer, choose_threshold
from selfrag.models.backbone import Backbone
from selfrag.models.layouts import DecoderOnly, passage_ids
from selfrag.models.plain import reply
from selfrag.records import Hit, Passage, Query, Question

PROMPT_TOKENS = 128  # more than any prompt below takes, with a chat template around it
RAG_PROMPTS = {
    "context-first": "Answer the question from the context.\n\nContext: {context}\n\nQuestion: {question}{options}",
    "question-first": "Question: {question}\n\nContext: {context}{options}\n\nAnswer:",
    "in-full": (
        "{context}\n\nAnswer this question in detail, by copying the whole sentences of the text above "
        "that answer it: {question}{options}"
    ),
}
CLOSED_BOOK_PROMPTS = {
    "plain": "Answer the question.\n\n{question}{options}",
    "in-full": "Answer this question with a complete sentence: {question}{options}",
}


@dataclass(frozen=True)
class Recipe:
    """``k`` of 0 is closed-book. ``signal`` is the confidence that ``threshold`` applies to."""

    prompt: str
    k: int
    signal: Literal["probability", "retriever"] = "probability"
    threshold: float | None = None


class Baselines:
    def __init__(self, backbone: Backbone, retriever: Retriever, scorer: Scorer, settings: Settings) -> None:
        self._backbone, self._retriever, self._scorer, self._settings = backbone, retriever, scorer, settings
        self.dev_scores: dict[str, float] = {}

    def choose(self, dev: Sequence[Question], ks: Sequence[int]) -> Recipe:
        """Try every prompt at the smallest k, then every other k with the best prompt."""
        tried: dict[Recipe, list[Prediction]] = {}

        def score(recipe: Recipe) -> float:
            if recipe not in tried:
                tried[recipe] = self.predict(recipe, dev)
            pairs = [(p, q) for p, q in zip(tried[recipe], dev, strict=True) if q.answers]
            mean = 100 * sum(self._scorer.score(p.text, q) for p, q in pairs) / max(len(pairs), 1)
            self.dev_scores[f"{recipe.prompt}, k={recipe.k}"] = mean
            return mean

        best = max((Recipe(name, min(ks)) for name in (RAG_PROMPTS if min(ks) else CLOSED_BOOK_PROMPTS)), key=score)
        best = max((replace(best, k=k) for k in sorted(ks)), key=score)
        if all(question.answers for question in dev):
            return best
        options = []
        for recipe in [best, replace(best, signal="retriever")][: 2 if best.k else 1]:
            predictions = self._signalled(recipe, tried[best], dev)
            threshold, total = choose_threshold(predictions, dev, self._scorer, self._settings.tune.min_coverage)
            options.append((total, replace(recipe, threshold=threshold)))
        return max(options, key=lambda option: option[0])[1]

    def predict(self, recipe: Recipe, questions: Sequence[Question]) -> list[Prediction]:
        choices = self._settings.answer.choices
        options = f"\n\nOptions: {', '.join(choices)}" if choices else ""
        template = (RAG_PROMPTS if recipe.k else CLOSED_BOOK_PROMPTS)[recipe.prompt]
        prompts = [
            template.format(
                question=q.text, options=options, context="\n\n".join(self._shown(h.passage, q, recipe.k) for h in hits)
            )
            for q, hits in zip(questions, self._hits(questions, recipe.k), strict=True)
        ]
        replies = reply(self._backbone, prompts, choices, f"baseline ({recipe.prompt}, k={recipe.k})")
        return self._signalled(recipe, [Prediction(r.text, r.probability) for r in replies], questions)

    def top_passage(self, questions: Sequence[Question]) -> list[Prediction]:
        """The best passage, copied whole: what the retriever earns with no model at all."""
        return [
            Prediction(hits[0].passage.text, hits[0].score, (hits[0].passage.id,)) if hits else Prediction("", -1e9)
            for hits in self._hits(questions, 1)
        ]

    def _signalled(
        self, recipe: Recipe, predictions: list[Prediction], questions: Sequence[Question]
    ) -> list[Prediction]:
        if recipe.signal == "probability":
            return predictions
        tops = self.top_passage(questions)
        return [replace(ours, confidence=top.confidence) for ours, top in zip(predictions, tops, strict=True)]

    def _hits(self, questions: Sequence[Question], k: int) -> list[list[Hit]]:
        return (
            self._retriever.retrieve([Query(q.text, q.filter) for q in questions], k) if k else [[] for _ in questions]
        )

    def _shown(self, passage: Passage, question: Question, k: int) -> str:
        """The passage, cut to what the adapted model may read of it, and to its share of a decoder's window."""
        codec, room, layout = self._backbone.codec, self._backbone.max_tokens, self._backbone.layout
        if isinstance(layout, DecoderOnly):
            spare = layout.window - layout.max_new_tokens - len(codec.encode(question.text)) - PROMPT_TOKENS
            room = min(room, spare // k)
        ids = passage_ids(codec, passage, room)
        return passage.content if len(ids) < room else codec.decode(ids, passage.content)
