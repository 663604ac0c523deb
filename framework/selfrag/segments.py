"""Segments as the generator reads and writes them, in training and in decoding."""

from dataclasses import dataclass
from typing import Any

from selfrag import tokens
from selfrag.records import Passage

# Probabilities renormalised within one group, in the order of ``tokens.GROUPS``.
Probs = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Step:
    """One segment with its reflection tokens.

    ``mode`` is its Retrieve token. The wire format has the IsSup token only after ``[Relevant]``. Any other segment
    with a passage still has ``support``, which is read from the logits at the end of its text.
    """

    mode: str
    text: str
    passage: Passage | None = None
    relevance: str | None = None
    support: str | None = None

    @property
    def written_support(self) -> str | None:
        return self.support if self.relevance == tokens.RELEVANT else None

    def wire(self) -> str:
        evidence = ""
        if self.passage and self.mode == tokens.RETRIEVAL:
            evidence = f"{tokens.PARAGRAPH_OPEN}{self.passage.content}{tokens.PARAGRAPH_CLOSE}"
        return f"{self.mode}{evidence}{self.relevance or ''}{self.text}{self.written_support or ''}"


@dataclass(frozen=True, slots=True)
class Request:
    """A request for the segment that follows ``prefix``, given the Retrieve token ``mode`` and the passage."""

    instruction: str
    prefix: tuple[Step, ...]
    mode: str
    passage: Passage | None = None


@dataclass(frozen=True, slots=True)
class Candidate:
    """A generated segment and its reflection-token probabilities. Nothing here depends on the critique weights."""

    step: Step
    log_prob: float  # the mean over its text's tokens
    relevance: Probs | None
    support: Probs | None
    utility: Probs
    following: Probs | None  # the Retrieve group for the next segment; None when the answer ends here
    tokens: int = 0  # those of its prompt and its text
    yes_log_odds: float | None = None  # of opening with "Yes" and not "No", for an instruct generator on a passage
    external: bool = False  # a chat server wrote it: it has no token probabilities, and no quote takes its place
    rejected: str = ""  # why its generator holds it to be no answer


@dataclass(frozen=True, slots=True)
class Listing:
    """A candidate's place in the list ``key``: its passage's retrieval score, and how good it is. Both are 0 to 1."""

    key: str
    rank: float
    quality: float


@dataclass(frozen=True, slots=True)
class Annotated:
    """A training text with reflection tokens. With no ``utility`` it is a prefix, trained with no end token.

    A ``decoy`` is a negative answer: the loss covers the critique tokens after its text, and not the text.
    """

    id: str
    instruction: str
    steps: tuple[Step, ...]
    utility: str | None = None
    decoy: bool = False
    listing: Listing | None = None  # for a candidate that the generator wrote

    @property
    def is_gate(self) -> bool:
        """Whether it trains the first Retrieve token and nothing else."""
        return self.steps == (Step(self.steps[0].mode, ""),)

    def wire(self) -> str:
        return "".join(step.wire() for step in self.steps) + (self.utility or "")


@dataclass(frozen=True, slots=True)
class Contradicting:
    """A first segment that contradicts a fact with probability ``chance``. ``true`` is the correct segment."""

    instruction: str
    passage: Passage
    text: str
    true: str
    chance: float


def annotated_from_row(row: dict[str, Any]) -> Annotated:
    steps = tuple(Step(**{**step, "passage": step["passage"] and Passage(**step["passage"])}) for step in row["steps"])
    listing = Listing(**row["listing"]) if row.get("listing") else None
    return Annotated(row["id"], row["instruction"], steps, row["utility"], row["decoy"], listing)


@dataclass(frozen=True, slots=True)
class GenerationRequest:
    """A request to continue an answer from the prefix ``lead``, with these passages or closed-book.

    ``most`` limits the number of words, unless it is 0. With ``forced``, nothing is generated: the result is the
    probability that this word comes next. An empty ``forced`` stands for the end of the answer.
    """

    instruction: str
    passages: tuple[Passage, ...] = ()
    lead: str = ""
    most: int = 0
    forced: str | None = None


@dataclass(frozen=True, slots=True)
class Generation:
    """Generated words, each with its leading space and, where known, the probability of its least likely token.

    ``end`` is the probability of stopping after them, and None if they were truncated.
    """

    words: tuple[str, ...]
    probabilities: tuple[float, ...]
    end: float | None
    tokens: int

    @property
    def text(self) -> str:
        return "".join(self.words).strip()


@dataclass(frozen=True, slots=True)
class SelfSearchRequest:
    """A request to continue from the prefix ``lead``: greedily, or by sampling if there is a ``seed``."""

    instruction: str
    lead: str = ""
    seed: int | None = None


@dataclass(frozen=True, slots=True)
class SelfSearchOutput:
    """``certainty`` is the geometric mean of the probabilities of its ten least likely tokens."""

    text: str
    certainty: float
    tokens: int
