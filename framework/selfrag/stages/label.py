"""The ``label`` stage: synthetic questions where a split has no real ones, and the teacher's labels for the critic."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.domain.prompts import Prompts
from selfrag.files import read_rows, write_rows
from selfrag.labeling.human_labels import human_labels, imported_rows, labels_identity
from selfrag.models.loading import identity
from selfrag.records import Question, question_from_row
from selfrag.run.components import Components
from selfrag.run.examples import answer_examples
from selfrag.run.folder import LABELS, SYNTHETIC_QUESTIONS
from selfrag.run.pins import pin_once
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, question_inputs
from selfrag.training.distributed import DistributedState


def _inputs(components: Components) -> Any:
    run, settings = components.run, components.run.settings
    return (
        question_inputs(run),
        stable(settings, "questions"),
        stable(settings, "teacher"),
        Prompts(run.task.domain.folder).digest if settings.teacher.model else None,
        identity(settings.teacher.model),
        settings.generator.train and labels_identity(run.task),
    )


def _label(components: Components, out: Path, _: DistributedState) -> Metrics:
    from selfrag.labeling.teachers import open_teacher, teach

    run, settings = components.run, components.run.settings
    components.indexes.check_question_filters()
    human = human_labels(run.task) if settings.generator.train else []
    imported_rows(run.task)  # a fault in them should not wait for the critic's training
    if not (out / SYNTHETIC_QUESTIONS).exists():
        write_rows(out / SYNTHETIC_QUESTIONS, _synthesize(components))
    synthetic = [question_from_row(row) for row in read_rows(out / SYNTHETIC_QUESTIONS)]
    counts = dict(Counter(question.split for question in synthetic))
    if not settings.generator.train:
        return {"written_questions": counts}
    train = run.corpus.questions("train") or [question for question in synthetic if question.split == "train"]
    examples = answer_examples(components, run.sample(train, "train", settings.teacher.rows), "label")
    rows, groups = teach(examples, open_teacher(run.task), settings, run.task.hooks.get("verify"), human)
    write_rows(out / LABELS, rows)
    return {
        "labels": len(rows) - len(human),
        "people": dict(Counter(row.source for row in human if not row.held_out)),
        "written_questions": counts,
        "groups": {name: asdict(group) for name, group in groups.items()},
    }


def _synthesize(components: Components) -> list[Question]:
    from selfrag.labeling.synthetic.questions import synthesize_questions
    from selfrag.models.chat_cache import CachedChat

    run, settings, corpus = components.run, components.run.settings, components.run.corpus
    if not (splits := run.synthetic_splits()):
        return []
    real = [question for split in ("train", "dev") for question in corpus.questions(split)]
    lengths = [len(question.answers[0].split()) for question in real if question.answers]
    teacher = settings.teacher
    if teacher.url or not settings.questions.synthetic_count:
        chat = CachedChat(teacher.model, teacher.url, settings.device)
    else:
        chat = CachedChat(
            pin_once("questions.writer", settings.questions.writer, run.manifest.models), "", settings.device
        )
    nlp, retriever = load_nlp(run.task.hooks), components.indexes.retriever(rerank=False)
    return synthesize_questions(corpus.passages(), splits, lengths, chat, nlp, retriever, settings)


def _summary(metrics: Metrics) -> str:
    if "labels" not in metrics:
        return "nothing to train"
    synthetic = sum(metrics["written_questions"].values())
    return f"{metrics['labels']:,} labels" + (f"; {synthetic} synthetic questions" if synthetic else "")


_RECIPE = ("run.examples", "labeling.examples", "labeling.teachers", "labeling.synthetic.questions")
STAGE = Stage("label", _label, _inputs, _summary, after=("index",), salt=2, revision=2, recipe=_RECIPE)
