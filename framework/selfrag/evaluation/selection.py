"""How well the decoder chooses among a question's candidates: the best of k, and each signal's pairwise accuracy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import permutations
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np

from selfrag.decoding.paths import Path
from selfrag.decoding.signals import SIGNALS, Signal
from selfrag.evaluation.candidates import Choice
from selfrag.evaluation.grader import Grader
from selfrag.evaluation.intervals import interval, ratio_interval, resample
from selfrag.records import Question
from selfrag.settings.schema import DecodingSettings

# For each question, how good each of its candidates' texts is, from 0 to 1.
Merits = Sequence[dict[str, float]]
Value = Callable[[Path], float | None]


def selection_metrics(
    choices: Sequence[Choice],
    questions: Sequence[Question],
    grader: Grader,
    w: DecodingSettings,
    resamples: int,
    seed: int,
) -> dict[str, Any]:
    """For answerable questions. Each figure is given by the grade (``right``) and by the answer metric (``score``)."""
    draws = resample(questions, resamples, seed)
    answers: dict[str, dict[str, Any]] = {}
    pairwise: dict[str, dict[str, Any]] = {}
    pairs = {}
    for measure, merits in _merits(choices, questions, grader).items():
        picks = _picks(choices, merits)
        for name, values in picks.items():
            row = answers.setdefault(name, {})
            row[measure] = asdict(interval(values, draws))
            if name != "first_passage":
                row[f"{measure}_versus_first"] = asdict(interval(values - picks["first_passage"], draws))
        ordered = [_ordered_pairs(choice, merit) for choice, merit in zip(choices, merits, strict=True)]
        counts = np.array([len(each) for each in ordered])
        pairs[measure] = {"pairs": int(counts.sum()), "questions": int(np.count_nonzero(counts))}
        for name, value in _values(w).items():
            if any(value(path) is not None for each in ordered for pair in each for path in pair):
                wins = np.array([sum(_win(value, *pair) for pair in each) for each in ordered])
                pairwise.setdefault(name, {})[measure] = asdict(ratio_interval(wins, counts, draws))
    return {"k": w.k, "n": len(questions), "answers": answers, "pairwise_accuracy": pairwise, "compared": pairs}


def _merits(choices: Sequence[Choice], questions: Sequence[Question], grader: Grader) -> dict[str, Merits]:
    texts = [dict.fromkeys(map(choice.text, choice.candidates)) for choice in choices]
    asked = [question for question, each in zip(questions, texts, strict=True) for _ in each]
    grades = iter(grader.grade([text for each in texts for text in each], asked))
    return {
        "right": [{text: float(next(grades) == "right") for text in each} for each in texts],
        "score": [{t: grader.scorer.score(t, q) for t in each} for each, q in zip(texts, questions, strict=True)],
    }


def _picks(choices: Sequence[Choice], merits: Merits) -> dict[str, np.ndarray]:
    rows = [
        (merit[choice.text(choice.candidates[0])], merit[choice.text(choice.chosen)], max(merit.values()))
        for choice, merit in zip(choices, merits, strict=True)
    ]
    return dict(zip(("first_passage", "chosen", "best_of_k"), np.array(rows).T, strict=True))


def _ordered_pairs(choice: Choice, merit: dict[str, float]) -> list[tuple[Path, Path]]:
    """Each (better, worse). A rejected candidate was never ranked, so it is in no pair."""
    ranked = [path for path in choice.candidates if path]
    return [
        (one, other) for one, other in permutations(ranked, 2) if merit[choice.text(one)] > merit[choice.text(other)]
    ]


def _win(value: Value, better: Path, worse: Path) -> float:
    """A tie counts half. As in the score, a signal that does not apply counts as 0."""
    return float(np.sign((value(better) or 0.0) - (value(worse) or 0.0)) + 1) / 2


def _values(w: DecodingSettings) -> dict[str, Value]:
    def combined(path: Path) -> float:
        return path.score(w) if w.selector == "weights" else math.prod(path.critiques)

    signals: dict[str, Value] = {signal.name: partial(_signal_value, signal) for signal in SIGNALS}
    return signals | {"fluency": attrgetter("fluency"), "combined": combined}


def _signal_value(signal: Signal, path: Path) -> float | None:
    values = [signal.value(node) for node in (path.nodes[-1:] if signal.per_answer else path.nodes)]
    return None if set(values) == {None} else fmean(value or 0.0 for value in values)
