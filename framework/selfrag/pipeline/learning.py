"""The stages that train: ``label``, ``critic``, ``annotate`` and ``generator``."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag import tokens
from selfrag.corpus.sentences import load_nlp
from selfrag.files import read_json, read_rows, write_json, write_rows
from selfrag.labeling.annotate import annotate as annotate_drafts
from selfrag.labeling.cases import labelled_from_row
from selfrag.labeling.drafts import Draft, Drafter
from selfrag.labeling.synthetic import write_questions
from selfrag.labeling.teachers import open_teacher, teach
from selfrag.models.chat import open_chat
from selfrag.models.critic import Critic
from selfrag.pipeline.context import WRITTEN, Context
from selfrag.pipeline.pins import pin_once
from selfrag.records import Question, question_from_row
from selfrag.segments import annotated_from_row
from selfrag.training.critic import train_critic
from selfrag.training.generator import train_generator

LABELS = "labels.jsonl"
TEXTS = "texts.jsonl"
# Requests that need no search, for each domain question: the critic needs more of them than the generator.
EVIDENCE_FREE = {"label": 0.25, "annotate": 0.06}
MIN_EVIDENCE_FREE = 16


def label(context: Context, out: Path) -> dict[str, Any]:
    context.check_questions()
    if not (out / WRITTEN).exists():
        write_rows(out / WRITTEN, _written_questions(context))
    written = [question_from_row(row) for row in read_rows(out / WRITTEN)]
    train = context.corpus.questions("train") or [question for question in written if question.split == "train"]
    drafts = _drafts(context, context.capped(train, "train", context.settings.teacher.rows), "label")
    rows, groups = teach(drafts, open_teacher(context.task), context.settings, context.task.hooks.get("verify"))
    write_rows(out / LABELS, rows)
    return {
        "labels": len(rows),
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
    judge = Critic(context.folder / "critic", settings.critic, settings.device)
    drafts = _drafts(context, questions, "annotate")
    closed = settings.answer.style == "closed"
    rows = annotate_drafts(drafts, judge, settings.annotate.negatives, closed, context.rng("negatives"))
    released = {"input": "", "dataset_name": context.task.data_name}
    write_rows(out / TEXTS, ({**asdict(row), **released, "output": row.wire()} for row in rows))
    counts = Counter(token for row in rows for s in row.steps for token in (s.mode, s.relevance, s.written_support))
    counts.update(row.utility for row in rows)
    return {
        "questions": len(questions),
        "texts": len(rows),
        "tokens": {token: counts[token] for names in tokens.GROUPS.values() for token in names},
    }


def generator(context: Context, out: Path) -> dict[str, Any]:
    rows = [annotated_from_row(row) for row in read_rows(context.folder / "annotate" / TEXTS)]
    return asdict(train_generator(rows, context.settings, out))


def _drafts(context: Context, questions: Sequence[Question], stage: str) -> list[Draft]:
    wanted = {key for question in questions for key in question.gold}
    gold = {passage.id: passage for passage in context.corpus.passages() if passage.id in wanted}
    # Hard negatives come from the first-stage search; reranking them would cost more than the training.
    retriever, nlp = context.retriever(rerank=False), load_nlp(context.task.hooks)
    drafter = Drafter(retriever, gold, context.settings.answer, nlp, context.rng(stage))
    return drafter.drafts(questions, max(round(EVIDENCE_FREE[stage] * len(questions)), MIN_EVIDENCE_FREE))


def _written_questions(context: Context) -> list[Question]:
    settings, corpus = context.settings, context.corpus
    if not (empty := context.splits_to_write()):
        return []
    seen = [question for split in ("train", "dev") for question in corpus.questions(split)]
    lengths = [len(question.answers[0].split()) for question in seen if question.answers]
    teacher = settings.teacher
    if teacher.url:
        chat = open_chat(teacher.model, teacher.url, settings.device)
    else:
        writer = pin_once("questions.writer", settings.questions.writer, context.manifest["models"])
        chat = open_chat(writer, "", settings.device)
    return write_questions(corpus.passages(), empty, lengths, chat, load_nlp(context.task.hooks), settings)
