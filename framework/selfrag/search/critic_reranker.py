"""The trained IsRel critic as the search's reranker."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from selfrag.records import Case, Hit
from selfrag.segments import Probs

# The critic's head starts at half the pretrained reranker's logit, so this keeps its scores on that scale.
SCALE = 2.0
_TINY = 1e-12


@dataclass(frozen=True)
class CriticReranker:
    """Its log-odds of [Relevant], less ``first_stage_weight`` times what the hit is behind the first stage's best."""

    probabilities: Callable[[Sequence[Case]], Sequence[Probs]]
    first_stage_weight: float = 0.0

    def __call__(self, hits: Sequence[tuple[str, Hit]]) -> list[float]:
        """Each hit comes with its query, and has the first stage's ``rank_score``."""
        grades = self.probabilities([Case("relevance", query, hit.passage.content) for query, hit in hits])
        return [
            SCALE * math.log(max(yes, _TINY) / max(no, _TINY)) - self.first_stage_weight * (1 - hit.rank_score)
            for (no, yes), (_, hit) in zip(grades, hits, strict=True)
        ]
