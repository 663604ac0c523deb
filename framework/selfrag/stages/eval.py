"""The ``eval`` stage: the model and its baselines on test."""

from pathlib import Path
from typing import Any

from selfrag.domain.scorer import Scorer
from selfrag.files import write_rows
from selfrag.run.components import Components
from selfrag.run.folder import FINETUNED, PREDICTIONS
from selfrag.run.open import JUDGING
from selfrag.run.presets import Presets
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage
from selfrag.stages.tune import tune_inputs
from selfrag.training.distributed import DistributedState


def _inputs(components: Components) -> Any:
    run, presets = components.run, Presets(components.run)
    weights = stable(run.settings.model_copy(update={"decoding": presets[None].weights}), "decoding")
    if search := presets[None].search:
        weights |= {"search": search}
    finetuned = sorted(path.name for path in (run.folder / FINETUNED).glob("*"))
    # Where errors have a cost, the grader's judge has a part in setting up the baselines.
    ignored = ("timed",) if run.settings.tune.wrong_cost else JUDGING
    return tune_inputs(components), stable(run.settings, "eval", exclude=ignored), presets.default, weights, finetuned


def _evaluate(components: Components, out: Path, _: DistributedState) -> Metrics:
    from selfrag.reporting.plots import plot_risk_coverage
    from selfrag.run.comparison import Comparison

    run, presets = components.run, Presets(components.run)
    comparison = Comparison(components, run.questions("test"), presets[None].search)
    comparison.add_baselines()
    if comparison.has_finetuned():
        comparison.add_finetuned()
    decoder = components.decoder(comparison.retriever)
    comparison.add_self_rag("self-rag", decoder, presets["paper"])
    comparison.add_self_rag("self-rag-tuned", decoder, presets[None])
    components.models.unload()  # frees the generator before the judge loads
    texts = {name: system.texts for name, system in comparison.systems.items()}
    tuned, scorer = comparison.systems["self-rag-tuned"], Scorer.of(run.task)
    rows = (
        {
            "id": question.id,
            "question": question.text,
            "gold": question.answers,
            "answers": {name: answers[index] for name, answers in texts.items()},
            "grades": {name: grades[index] for name, grades in comparison.graded.grades.items()},
            "filter": question.filter,
            "confidence": tuned.predictions[index].confidence,
            "score": scorer.score(texts["self-rag-tuned"][index], question),
            "cited": list({p.heading or p.doc: 0 for _, passages in tuned.predictions[index].claims for p in passages}),
        }
        for index, question in enumerate(comparison.questions)
    )
    write_rows(out / PREDICTIONS, rows)
    results = {**comparison.metrics(), "preset": presets.default, "params": presets.params[presets.default]}
    results |= run.test_origin()
    plot_risk_coverage(results, out / "risk-coverage.png")
    return results


def _summary(metrics: Metrics) -> str:
    kind = "synthetic test" if metrics["synthetic"] else "test"
    return f"{metrics['n'] + metrics['unanswerable']} {kind} questions; 95% intervals below"


STAGE = Stage("eval", _evaluate, _inputs, _summary, after=("index", "label", "generator", "tune"), salt=4, revision=2)
