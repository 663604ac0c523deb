"""From a study's trials to named presets, without trusting a small dev set too far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selfrag.domain.settings import DecodingSettings, Settings
from selfrag.evaluation.intervals import resample
from selfrag.tuning.objectives import Bench
from selfrag.tuning.study import Params, Trial, anchors, params_of

RESAMPLES = 500
# How much of the accurate preset's quality the others must keep.
QUALITY_KEPT = 0.95


@dataclass(frozen=True)
class Choice:
    """The mean out-of-bag quality of picking the best of all trials, and the best of the anchors alone."""

    trial: int
    searched: float
    anchored: float


def most_accurate(scores: np.ndarray, draws: np.ndarray, anchor_count: int) -> Choice:
    """The trial that wins most resamples of dev. It is an anchor, unless searching pays on the questions left out."""
    in_bag = draws @ scores.T
    left_out = draws == 0
    out_of_bag = left_out @ scores.T / np.maximum(left_out.sum(1, keepdims=True), 1)
    winners = [in_bag[:, :count].argmax(1) for count in (len(scores), anchor_count)]
    searched, anchored = (100 * out_of_bag[np.arange(len(draws)), best] for best in winners)
    # About a third of the questions are left out each time, so this is the standard error over all of them.
    noise = np.std(searched - anchored) * np.sqrt(left_out.mean())
    best = winners[0] if np.mean(searched - anchored) > noise else winners[1]
    return Choice(int(np.bincount(best).argmax()), float(searched.mean()), float(anchored.mean()))


def choose_presets(trials: Sequence[Trial], bench: Bench, settings: Settings) -> tuple[dict[str, Params], Choice]:
    draws = resample([question for question in bench.questions if question.answers], RESAMPLES, settings.seed)
    choice = most_accurate(np.array([trial.scores for trial in trials]), draws, len(anchors(settings.decoding)))
    if bench.questions[0].synthetic:
        # Written questions echo their passage, and so flatter IsRel. The anchor that trusts the retriever stays.
        choice = Choice(0, choice.searched, choice.anchored)
    accurate = trials[choice.trial]
    floor = QUALITY_KEPT * accurate.objectives["quality"]
    good = [accurate, *(trial for trial in trials if trial.on_front and trial.objectives["quality"] >= floor)]
    chosen = {
        "accurate": accurate,
        "grounded": max(good, key=lambda trial: trial.objectives["support"]),
        "fast": min(good, key=lambda trial: (trial.objectives["cost"], -trial.objectives["quality"])),
    }
    presets = {name: _with_its_gate(trial, bench, settings.decoding) for name, trial in chosen.items()}
    return {**presets, "paper": params_of(DecodingSettings(k=settings.decoding.k))}, choice


def _with_its_gate(trial: Trial, bench: Bench, base: DecodingSettings) -> Params:
    """Where every dev question searches, a trial's threshold is an accident, and would only upset the gate."""
    params = {**trial.params, "threshold": base.threshold}
    same = bench.measure(base.model_copy(update=params)).objectives == trial.objectives
    return params if same else trial.params
