"""The ``generator`` stage: LoRA on the annotated texts."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from selfrag.files import read_rows
from selfrag.models.loading import identity
from selfrag.progress import note
from selfrag.run.components import Components
from selfrag.run.folder import TRAINING_TEXTS
from selfrag.run.pins import learns_from_own_answers
from selfrag.segments import Annotated, Contradicting, annotated_from_row
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, training_inputs
from selfrag.training.distributed import DistributedState


def _inputs(components: Components) -> Any:
    settings, digest = components.run.settings, components.indexes.facts_digest
    extra: tuple[Any, ...] = (digest, stable(settings, "facts")) if digest and settings.facts.loss_weight else ()
    if learns_from_own_answers(settings):
        extra = (stable(settings, "reflection"),)
    model = stable(settings, "generator"), identity(settings.generator.model)
    return *model, settings.decoding.max_new_tokens, training_inputs(settings), *extra


def _train(components: Components, out: Path, distributed: DistributedState) -> Metrics:
    from selfrag.models.adapter import adopt
    from selfrag.training.generator import train_generator
    from selfrag.training.reflection import train_reflection

    run, settings = components.run, components.run.settings
    if not settings.generator.train:
        return {"family": adopt(out, settings.generator.model, settings.generator.max_tokens)}
    rows = [annotated_from_row(row) for row in read_rows(run.folder / "annotate" / TRAINING_TEXTS)]
    if learns_from_own_answers(settings):
        return asdict(distributed.run_on_all(train_reflection, rows, settings, out))
    if not (components.indexes.facts_digest and settings.facts.loss_weight):
        return asdict(distributed.run_on_all(train_generator, rows, settings, out))
    wrong = _contradicting(components, rows)
    report = distributed.run_on_all(partial(train_generator, wrong=wrong), rows, settings, out)
    return {**asdict(report), "contradicting": len(wrong)}


def _contradicting(components: Components, rows: list[Annotated]) -> list[Contradicting]:
    """A fact whose source is a document of dev or test stays out of training, as that document's questions do."""
    from selfrag.facts.negatives import contradicting_answers

    run = components.run
    trained = {question.doc for question in run.questions("train")}
    held_out = {
        q.doc for split in ("dev", "test") for q in run.domain_questions(split) if q.doc and q.doc not in trained
    }
    verifier = replace(components.verifier(), withheld=frozenset(held_out))
    note("  finding answers that contradict the facts")
    return contradicting_answers(rows, components.indexes.retriever(rerank=False), verifier, run.rng("contradicting"))


def _summary(metrics: Metrics) -> str:
    if "steps" not in metrics:
        return "nothing to train"
    kept = f"; {metrics['text_kept']:.1f}% of the base model's tokens kept" if "text_kept" in metrics else ""
    return f"{metrics['steps']} steps, loss {metrics['first_loss']:.2f} to {metrics['last_loss']:.2f}{kept}"


_RECIPE = (
    "training.generator",
    "training.trainer",
    "models.prompt_format",
    "facts.negatives",
    "training.reflection",
    "training.linear_probe",
)
STAGE = Stage("generator", _train, _inputs, _summary, after=("annotate",), recipe=_RECIPE)
