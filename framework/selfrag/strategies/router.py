"""Adaptive-RAG's router: a softmax regression on hashed n-grams, so that it stores no question's text."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from selfrag.segments import Probs
from selfrag.strategies.adaptive import ROUTES, USUAL_ROUTE
from selfrag.text.words import words

BUCKETS = 1024
STEPS, RATE, DECAY = 400, 1.0, 0.003


@dataclass(frozen=True)
class Router:
    weights: list[list[float]]  # a row for each bucket, and a last one of biases

    @classmethod
    def fit(cls, questions: Sequence[str], correct: Sequence[Sequence[bool]]) -> Self:
        """A question's label is the cheapest route that answered it correctly, or one step where none did."""
        labels = [list(routes).index(True) if any(routes) else USUAL_ROUTE for routes in correct]
        # An empty question of the usual route makes that the answer where there is nothing to learn from.
        inputs, targets = _features([*questions, ""]), np.eye(len(ROUTES))[[*labels, USUAL_ROUTE]]
        weights = np.zeros((BUCKETS + 1, len(ROUTES)))
        for _ in range(STEPS):
            weights -= RATE * (inputs.T @ (_softmax(inputs @ weights) - targets) / len(inputs) + DECAY * weights)
        return cls(weights.round(4).tolist())

    def __call__(self, questions: Sequence[str]) -> list[Probs]:
        return [tuple(row) for row in _softmax(_features(questions) @ np.array(self.weights)).tolist()]


def _features(questions: Sequence[str]) -> np.ndarray:
    rows = np.zeros((len(questions), BUCKETS + 1))
    for row, tokens in zip(rows, map(words, questions), strict=True):
        terms = [*tokens, *map(" ".join, pairwise(tokens)), f"{len(tokens) // 4} fours"]
        row[[zlib.crc32(term.encode(errors="replace")) % BUCKETS for term in terms]] = len(terms) ** -0.5
    rows[:, -1] = 1
    return rows


def _softmax(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
