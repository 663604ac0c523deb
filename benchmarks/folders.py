"""Runs made from documents alone, against plain RAG on real questions that no run has seen.

    python benchmarks/folders.py DATA RUN... [--split dev|test] [--questions N] [--answers FILE]

DATA is what ``folder_data.py`` wrote, and each run's folder is named as its data set. It takes the first N questions.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from selfrag.commands.question_file import read_question_file
from selfrag.decoding.beam import Decoder
from selfrag.evaluation.ablations import ABLATIONS
from selfrag.evaluation.compare import System
from selfrag.evaluation.scoring import Prediction
from selfrag.files import write_json
from selfrag.models.device import tune_process
from selfrag.records import Query, Question
from selfrag.reporting.tables import markdown, spread
from selfrag.run.comparison import Comparison
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.presets import Presets

OURS, BOLD = "self-rag-tuned", "lower-threshold"
LOWER_THRESHOLD = 0.2  # that of ``tune.wrong_cost = 1.25``
# Each row's system, and the path to its figure.
ROWS = {
    "right: selfrag": (OURS, "right_interval"),
    "right: rag": ("rag", "right_interval"),
    "right: selfrag minus rag": (OURS, "right_versus_rag"),
    "wrong: selfrag": (OURS, "wrong_interval"),
    "wrong: rag": ("rag", "wrong_interval"),
    "wrong: selfrag minus rag": (OURS, "wrong_versus_rag"),
    "right: rag with its other prompt": ("other-prompt", "right_interval"),
    "wrong: rag with its other prompt": ("other-prompt", "wrong_interval"),
    "unanswerable refused: selfrag": (OURS, "unanswerable", "refused_interval"),
    "unanswerable refused: rag": ("rag", "unanswerable", "refused_interval"),
    "answerable refused: selfrag": (OURS, "answerable", "refused_interval"),
    "answerable refused: rag": ("rag", "answerable", "refused_interval"),
    "AUC of confidence": (OURS, "confidence_auc"),
    "right with no reflection, minus selfrag": ("no-reflection", "right_versus_tuned"),
    "right with a lower threshold, minus rag": (BOLD, "right_versus_rag"),
    "wrong with it, minus rag": (BOLD, "wrong_versus_rag"),
    "unanswerable refused with it": (BOLD, "unanswerable", "refused_interval"),
    "answerable refused with it": (BOLD, "answerable", "refused_interval"),
    "right when never abstaining, minus rag": ("never-abstain", "right_versus_rag"),
    "wrong when never abstaining, minus rag": ("never-abstain", "wrong_versus_rag"),
    "right when never quoting or abstaining, minus rag": ("never-quote", "right_versus_rag"),
    "right for the best quote alone, minus rag": ("top-quote", "right_versus_rag"),
    "wrong for it, minus rag": ("top-quote", "wrong_versus_rag"),
}


def top_quotes(decoder: Decoder, questions: list[Question], k: int) -> System:
    """The quote with the best score among the top ``k`` passages: what the search gives with no generator."""
    predictions, find = [], decoder.find_evidence
    for question, hits in zip(
        questions, decoder.retriever.retrieve([Query(q.text) for q in questions], k), strict=True
    ):
        found = filter(None, find([(question.text, hit.passage) for hit in hits]) if find else ())
        best = max(found, key=lambda evidence: evidence.score, default=None)
        predictions.append(Prediction(best.quote, best.score) if best else Prediction("", -1e9))
    return System(predictions, None)


def measure(folder: Path, file: Path, count: int | None) -> dict[str, Any]:
    components = Components.of(open_run(locate_run(str(folder)), False, {}))
    questions = [replace(question, split="test") for question in read_question_file(file, components.run)[:count]]
    comparison, preset = Comparison(components, questions), Presets(components.run)[None]
    comparison.add_rag()
    comparison.add_rag_with_other_prompt("other-prompt")
    decoder = components.decoder(comparison.retriever)
    comparison.add_self_rag(OURS, decoder, preset)
    for name in ("no-reflection", "never-abstain"):
        comparison.add_self_rag(name, decoder, preset.changed(**ABLATIONS[name]))
    comparison.add_self_rag(BOLD, decoder, preset.changed(abstain_below=LOWER_THRESHOLD))
    comparison.add_self_rag("never-quote", decoder, preset.changed(quote_below=0.0, abstain_below=0.0))
    comparison.systems["top-quote"] = top_quotes(decoder, questions, preset.weights.k)
    components.models.unload()
    return comparison.metrics() | {"answers": comparison.graded.rows()}


def figure(results: dict[str, Any], path: tuple[str, ...]) -> dict[str, float] | None:
    value = results["systems"]
    for key in path:
        value = value and value.get(key)
    return value or None


def mean_of(intervals: list[dict[str, float]]) -> dict[str, float]:
    """The data sets are independent, so the half-widths of their intervals add in quadrature."""
    mean = fmean(interval["score"] for interval in intervals)
    half = math.hypot(*((interval["high"] - interval["low"]) / 2 for interval in intervals)) / len(intervals)
    return {"score": mean, "low": mean - half, "high": mean + half}


def table(measured: dict[str, dict[str, Any]]) -> list[list[str]]:
    counts = [f"{results['n']} and {results['unanswerable']}" for results in measured.values()]
    rows = [["", *measured, "mean"], ["answerable and unanswerable questions", *counts, ""]]
    for name, path in ROWS.items():
        figures, sign = [figure(results, path) for results in measured.values()], "+" * ("minus" in name)
        cells = [*figures, mean_of(list(filter(None, figures))) if all(figures) else None]
        rows.append([name, *(spread(cell, sign) if cell else "" for cell in cells)])
    words = [
        f"{r['systems'][OURS]['median_words']:.0f} / {r['systems']['rag']['median_words']:.0f}"
        for r in measured.values()
    ]
    recipes = ["{prompt}, k={k}".format(**results["baselines"]["rag"]) for results in measured.values()]
    rows += [["median words: selfrag / rag", *words, ""], ["rag's prompt and k", *recipes, ""]]
    return rows if len(measured) > 1 else [row[:-1] for row in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--questions", type=int)
    parser.add_argument("--answers", type=Path, help="write every metric and answer here, as JSON")
    arguments = parser.parse_args()
    tune_process()
    measured = {
        run.name: measure(run, arguments.data / run.name / f"{arguments.split}.jsonl", arguments.questions)
        for run in arguments.runs
    }
    print(markdown(table(measured)))
    if arguments.answers:
        write_json(arguments.answers, measured)
