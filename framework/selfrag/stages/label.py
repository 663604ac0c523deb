"""The ``label`` stage: synthetic questions where a split has no real ones, and the teacher's labels for the critic."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from selfrag.domain.prompts import Prompts
from selfrag.files import read_rows, write_json, write_rows
from selfrag.labeling.cases import Labelled
from selfrag.labeling.human_labels import human_labels, imported_rows, labels_identity
from selfrag.models.loading import identity
from selfrag.progress import note
from selfrag.records import question_from_row
from selfrag.run import versions
from selfrag.run.components import Components
from selfrag.run.examples import answer_examples
from selfrag.run.folder import LABELS, RULES, SYNTHETIC_QUESTIONS
from selfrag.run.pins import learns_from_own_answers
from selfrag.run.stored_run import StoredRun
from selfrag.run.synthetic import synthesize
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, question_inputs
from selfrag.training.distributed import DistributedState


def _inputs(components: Components) -> Any:
    run, settings = components.run, components.run.settings
    return (
        question_inputs(run),
        stable(settings, "questions"),
        stable(settings, "teacher"),
        Prompts(run.task.domain.folder).digest if settings.teacher.model or settings.teacher.rubric else None,
        identity(settings.teacher.model),
        settings.generator.train and labels_identity(run.task),
        # Synthetic answers are whole sentences for such a generator, and spans for any other.
        *(["sentences"] if learns_from_own_answers(settings) else []),
        *versions.rounding(run),
    )


def _label(components: Components, out: Path, _: DistributedState) -> Metrics:
    from selfrag.labeling.teachers import open_teacher, teach

    run, settings = components.run, components.run.settings
    components.indexes.check_question_filters()
    human = human_labels(run.task) if settings.generator.train else []
    imported_rows(run.task)  # a fault in them should not wait for the critic's training
    if not (out / SYNTHETIC_QUESTIONS).exists():
        write_rows(
            out / SYNTHETIC_QUESTIONS,
            synthesize(components, run.synthetic_splits(), settings.questions.synthetic_count),
        )
    synthetic = [question_from_row(row) for row in read_rows(out / SYNTHETIC_QUESTIONS)]
    counts = dict(Counter(question.split for question in synthetic))
    if not settings.generator.train:
        return {"written_questions": counts}
    train = run.corpus.questions("train") or [question for question in synthetic if question.split == "train"]
    examples = answer_examples(components, run.sample(train, "train", settings.teacher.rows), "label")
    rows, groups = teach(examples, open_teacher(run.task), settings, run.task.hooks.get("verify"), human)
    rubric: Metrics = {}
    if settings.teacher.rubric and not settings.teacher.model:
        rows, rubric = _under_rubric(run, rows, out)
        for name, group in groups.items():
            tally = Counter(row.label for row in rows if not row.source)
            groups[name] = replace(group, labels={label: tally[label] for label in group.labels})
    write_rows(out / LABELS, rows)
    return {
        "labels": len(rows) - len(human),
        "people": dict(Counter(row.source for row in human if not row.held_out)),
        "written_questions": counts,
        "groups": {name: asdict(group) for name, group in groups.items()},
        **({"rubric": rubric} if rubric else {}),
    }


def _under_rubric(run: StoredRun, rows: list[Labelled], out: Path) -> tuple[list[Labelled], Metrics]:
    """Human labels stay as they are. Only the rules that changed a label are kept for the generator's rows."""
    from selfrag.labeling.rubric import added_examples, added_rules
    from selfrag.labeling.teachers import open_rubric

    prompts = Prompts(run.task.domain.folder)
    rubric, examples = open_rubric(added_rules(prompts), run.settings), added_examples(prompts)
    taught, human = [row for row in rows if not row.source], [row for row in rows if row.source]
    labels = rubric.apply([row.case for row in taught], [row.label for row in taught])
    for rule in rubric.changed:
        note(f'  "{rule.hypothesis}" gives {rule.label} to {rubric.changed[rule]} cases')
    write_json(out / RULES, list(rubric.changed))
    taught = [replace(row, label=label) for row, label in zip(taught, labels, strict=True)]
    metrics = {"rules": len(rubric.rules), "changed": rubric.changed.total(), "examples": len(examples)}
    return [*taught, *examples, *human], metrics if any(metrics.values()) else {}


def _summary(metrics: Metrics) -> str:
    if "labels" not in metrics:
        return "nothing to train"
    synthetic = sum(metrics["written_questions"].values())
    rubric = f", {metrics['rubric']['changed']} changed by the rubrics" if "rubric" in metrics else ""
    return f"{metrics['labels']:,} labels{rubric}" + (f"; {synthetic} synthetic questions" if synthetic else "")


_RECIPE = (
    "run.examples",
    "labeling.examples",
    "labeling.teachers",
    "labeling.rubric",
    "labeling.synthetic.questions",
    "labeling.synthetic.evidence",
)
STAGE = Stage("label", _label, _inputs, _summary, after=("index",), salt=2, revision=2, recipe=_RECIPE)
