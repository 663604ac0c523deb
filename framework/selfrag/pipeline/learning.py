"""The stages that train: ``label``, ``critic``, ``annotate`` and ``generator``."""

from collections import Counter
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from selfrag import tokens
from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.facts.negatives import contradicting_answers
from selfrag.files import read_json, read_rows, write_json, write_rows
from selfrag.labeling.cases import labelled_from_row
from selfrag.labeling.human_labels import human_labels, imported_rows
from selfrag.labeling.synthetic.questions import synthesize_questions
from selfrag.labeling.teachers import open_teacher, teach
from selfrag.models.adapter import adopt
from selfrag.models.chat_cache import CachedChat
from selfrag.pipeline.context import LABELS, TEXTS, WRITTEN, Context
from selfrag.pipeline.drafting import drafts_of, everyday_drafts
from selfrag.pipeline.pins import pin_once
from selfrag.progress import note
from selfrag.records import Question, question_from_row
from selfrag.released import generator_row
from selfrag.segments import Annotated, Contradicting, annotated_from_row
from selfrag.training.annotate import annotate_drafts
from selfrag.training.critic import train_critic
from selfrag.training.generator import train_generator


def label(context: Context, out: Path) -> dict[str, Any]:
    context.check_questions()
    trains = context.settings.generator.train
    people = human_labels(context.task) if trains else []
    imported_rows(context.task)  # a fault in them should not wait for the critic's training
    if not (out / WRITTEN).exists():
        write_rows(out / WRITTEN, _written_questions(context))
    written = [question_from_row(row) for row in read_rows(out / WRITTEN)]
    counts = dict(Counter(question.split for question in written))
    if not trains:
        return {"written_questions": counts}
    train = context.corpus.questions("train") or [question for question in written if question.split == "train"]
    drafts = drafts_of(context, context.capped(train, "train", context.settings.teacher.rows), "label")
    rows, groups = teach(drafts, open_teacher(context.task), context.settings, context.task.hooks.get("verify"), people)
    write_rows(out / LABELS, rows)
    return {
        "labels": len(rows) - len(people),
        "people": dict(Counter(row.source for row in people if not row.held_out)),
        "written_questions": counts,
        "groups": {name: asdict(group) for name, group in groups.items()},
    }


def critic(context: Context, out: Path) -> dict[str, Any]:
    if not context.settings.generator.train:
        return {}
    rows = [labelled_from_row(row) for row in read_rows(context.folder / "label" / LABELS)]
    for group in tokens.GROUPS:
        if not (out / group / "agreement.json").exists():
            own = [row for row in rows if row.case.group == group]
            agreement = context.distributed.run_on_all(train_critic, group, own, context.settings, out)
            write_json(out / group / "agreement.json", agreement)
    return {group: read_json(out / group / "agreement.json") for group in tokens.GROUPS}


def annotate(context: Context, out: Path) -> dict[str, Any]:
    settings = context.settings
    if not settings.generator.train:
        return {}
    questions = context.questions("train", settings.annotate.questions)
    drafts = drafts_of(context, questions, "annotate")
    drafts += everyday_drafts(context, drafts)
    critic_folder, rng = context.folder / "critic", context.rng("negatives")
    rows, verdicts = context.distributed.run_on_all(annotate_drafts, drafts, settings, critic_folder, rng)
    rows += (imported := imported_rows(context.task))
    write_rows(out / TEXTS, ({**generator_row(row, context.task.data_name), **asdict(row)} for row in rows))
    counts = Counter(token for row in rows for s in row.steps for token in (s.mode, s.relevance, s.written_support))
    counts.update(row.utility for row in rows)
    return {
        "questions": len(questions),
        "texts": len(rows),
        "imported": len(imported),
        "verdicts": dict(verdicts),
        "tokens": {token: counts[token] for names in tokens.GROUPS.values() for token in names},
    }


def generator(context: Context, out: Path) -> dict[str, Any]:
    if not (own := context.settings.generator).train:
        return {"family": adopt(out, own.model, own.max_tokens)}
    rows = [annotated_from_row(row) for row in read_rows(context.folder / "annotate" / TEXTS)]
    if not (context.facts_digest and context.settings.facts.loss_weight):
        return asdict(context.distributed.run_on_all(train_generator, rows, context.settings, out))
    wrong = _contradicting(context, rows)
    report = context.distributed.run_on_all(partial(train_generator, wrong=wrong), rows, context.settings, out)
    return {**asdict(report), "contradicting": len(wrong)}


def _contradicting(context: Context, rows: list[Annotated]) -> list[Contradicting]:
    """A fact whose source is a document of dev or test stays out of training, as that document's questions do."""
    trained = {question.doc for question in context.questions("train")}
    held_out = {q.doc for split in ("dev", "test") for q in context.questions(split) if q.doc and q.doc not in trained}
    verifier = replace(context.verifier(), withheld=frozenset(held_out))
    note("  finding answers that contradict the facts")
    return contradicting_answers(rows, context.retriever(rerank=False), verifier, context.rng("contradicting"))


def _written_questions(context: Context) -> list[Question]:
    settings, corpus = context.settings, context.corpus
    if not (empty := context.splits_to_write()):
        return []
    seen = [question for split in ("train", "dev") for question in corpus.questions(split)]
    lengths = [len(question.answers[0].split()) for question in seen if question.answers]
    teacher = settings.teacher
    if teacher.url or not settings.questions.synthetic_count:
        chat = CachedChat(teacher.model, teacher.url, settings.device)
    else:
        writer = pin_once("questions.writer", settings.questions.writer, context.manifest["models"])
        chat = CachedChat(writer, "", settings.device)
    nlp, retriever = load_nlp(context.task.hooks), context.retriever(rerank=False)
    return synthesize_questions(corpus.passages(), empty, lengths, chat, nlp, retriever, settings)
