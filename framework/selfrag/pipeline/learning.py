"""The stages that train: ``label``, ``critic``, ``annotate`` and ``generator``."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag import tokens
from selfrag.corpus.sentences import load_nlp
from selfrag.files import read_json, read_rows, write_json, write_rows
from selfrag.labeling.annotate import Outranked
from selfrag.labeling.annotate import annotate as annotate_drafts
from selfrag.labeling.cases import labelled_from_row
from selfrag.labeling.people import imported_rows, people_labels
from selfrag.labeling.synthetic import write_questions
from selfrag.labeling.teachers import open_teacher, teach
from selfrag.models.critic import Critic
from selfrag.models.replies import RememberingChat
from selfrag.pipeline.context import LABELS, TEXTS, WRITTEN, Context
from selfrag.pipeline.drafting import drafts_of
from selfrag.pipeline.pins import pin_once
from selfrag.records import Question, question_from_row
from selfrag.released import generator_row
from selfrag.segments import annotated_from_row
from selfrag.training.critic import train_critic
from selfrag.training.generator import train_generator


def label(context: Context, out: Path) -> dict[str, Any]:
    context.check_questions()
    people = people_labels(context.task)
    imported_rows(context.task)  # a fault in them should not wait for the critic's training
    if not (out / WRITTEN).exists():
        write_rows(out / WRITTEN, _written_questions(context))
    written = [question_from_row(row) for row in read_rows(out / WRITTEN)]
    train = context.corpus.questions("train") or [question for question in written if question.split == "train"]
    drafts = drafts_of(context, context.capped(train, "train", context.settings.teacher.rows), "label")
    rows, groups = teach(drafts, open_teacher(context.task), context.settings, context.task.hooks.get("verify"), people)
    write_rows(out / LABELS, rows)
    return {
        "labels": len(rows) - len(people),
        "people": dict(Counter(row.source for row in people if not row.held_out)),
        "written_questions": dict(Counter(question.split for question in written)),
        "groups": {name: asdict(group) for name, group in groups.items()},
    }


def critic(context: Context, out: Path) -> dict[str, Any]:
    rows = [labelled_from_row(row) for row in read_rows(context.folder / "label" / LABELS)]
    for group in tokens.GROUPS:
        if not (out / group / "agreement.json").exists():
            agreement = train_critic(group, [r for r in rows if r.case.group == group], context.settings, out / group)
            write_json(out / group / "agreement.json", agreement)
    return {group: read_json(out / group / "agreement.json") for group in tokens.GROUPS}


def annotate(context: Context, out: Path) -> dict[str, Any]:
    settings = context.settings
    questions = context.questions("train", settings.annotate.questions)
    drafts = drafts_of(context, questions, "annotate")
    closed = settings.answer.style == "closed"
    judge = Outranked(
        Critic(context.folder / "critic", settings.critic, settings.device), closed, settings.annotate.gold
    )
    rows = annotate_drafts(drafts, judge, settings.annotate.negatives, closed, context.rng("negatives"))
    rows += (imported := imported_rows(context.task))
    write_rows(out / TEXTS, ({**generator_row(row, context.task.data_name), **asdict(row)} for row in rows))
    counts = Counter(token for row in rows for s in row.steps for token in (s.mode, s.relevance, s.written_support))
    counts.update(row.utility for row in rows)
    return {
        "questions": len(questions),
        "texts": len(rows),
        "imported": len(imported),
        "verdicts": dict(judge.counts),
        "tokens": {token: counts[token] for names in tokens.GROUPS.values() for token in names},
    }


def generator(context: Context, out: Path) -> dict[str, Any]:
    rows = [annotated_from_row(row) for row in read_rows(context.folder / "annotate" / TEXTS)]
    return asdict(train_generator(rows, context.settings, out))


def _written_questions(context: Context) -> list[Question]:
    settings, corpus = context.settings, context.corpus
    if not (empty := context.splits_to_write()):
        return []
    seen = [question for split in ("train", "dev") for question in corpus.questions(split)]
    lengths = [len(question.answers[0].split()) for question in seen if question.answers]
    teacher = settings.teacher
    if teacher.url or not settings.questions.synthetic_count:
        chat = RememberingChat(teacher.model, teacher.url, settings.device)
    else:
        writer = pin_once("questions.writer", settings.questions.writer, context.manifest["models"])
        chat = RememberingChat(writer, "", settings.device)
    nlp, retriever = load_nlp(context.task.hooks), context.retriever(rerank=False)
    return write_questions(corpus.passages(), empty, lengths, chat, nlp, retriever, settings)
