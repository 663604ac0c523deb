"""Everything that can be found wrong with a domain before any training."""

from dataclasses import dataclass

from selfrag.corpus.sentences import load_nlp
from selfrag.domain.plugin import Task
from selfrag.domain.prompts import Prompts
from selfrag.errors import SelfRAGError
from selfrag.evaluation.recall import Recall, recall
from selfrag.pipeline.context import Context
from selfrag.pipeline.lookup import indexed
from selfrag.pipeline.pins import pinned
from selfrag.progress import note
from selfrag.records import SPLITS, Split

RECALL_QUESTIONS = 100


@dataclass(frozen=True)
class Findings:
    """``errors`` would stop a run or spoil its figures. A run goes on past ``warnings``."""

    errors: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    documents: int = 0
    passages: int = 0
    questions: dict[str, int] | None = None
    recall: dict[str, Recall] | None = None
    minutes: float | None = None


def check_task(task: Task) -> Findings:
    errors = list(Prompts(task.domain.folder).problems())
    try:
        with indexed(task) as context:
            return _examine(context, errors)
    except SelfRAGError as error:
        return Findings((*errors, str(error)))


def _examine(context: Context, errors: list[str]) -> Findings:
    from selfrag.labeling.synthetic import choose_spans
    from selfrag.pipeline.estimate import estimate_seconds

    report = context.corpus.report
    errors += report.overlap
    found = minutes = None
    try:
        pinned(context.settings, {}, training=True)
        empty = context.splits_to_write()
        # Test is only reported, so it has no part in a figure that users act on.
        open_splits: list[Split] = [split for split in SPLITS if split not in (*empty, "test")]
        context.check_questions()
        if empty:
            choose_spans(context.corpus.passages(), [], load_nlp(context.task.hooks), context.settings)
        asked = [question for split in reversed(open_splits) for question in context.questions(split)]
        note("measuring recall")
        found = recall(context.retriever(), [question for question in asked if question.answers][:RECALL_QUESTIONS])
        minutes = estimate_seconds(context) / 60
    except SelfRAGError as error:
        errors.append(str(error))
    warnings = (*report.skipped, *report.unresolved)
    return Findings(tuple(errors), warnings, report.documents, report.passages, report.questions, found, minutes)
