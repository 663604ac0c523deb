"""The opening of a study's report: the preset that it recommends, and what the others are."""

from collections.abc import Mapping
from typing import Any

from selfrag.reporting.tables import METRIC_NAMES, spread
from selfrag.tuning.alternatives import MODE, RERANKER
from selfrag.tuning.preset_selection import QUALITY_KEPT, QUALITY_KEPT_AT_HALF

RECOMMENDED = "accurate"
_KEPT = f"of the trials with {QUALITY_KEPT:.0%} of accurate's quality"
_DEFINITIONS = {
    "accurate": "The best quality, unless its gain over the default settings could be luck.",
    "faithful": f"The best-supported citations, {_KEPT}.",
    "fast": f"The best quality at about half of accurate's tokens, if that keeps {QUALITY_KEPT_AT_HALF:.0%} of its "
    f"quality; else the cheapest {_KEPT}.",
    "balanced": f"The nearest to the best of every objective at once, {_KEPT}.",
    "paper": "The weights and retrieval threshold of the Self-RAG paper, untuned.",
    "first-passage": "The top passage alone, so the model's own grades choose nothing.",
    "pareto": "No weights: of the candidates that no other beats on all three grades, the best geometric mean. "
    "The others come as alternative answers.",
    "geometric": "No weights: the candidate with the best geometric mean of relevance, support and utility.",
}


def recommendation(summary: Mapping[str, Any]) -> str:
    """What the recommended preset does, and what that earns on dev."""
    params, metrics = summary["presets"][RECOMMENDED], summary["dev"][RECOMMENDED]["figures"]
    reads = "It reads the top passage" if params["k"] == 1 else f"It chooses among answers from {params['k']} passages"
    if MODE in params:
        reranker = "no reranker" if params[RERANKER] == "none" else f"the reranker {params[RERANKER]}"
        reads += f" of {params[MODE]} search with {reranker}"
    if params["abstain_below"]:
        reads += f", and refuses below a confidence of {params['abstain_below']:.2f}"
    earns = f"it scores {metrics['quality']:.1f} in {METRIC_NAMES[summary['metric']]}"
    if "wrong_cost" in summary:
        right, wrong = metrics["right"], metrics["wrong"]
        earns = f"it is right on {right:.0f}%, wrong on {wrong:.0f}% and refuses {abs(100 - right - wrong):.0f}%"
    questions = f"{summary['questions']} {'synthetic ' * summary['synthetic']}dev questions"
    return f"{reads}. On the {questions} {earns}, at {metrics['cost']:,.0f} tokens a question."


def definitions_table(summary: Mapping[str, Any]) -> list[list[str]]:
    rows = [[name, _definition(name, summary), _versus(name, summary["dev"])] for name in summary["presets"]]
    return [["preset", "what it is", f"against {RECOMMENDED} on dev, with 95% intervals"], *rows]


def _definition(name: str, summary: Mapping[str, Any]) -> str:
    if name != "faithful" or "support" in (metrics := summary["dev"][name]["figures"]):
        return _DEFINITIONS[name]
    best = f"The most citations of gold evidence, {_KEPT}" if "evidence" in metrics else "The best quality"
    return f"{best}, as this study has no judge of support."


def _versus(name: str, dev: Mapping[str, Any]) -> str:
    result = dev[name]
    if (first := next(other for other in dev if dev[other]["trial"] == result["trial"])) != name:
        return f"The same trial as {first}."
    if name == RECOMMENDED:
        return ""
    if result["figures"] == dev[RECOMMENDED]["figures"]:
        return "Other settings, with the same metrics."
    differences = [f"{metric} {spread(interval, '+')}" for metric, interval in result["versus"].items()]
    share = result["figures"]["cost"] / max(dev[RECOMMENDED]["figures"]["cost"], 1)
    return f"{', '.join(differences).capitalize()}, at {share:.0%} of the tokens."
