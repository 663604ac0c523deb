"""The rewards of self-search training: the default one, the paper's, and their blends."""

from dataclasses import asdict, dataclass
from statistics import fmean

from selfrag.self_search.rules import Verify, judge
from selfrag.self_search.steps import STEPS, Steps, substance

DEFAULT = {"format": 0.5, "length": 0.2, "rules": 0.3}
PAPER = {"correctness": 0.9, "well_formed": 0.1}
SHORTEST, LONGEST = 100, 2000


@dataclass(frozen=True)
class Parts:
    """The reward's components, each from 0 to 1. ``rules`` includes ``correctness``, the match with gold."""

    format: float
    length: float
    rules: float
    correctness: float
    well_formed: float

    def reward(self, paper_share: float) -> float:
        return sum(weight * asdict(self)[name] for name, weight in weights(paper_share).items())


def weights(paper_share: float) -> dict[str, float]:
    return {name: w * (1 - paper_share) for name, w in DEFAULT.items()} | {n: w * paper_share for n, w in PAPER.items()}


def reward_parts(question: str, steps: Steps, correctness: float, verify: Verify | None) -> Parts:
    """Only steps with content count towards the length, so that labels and padding earn no reward."""
    real = steps.real(question)
    length = sum(len(step) + 3 + len(steps[step]) for step in real) if steps.order else len(steps.answer)
    # An echo shares words with the gold answer, and must not earn by them.
    correctness *= bool(substance(steps.answer) - substance(question)) or correctness == 1
    rules = fmean([*(result.score for result in judge(question, steps, verify)), correctness])
    by_length = 0.2 if length < SHORTEST else 0.6 if length > LONGEST else 1.0
    return Parts(len(real) / len(STEPS), by_length, rules, correctness, float(steps.is_well_formed(question)))
