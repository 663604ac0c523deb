"""The ``generator`` stage: LoRA on the annotated texts, and listwise on the generator's own candidates."""

import shutil
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from selfrag.domain.scorer import Scorer
from selfrag.files import file_sha256, fingerprint, read_json, read_rows, write_json
from selfrag.models.loading import identity
from selfrag.progress import note
from selfrag.run import versions
from selfrag.run.candidate_lists import own_answers
from selfrag.run.components import Components
from selfrag.run.folder import TRAINING_TEXTS
from selfrag.run.pins import learns_from_own_answers
from selfrag.segments import Annotated, Contradicting, annotated_from_row
from selfrag.settings.fingerprints import stable
from selfrag.stages.annotate import labelling_arguments
from selfrag.stages.stage import Metrics, Stage, training_inputs
from selfrag.training.distributed import DistributedState

WARM_START, REPORT = "warm-start", "report.json"
WRITING_COST = 1 / 3  # a forward pass, as a share of a training step's


def _inputs(components: Components) -> Any:
    settings, digest = components.run.settings, components.indexes.facts_digest
    extra: tuple[Any, ...] = (digest, stable(settings, "facts")) if digest and settings.facts.loss_weight else ()
    if learns_from_own_answers(settings):
        extra = (stable(settings, "reflection"),)
    if settings.listwise.weight:
        extra += stable(settings, "listwise"), versions.search(components.run), settings.decoding.k
    model = stable(settings, "generator"), identity(settings.generator.model)
    return *model, settings.decoding.max_new_tokens, training_inputs(settings), *extra


def _train(components: Components, out: Path, distributed: DistributedState) -> Metrics:
    from selfrag.models.generator_files import adopt
    from selfrag.training.generator import train_generator
    from selfrag.training.reflection import train_reflection

    run, settings = components.run, components.run.settings
    if not settings.generator.train:
        return {"family": adopt(out, settings.generator.model, settings.generator.max_tokens)}
    rows = [annotated_from_row(row) for row in read_rows(run.folder / "annotate" / TRAINING_TEXTS)]
    if learns_from_own_answers(settings):
        return asdict(distributed.run_on_all(train_reflection, rows, settings, out))
    against_facts = components.indexes.facts_digest and settings.facts.loss_weight
    wrong = _contradicting(components, rows) if against_facts else []
    if settings.listwise.weight:
        metrics = _train_the_choice(components, rows, wrong, out, distributed)
    else:
        metrics = asdict(distributed.run_on_all(partial(train_generator, wrong=wrong), rows, settings, out))
    return metrics | ({"contradicting": len(wrong)} if against_facts else {})


def _train_the_choice(
    components: Components, rows: list[Annotated], wrong: list[Contradicting], out: Path, distributed: DistributedState
) -> Metrics:
    """A warm start on the gold answers; its candidates, labelled; and a second pass, with each question's together."""
    from selfrag.training.annotate import annotate_own_answers, write_sharded
    from selfrag.training.generator import train_generator

    run, settings, warm = components.run, components.run.settings, out / WARM_START
    questions = run.questions("train", min(settings.listwise.questions, settings.annotate.questions))
    listed = {question.text for question in questions}
    # A list takes the place of its question's hard negatives, which have no text.
    rows = [row for row in rows if row.instruction not in listed or row.is_gate or row.steps[0].text]
    if not (warm / REPORT).exists():
        warm.mkdir(exist_ok=True)
        write_json(warm / REPORT, distributed.run_on_all(partial(train_generator, wrong=wrong), rows, settings, warm))
    version = fingerprint(file_sha256(warm / "adapter_model.safetensors"), settings.decoding.max_new_tokens)
    write, scorer = partial(distributed.run_on_all, partial(write_sharded, warm, settings)), Scorer.of(run.task)
    answers = own_answers(components, questions, write, version, rows)
    answers = [replace(each, quality=scorer.score(each.whole, each.question)) for each in answers]
    arguments = labelling_arguments(run, "candidates")
    candidates, sources = distributed.run_on_all(annotate_own_answers, answers, [], *arguments)
    # Every other request for the gate comes along, or the gate would drift.
    again = [row for row in rows if row.instruction in listed] + [
        row for row in rows if row.is_gate and row.instruction not in listed
    ][::2]
    wrong = [each for each in wrong if each.instruction in listed]
    train = partial(train_generator, wrong=wrong, candidates=candidates, start=warm, answers=rows)
    first, second = read_json(warm / REPORT), distributed.run_on_all(train, again, settings, out)
    shutil.rmtree(warm)
    return first | {
        "steps": first["steps"] + second.steps,
        "tokens": first["tokens"] + second.tokens + round(WRITING_COST * (second.tokens - second.text_tokens)),
        "listwise": {"questions": len(questions), "candidates": len(answers), **asdict(second), **asdict(sources)},
    }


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
    kept += f"; {metrics['listwise']['candidates']:,} candidates ranked" if "listwise" in metrics else ""
    return f"{metrics['steps']} steps, loss {metrics['first_loss']:.2f} to {metrics['last_loss']:.2f}{kept}"


_RECIPE = (
    "training.generator",
    "training.trainer",
    "models.prompt_format",
    "facts.negatives",
    "training.reflection",
    "training.linear_probe",
    "training.listwise",
    "training.changed_words",
    "training.text_examples",
    "run.candidate_lists",
)
STAGE = Stage("generator", _train, _inputs, _summary, after=("annotate",), recipe=_RECIPE)
