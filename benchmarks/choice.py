"""Whether reflection changes the answer: the paired differences of several evaluations, and their mean.

    selfrag eval runs/legal --baselines all --ablations --reflection --json > legal.json
    python benchmarks/choice.py FILE...

Each file is a column. They are different data sets, or with --seeds the same one trained with different seeds.
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from folders import mean_of
from selfrag.files import read_json
from selfrag.reporting.tables import markdown, spread

OURS = "self-rag-tuned"
# Each row's path to its figure. A difference from ours is turned round, so that more is always better for ours.
ROWS: dict[str, tuple[str | int, ...]] = {
    "selfrag": ("systems", OURS),
    "rag": ("systems", "rag"),
    "rag-finetuned": ("systems", "rag-finetuned"),
    "top-passage": ("systems", "top-passage"),
    "selfrag minus rag-finetuned": ("systems", "rag-finetuned", "versus_tuned"),
    "selfrag minus no-reflection": ("systems", "no-reflection", "versus_tuned"),
    "selfrag minus top-passage": ("systems", "top-passage", "versus_tuned"),
    "never abstaining: the first passage": ("selection", "answers", "first_passage", "score"),
    "the chosen candidate minus that": ("selection", "answers", "chosen", "score_versus_first"),
    "the best of k minus that": ("selection", "answers", "best_of_k", "score_versus_first"),
    "pairs ranked rightly: the search": ("selection", "pairwise_accuracy", "rank", "score"),
    "pairs ranked rightly: IsRel": ("selection", "pairwise_accuracy", "relevance", "score"),
    "pairs ranked rightly: IsSup": ("selection", "pairwise_accuracy", "support", "score"),
    "pairs ranked rightly: IsUse": ("selection", "pairwise_accuracy", "utility", "score"),
    "pairs ranked rightly: the whole score": ("selection", "pairwise_accuracy", "combined", "score"),
    "recall at 1: the critic as reranker minus without": ("reranking", 0, "gain"),
    "AUC of IsRel": ("reflection", "relevance"),
    "AUC of IsSup on altered answers": ("reflection", "support_of_an_altered_answer"),
    "the same for the critic": ("reflection", "critics_support_of_an_altered_answer"),
}


def figure(results: dict[str, Any], path: tuple[str | int, ...]) -> dict[str, float] | None:
    value: Any = results
    for key in path:
        value = value and (value[key] if isinstance(key, int) else value.get(key))
    if value and path[-1] == "versus_tuned":
        return {"score": -value["score"], "low": -value["high"], "high": -value["low"]}
    return value or None


def table(measured: dict[str, dict[str, Any]], seeds: bool) -> list[list[str]]:
    counts = [f"{results['n']} and {results['unanswerable']}" for results in measured.values()]
    rows = [["", *measured, "mean"], ["answerable and unanswerable questions", *counts, ""]]
    for name, path in ROWS.items():
        figures, sign = [figure(results, path) for results in measured.values()], "+" * ("minus" in name)
        mean = ""
        if len(known := list(filter(None, figures))) == len(figures) > 1:
            # Seeds share their questions, so their intervals do not pool: the spread between them is what they add.
            scores = [each["score"] for each in known]
            mean = f"{fmean(scores):{sign}.1f} ± {stdev(scores):.1f}" if seeds else spread(mean_of(known), sign)
        rows.append([name, *(spread(each, sign) if each else "" for each in figures), mean])
    for system in (OURS, "rag-finetuned", "top-passage"):
        shares = [results["systems"].get(system, {}).get("unanswerable_refused") for results in measured.values()]
        rows.append([f"unanswerable refused: {system}", *("" if s is None else f"{s:.0f}%" for s in shares), ""])
    return [row for row in rows if any(row[1:])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seeds", action="store_true")
    arguments = parser.parse_args()
    print(markdown(table({path.stem: read_json(path) for path in arguments.files}, arguments.seeds)))
