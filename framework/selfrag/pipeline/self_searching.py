"""The optional ``self_search`` stage: a warm start, GRPO, and the choice of a confidence on dev."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from selfrag.evaluation.intervals import interval, resample
from selfrag.evaluation.scoring import CORRECT
from selfrag.files import read_json, write_json
from selfrag.inference.self_search import SelfSearchModel
from selfrag.metrics import auc
from selfrag.pipeline.context import Context
from selfrag.pipeline.stages import warm_start_key
from selfrag.progress import note
from selfrag.records import Question
from selfrag.reporting.plots import plot_rewards
from selfrag.segments import SelfSearchOutput, SelfSearchRequest
from selfrag.self_search.confidence import SIGNALS, confidence
from selfrag.self_search.examples import worked_steps
from selfrag.self_search.rewards import Parts
from selfrag.self_search.rules import judge
from selfrag.self_search.steps import parse
from selfrag.training.grpo import forget_checkpoints, reinforce, rewarder
from selfrag.training.warm_start import warm_start

DONE = "done.json"


def self_search(context: Context, out: Path) -> dict[str, Any]:
    own = context.settings.self_search
    train = [question for question in context.questions("train", own.questions) if question.answers]
    dev = [question for question in context.questions("dev", context.settings.strategies.questions) if question.answers]
    warm = _warm_start(context, train, dev, out / "warm")
    if not (out / DONE).is_file():
        began, steps = time.monotonic(), []
        if own.steps:
            steps = context.distributed.run_on_all(
                reinforce, train, context.task.domain.folder, context.settings, out / "warm", out
            )
        else:
            for path in (out / "warm").glob("adapter_*"):
                shutil.copyfile(path, out / path.name)
        write_json(out / DONE, {"seconds": round(time.monotonic() - began, 1), "steps": steps})
    forget_checkpoints(out)
    trained = read_json(out / DONE)
    plot_rewards(trained["steps"], out / "rewards.png")
    note("  recalling the dev questions")
    recall = SelfSearchModel(out, context.settings)
    greedy, sampled = (recall([SelfSearchRequest(question.text, seed=seed) for question in dev]) for seed in (None, 0))
    write_json(out / "dev.json", [{"question": q.text, **asdict(said)} for q, said in zip(dev, greedy, strict=True)])
    parts = rewarder(context.task)
    before, after = (list(map(parts, dev, texts)) for texts in (warm["dev"], [said.text for said in greedy]))
    return {
        "questions": len(train),
        "dev_questions": len(dev),
        "seconds": {"warm_start": warm["seconds"], "grpo": trained["seconds"]},
        "dev": _figures(before, after, dev, context),
        **_choose_confidence(context, dev, greedy, sampled, [each.correctness >= CORRECT for each in after]),
    }


def _warm_start(context: Context, train: Sequence[Question], dev: Sequence[Question], out: Path) -> dict[str, Any]:
    """Taken over from the run's last such stage where that had the same one, so that another reward costs only GRPO."""
    key, earlier = warm_start_key(context), context.folder / "self_search" / "warm"
    if not out.exists() and (earlier / DONE).is_file() and read_json(earlier / DONE)["key"] == key:
        shutil.copytree(earlier, out.with_name(".warm"), dirs_exist_ok=True).rename(out)
    if not (out / DONE).is_file():
        out.mkdir(exist_ok=True)
        wanted, most = {q.gold[0] for q in train if q.gold}, context.settings.self_search.answer_words
        gold = {passage.id: passage for passage in context.corpus.passages() if passage.id in wanted}
        examples = [(q.text, worked_steps(q, gold.get(q.gold[0]) if q.gold else None, most)) for q in train]
        began = time.monotonic()
        losses = context.distributed.run_on_all(warm_start, examples, context.settings, out)
        done = {"key": key, "seconds": round(time.monotonic() - began, 1), "losses": losses}
        said = SelfSearchModel(out, context.settings)([SelfSearchRequest(question.text) for question in dev])
        write_json(out / DONE, done | {"dev": [each.text for each in said]})
    return read_json(out / DONE)


def _figures(
    before: Sequence[Parts], after: Sequence[Parts], dev: Sequence[Question], context: Context
) -> dict[str, Any]:
    """Each part of the reward after the warm start and after GRPO, and their paired difference."""
    settings = context.settings
    draws = resample(dev, settings.eval.resamples, settings.seed)
    first, second = (
        [{"reward": each.reward(settings.self_search.paper_share), **asdict(each)} for each in side]
        for side in (before, after)
    )
    figures = {}
    for name in first[0]:
        old, new = (np.array([row[name] for row in side]) for side in (first, second))
        sides = {"warm_start": old, "grpo": new, "gain": new - old}
        figures[name] = {side: asdict(interval(values, draws)) for side, values in sides.items()}
    return figures


def _choose_confidence(
    context: Context,
    dev: Sequence[Question],
    greedy: Sequence[SelfSearchOutput],
    sampled: Sequence[SelfSearchOutput],
    right: list[bool],
) -> dict[str, Any]:
    """By how well each tells right answers from wrong ones. With no right one on dev, the most wary is taken."""
    verify = None if context.settings.answer.choices else context.task.hooks.get("verify")
    rules = [
        fmean(v.score for v in judge(q.text, parse(said.text), verify)) for q, said in zip(dev, greedy, strict=True)
    ]
    if len(set(right)) < 2:
        return {"confidence": SIGNALS[0 if all(right) else -1], "auc": {}, "right": sum(right)}
    areas = {
        name: auc([confidence(name, *row) for row in zip(rules, greedy, sampled, strict=True)], right)
        for name in SIGNALS
    }
    return {"confidence": max(areas, key=areas.__getitem__), "auc": areas, "right": sum(right)}
