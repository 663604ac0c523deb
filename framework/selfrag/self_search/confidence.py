"""How far a recalled answer can be trusted, with no gold answer and no search."""

from selfrag.metrics import token_f1
from selfrag.segments import SelfSearchOutput
from selfrag.self_search.steps import parse

# Products of their parts. Dev chooses one, and the earlier and cheaper wins a tie.
SIGNALS = ("rules", "rules, certainty", "rules, agreement", "rules, certainty, agreement")


def confidence(signal: str, rules: float, said: SelfSearchOutput, sampled: SelfSearchOutput | None) -> float:
    """``rules`` is the mean rule score, and agreement the token F1 of the answer with that of a sample."""
    if "certainty" in signal:
        rules *= said.certainty
    if "agreement" in signal and sampled:
        rules *= token_f1(parse(said.text).answer, parse(sampled.text).answer)
    return rules
