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
from selfrag.files import fingerprint, read_json, write_json
from selfrag.metrics import auc
from selfrag.models.loading import identity
from selfrag.progress import note
from selfrag.records import Question
from selfrag.run.components import Components
from selfrag.run.integrity import find_damage
from selfrag.run.open import SELF_SEARCH_ANSWERING
from selfrag.run.stored_run import StoredRun
from selfrag.segments import SelfSearchOutput, SelfSearchRequest
from selfrag.self_search.confidence import SIGNALS, confidence
from selfrag.self_search.examples import worked_steps
from selfrag.self_search.rewards import Parts
from selfrag.self_search.rules import judge
from selfrag.self_search.steps import parse
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, question_inputs, training_inputs
from selfrag.training.distributed import DistributedState

DONE = "done.json"
_GRPO_SETTINGS = ("steps", "prompts", "rollouts", "rl_learning_rate", "temperature", "paper_share")


def _warm_start_key(run: StoredRun) -> str:
    settings = run.settings
    config = stable(settings, "self_search", exclude=(*SELF_SEARCH_ANSWERING, *_GRPO_SETTINGS))
    data = run.folder.finished("label").output, run.corpus.digest, settings.strategies.questions
    return fingerprint(
        question_inputs(run), data, config, identity(settings.self_search.model), training_inputs(settings)
    )


def _inputs(components: Components) -> Any:
    config = stable(components.run.settings, "self_search")
    return _warm_start_key(components.run), {name: config[name] for name in _GRPO_SETTINGS}


def _train(components: Components, out: Path, distributed: DistributedState) -> Metrics:
    from selfrag.inference.self_search import SelfSearchModel
    from selfrag.reporting.plots import plot_rewards
    from selfrag.training.grpo import forget_checkpoints, reinforce, rewarder

    run = components.run
    config = run.settings.self_search
    train = [question for question in run.questions("train", config.questions) if question.answers]
    dev = [question for question in run.domain_questions("dev", run.settings.strategies.questions) if question.answers]
    warm = _warm_start(run, train, dev, out / "warm", distributed)
    if not (out / DONE).is_file():
        began, steps = time.monotonic(), []
        if config.steps:
            steps = distributed.run_on_all(reinforce, train, run.task.domain.folder, run.settings, out / "warm", out)
        else:
            for path in (out / "warm").glob("adapter_*"):
                shutil.copyfile(path, out / path.name)
        write_json(out / DONE, {"seconds": round(time.monotonic() - began, 1), "steps": steps})
    forget_checkpoints(out)
    trained = read_json(out / DONE)
    plot_rewards(trained["steps"], out / "rewards.png")
    note("  recalling the dev questions")
    model = SelfSearchModel(out, run.settings)
    greedy, sampled = (model([SelfSearchRequest(question.text, seed=seed) for question in dev]) for seed in (None, 0))
    write_json(
        out / "dev.json", [{"question": q.text, **asdict(output)} for q, output in zip(dev, greedy, strict=True)]
    )
    parts = rewarder(run.task)
    before, after = (list(map(parts, dev, texts)) for texts in (warm["dev"], [output.text for output in greedy]))
    return {
        "questions": len(train),
        "dev_questions": len(dev),
        "seconds": {"warm_start": warm["seconds"], "grpo": trained["seconds"]},
        "dev": _reward_gains(before, after, dev, run),
        **_choose_confidence(run, dev, greedy, sampled, [each.correctness >= CORRECT for each in after]),
    }


def _warm_start(
    run: StoredRun, train: Sequence[Question], dev: Sequence[Question], out: Path, distributed: DistributedState
) -> Metrics:
    """Taken over from the run's last such stage where that had the same one, so that another reward costs only GRPO."""
    from selfrag.inference.self_search import SelfSearchModel
    from selfrag.training.warm_start import warm_start

    key, earlier = _warm_start_key(run), run.folder / "self_search" / "warm"
    is_reusable = (earlier / DONE).is_file() and not find_damage(run.folder, "self_search")
    if not out.exists() and is_reusable and read_json(earlier / DONE)["key"] == key:
        shutil.copytree(earlier, out.with_name(".warm"), dirs_exist_ok=True).rename(out)
    if not (out / DONE).is_file():
        out.mkdir(exist_ok=True)
        gold_ids, max_words = {q.gold[0] for q in train if q.gold}, run.settings.self_search.answer_words
        gold = {passage.id: passage for passage in run.corpus.passages() if passage.id in gold_ids}
        examples = [(q.text, worked_steps(q, gold.get(q.gold[0]) if q.gold else None, max_words)) for q in train]
        began = time.monotonic()
        losses = distributed.run_on_all(warm_start, examples, run.settings, out)
        done = {"key": key, "seconds": round(time.monotonic() - began, 1), "losses": losses}
        output = SelfSearchModel(out, run.settings)([SelfSearchRequest(question.text) for question in dev])
        write_json(out / DONE, done | {"dev": [each.text for each in output]})
    return read_json(out / DONE)


def _reward_gains(
    before: Sequence[Parts], after: Sequence[Parts], dev: Sequence[Question], run: StoredRun
) -> dict[str, Any]:
    """Each part of the reward after the warm start and after GRPO, and their paired difference."""
    settings = run.settings
    draws = resample(dev, settings.eval.resamples, settings.seed)
    first, second = (
        [{"reward": each.reward(settings.self_search.paper_share), **asdict(each)} for each in side]
        for side in (before, after)
    )
    gains = {}
    for name in first[0]:
        old, new = (np.array([row[name] for row in side]) for side in (first, second))
        sides = {"warm_start": old, "grpo": new, "gain": new - old}
        gains[name] = {side: asdict(interval(values, draws)) for side, values in sides.items()}
    return gains


def _choose_confidence(
    run: StoredRun,
    dev: Sequence[Question],
    greedy: Sequence[SelfSearchOutput],
    sampled: Sequence[SelfSearchOutput],
    right: list[bool],
) -> dict[str, Any]:
    """By how well each tells right answers from wrong ones. With no right one on dev, the most cautious is taken."""
    verify = None if run.settings.answer.choices else run.task.hooks.get("verify")
    rules = [
        fmean(v.score for v in judge(q.text, parse(output.text), verify)) for q, output in zip(dev, greedy, strict=True)
    ]
    if len(set(right)) < 2:
        return {"confidence": SIGNALS[0 if all(right) else -1], "auc": {}, "right": sum(right)}
    areas = {
        name: auc([confidence(name, *row) for row in zip(rules, greedy, sampled, strict=True)], right)
        for name in SIGNALS
    }
    return {"confidence": max(areas, key=areas.__getitem__), "auc": areas, "right": sum(right)}


def _summary(metrics: Metrics) -> str:
    before, after = (metrics["dev"]["reward"][side]["score"] for side in ("warm_start", "grpo"))
    return f"dev reward {before:.0f} to {after:.0f}; {metrics['right']} of {metrics['dev_questions']} right from memory"


STAGE = Stage(
    "self_search",
    _train,
    _inputs,
    _summary,
    after=("label",),
    recipe=("self_search.rewards", "training.grpo", "training.warm_start", "training.trainer"),
    is_enabled=lambda settings: settings.self_search.enabled,
)
