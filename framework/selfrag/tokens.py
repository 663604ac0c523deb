"""The reflection tokens and the released wire format. Tokens are looked up by string, never by id."""

from collections.abc import Sequence
from typing import Literal

NO_RETRIEVAL = "[No Retrieval]"
RETRIEVAL = "[Retrieval]"
CONTINUE = "[Continue to Use Evidence]"
IRRELEVANT = "[Irrelevant]"
RELEVANT = "[Relevant]"
PARAGRAPH_OPEN = "<paragraph>"
PARAGRAPH_CLOSE = "</paragraph>"
FULLY = "[Fully supported]"
PARTIALLY = "[Partially supported]"
NO_SUPPORT = "[No support / Contradictory]"
UTILITY = tuple(f"[Utility:{grade}]" for grade in range(1, 6))

Group = Literal["retrieve", "relevance", "support", "utility"]

# Every probability vector of a group follows this order.
GROUPS: dict[Group, tuple[str, ...]] = {
    "retrieve": (NO_RETRIEVAL, RETRIEVAL, CONTINUE),
    "relevance": (IRRELEVANT, RELEVANT),
    "support": (FULLY, PARTIALLY, NO_SUPPORT),
    "utility": UTILITY,
}

# In the order of the released checkpoints.
ALL_TOKENS = (*GROUPS["retrieve"], *GROUPS["relevance"], PARAGRAPH_OPEN, PARAGRAPH_CLOSE, *UTILITY, *GROUPS["support"])

PROMPT_OPEN = "### Instruction:\n"
PROMPT_INPUT = "\n\n### Input:\n"
PROMPT_CLOSE = "\n\n### Response:\n"


def group_of(label: str) -> Group:
    return next(group for group, names in GROUPS.items() if label in names)


def likeliest(group: Group, probabilities: Sequence[float]) -> str:
    """The argmax token of a distribution over ``GROUPS[group]``."""
    return GROUPS[group][max(range(len(probabilities)), key=probabilities.__getitem__)]
