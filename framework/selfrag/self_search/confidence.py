"""Confidence in a self-search answer, estimated with no gold answer and no search."""

from selfrag.metrics import token_f1
from selfrag.segments import SelfSearchOutput
from selfrag.self_search.steps import parse

# Each names the factors of a product. Dev chooses one, and the earlier and cheaper wins a tie.
SIGNALS = ("rules", "rules, certainty", "rules, agreement", "rules, certainty, agreement")


def confidence(signal: str, rules: float, output: SelfSearchOutput, sampled: SelfSearchOutput | None) -> float:
    """The product of the factors that ``signal`` names.

    ``rules`` is the mean rule score. Agreement is the token F1 between the greedy answer and a sampled one.
    """
    if "certainty" in signal:
        rules *= output.certainty
    if "agreement" in signal and sampled:
        rules *= token_f1(parse(output.text).answer, parse(sampled.text).answer)
    return rules
