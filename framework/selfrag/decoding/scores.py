"""The formulas of Asai et al. (2023), section 3.3 and appendix A.3."""

from operator import mul

from selfrag import tokens
from selfrag.segments import Probs

UTILITY_VALUES = (-1.0, -0.5, 0.0, 0.5, 1.0)


def retrieve_token(p: Probs, threshold: float, *, has_passage: bool) -> str:
    """Retrieve when P(Retrieval) / (P(Retrieval) + P(No Retrieval)) exceeds the threshold.

    The last passage is kept instead when that is the model's likeliest choice.
    """
    no_retrieval, retrieval, keep = p
    if has_passage and keep > max(no_retrieval, retrieval):
        return tokens.CONTINUE
    return tokens.RETRIEVAL if retrieval > threshold * (retrieval + no_retrieval) else tokens.NO_RETRIEVAL


def s_rel(p: Probs) -> float:
    _, relevant = p
    return relevant


def s_sup(p: Probs) -> float:
    fully, partially, _ = p
    return fully + 0.5 * partially


def s_use(p: Probs) -> float:
    return sum(map(mul, UTILITY_VALUES, p))
