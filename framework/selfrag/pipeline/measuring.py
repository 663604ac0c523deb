"""The stages that measure: ``tune`` on dev, and ``eval`` on test."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.decoding.protocols import Retriever
from selfrag.evaluation.baselines import Baselines
from selfrag.evaluation.compare import System, compare, majority
from selfrag.evaluation.recall import recall
from selfrag.evaluation.scoring import Prediction, Scorer, choose_threshold
from selfrag.files import fingerprint, write_json, write_rows
from selfrag.models.backbone import Backbone
from selfrag.pipeline.context import Context
from selfrag.records import Query, Question
from selfrag.tuning.objectives import Bench
from selfrag.tuning.presets import choose_presets
from selfrag.tuning.store import storing
from selfrag.tuning.study import anchors, run_study

STUDIES = "studies.sqlite3"


def tune(context: Context, out: Path) -> dict[str, Any]:
    settings, own = context.settings, context.settings.tune
    dev = context.questions("dev", own.questions)
    bench = Bench(context.stored()[0], dev, Scorer.of(context.task))
    # The name leaves out the number of trials, so that asking for more continues the study.
    outputs = context.search_version(), context.folder.finished("generator").output
    inputs = dev, settings.answer, settings.decoding, own.objectives, settings.seed
    name = f"weights-{fingerprint(outputs, inputs)}"
    count = max(own.trials, len(anchors(settings.decoding)))
    with storing(context.folder / STUDIES):
        trials = run_study(
            context.folder / STUDIES, name, bench, settings.decoding, own.objectives, count, settings.seed
        )
    presets, choice = choose_presets(trials, bench, settings)
    front = [{"params": trial.params, "objectives": trial.objectives} for trial in trials if trial.on_front]
    write_json(out / "front.json", front)
    return {
        "study": name,
        "trials": len(trials),
        "questions": len(dev),
        "synthetic": dev[0].synthetic,
        "front": len(front),
        "presets": presets,
        "dev": {"configured": bench.measure(settings.decoding).objectives, "accurate": trials[choice.trial].objectives},
        "out_of_bag": {"searched": choice.searched, "anchored": choice.anchored},
    }


def evaluate(context: Context, out: Path) -> dict[str, Any]:
    settings, scorer = context.settings, Scorer.of(context.task)
    dev, test = context.questions("dev", settings.tune.questions), context.questions("test")
    adapted, retriever = _self_rag_systems(context, test)
    own = settings.generator
    base = Backbone.load(own.model, settings.device, own.max_tokens, settings.eval.max_new_tokens)
    baselines = Baselines(base, retriever, scorer, settings)
    recipes = {"closed-book": baselines.choose(dev, [0]), "rag": baselines.choose(dev, settings.eval.rag_k)}
    systems = {name: System(baselines.predict(recipe, test), recipe.threshold) for name, recipe in recipes.items()}
    if settings.answer.style == "closed":
        systems["majority"] = majority(context.questions("train"), test)
    else:
        threshold = None
        if not all(question.answers for question in dev):
            threshold, _ = choose_threshold(baselines.top_passage(dev), dev, scorer, settings.tune.min_coverage)
        systems["top-passage"] = System(baselines.top_passage(test), threshold)
    systems |= adapted
    texts = {name: system.texts for name, system in systems.items()}
    write_rows(
        out / "predictions.jsonl",
        (
            {"id": q.id, "question": q.text, "gold": q.answers, "answers": {name: texts[name][i] for name in texts}}
            for i, q in enumerate(test)
        ),
    )
    return {
        **compare(systems, test, scorer, settings),
        "preset": settings.tune.preset,
        "baselines": {name: asdict(recipe) for name, recipe in recipes.items()},
        "baselines_on_dev": baselines.dev_scores,
        "recall": {level: asdict(found) for level, found in recall(retriever, test).items()},
    }


def _self_rag_systems(context: Context, test: Sequence[Question]) -> tuple[dict[str, System], Retriever]:
    """Apart from ``evaluate``, so that the adapted model is freed before the base model loads."""
    decoder, retriever = context.stored()
    presets = context.folder.finished("tune").metrics["presets"]
    queries = [Query(question.text, question.filter) for question in test]
    systems = {}
    for name, preset in (("self-rag", "paper"), ("self-rag-tuned", context.settings.tune.preset)):
        weights = context.settings.decoding.model_copy(update={**presets[preset], "abstain_below": 0.0})
        predictions = [Prediction.of(result.answer) for result in decoder.decode(queries, weights)]
        systems[name] = System(predictions, presets[preset]["abstain_below"])
    return systems, retriever
