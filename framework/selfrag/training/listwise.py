"""The listwise loss (ListNet; Cao et al. 2007) that the IsRel critic and both generator families rank with.

A question's candidates share one softmax, on top of the retriever's score. So a model learns what the search lacks.
"""

from collections.abc import Hashable, Sequence

import torch

from selfrag import tokens
from selfrag.decoding.scores import UTILITY_VALUES
from selfrag.decoding.signals import DEFAULT_WEIGHTS
from selfrag.models.prompt_format import TokenizedExample

TARGET_SHARPNESS = 8.0  # a candidate that is better by 0.1 should be twice as likely
MIN_SPREAD = 0.15  # candidates whose qualities are closer than this leave nothing to choose
# The softmax is over the decoder's own score at the paper's weights, with this ``w_rank``, times this sharpness.
RANK_WEIGHT, SCORE_SHARPNESS = 2.0, 3.0
# What each token adds to that score. IsSup is left out: a wrong answer can be well supported, and its grade says so.
_TOKEN_VALUES = {
    tokens.RELEVANT: DEFAULT_WEIGHTS["w_rel"],
    **{name: DEFAULT_WEIGHTS["w_use"] * value for name, value in zip(tokens.UTILITY, UTILITY_VALUES, strict=True)},
}


def listwise_loss(scores: torch.Tensor, qualities: Sequence[float]) -> torch.Tensor:
    """The cross-entropy between the softmax of one list's ``scores`` and that of its ``qualities``, from 0 to 1."""
    if max(qualities) - min(qualities) < MIN_SPREAD:
        return scores.new_zeros(())
    target = (TARGET_SHARPNESS * scores.new_tensor(qualities)).softmax(0)
    return -(target * scores.log_softmax(0)).sum()


def choice_loss(examples: Sequence[TokenizedExample], logits: torch.Tensor) -> torch.Tensor:
    """The sum of the listwise losses of the examples that are candidates.

    ``logits`` has a row for each restricted label of ``examples``, in order, over ``tokens.ALL_TOKENS``.
    """
    values = logits.softmax(1) @ logits.new_tensor([_TOKEN_VALUES.get(name, 0.0) for name in tokens.ALL_TOKENS])
    lists: dict[Hashable, list[tuple[torch.Tensor, float]]] = {}
    for example, part in zip(examples, values.split([len(each.restricted) for each in examples]), strict=True):
        if listing := example.listing:
            score = SCORE_SHARPNESS * (part.sum() + RANK_WEIGHT * listing.rank)
            lists.setdefault(listing.key, []).append((score, listing.quality))
    losses = (listwise_loss(torch.stack([s for s, _ in each]), [q for _, q in each]) for each in lists.values())
    return sum(losses, logits.new_zeros(()))
