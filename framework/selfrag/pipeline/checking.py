"""Everything that can be found wrong with a domain before any training."""

from dataclasses import dataclass
from itertools import islice

from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.domain.plugin import Task
from selfrag.domain.prompts import Prompts
from selfrag.domain.scorer import Scorer
from selfrag.errors import SelfRAGError
from selfrag.evaluation.recall import Recall, recall
from selfrag.labeling.human_labels import human_labels, imported_rows
from selfrag.pipeline.context import Context
from selfrag.pipeline.fact_checking import check_facts
from selfrag.pipeline.lookup import indexed
from selfrag.pipeline.pins import pinned
from selfrag.progress import note
from selfrag.records import SPLITS, Question, Split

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
    teacher_reads_prompts: bool = False
    teacher_tokens: int | None = None
    trains: bool = True
    facts: int = 0
    contradictions: tuple[str, ...] = ()


def check_task(task: Task) -> Findings:
    errors = list(Prompts(task.domain.folder).problems())
    try:
        with indexed(task) as context:
            return _examine(context, errors)
    except SelfRAGError as error:
        return Findings((*errors, str(error)))


def _examine(context: Context, errors: list[str]) -> Findings:
    from selfrag.labeling.synthetic.questions import choose_answers
    from selfrag.pipeline.estimate import estimate_seconds
    from selfrag.pipeline.previewing import teacher_tokens

    report = context.corpus.report
    errors += report.overlap
    found = minutes = tokens = None
    trains = context.settings.generator.train
    prompted = trains and bool(context.settings.teacher.model)
    facts, contradictions = 0, list[str]()
    try:
        _try_hooks(context)
        facts, contradictions = check_facts(context)
        pinned(context.settings, {}, training=True)
        empty = context.splits_to_write()
        # Test is only reported, so it has no part in a figure that users act on.
        open_splits: list[Split] = [split for split in SPLITS if split not in (*empty, "test")]
        context.check_questions()
        if empty:
            choose_answers(context.corpus.passages(), [], load_nlp(context.task.hooks), context.settings)
        asked = [question for split in reversed(open_splits) for question in context.questions(split)]
        note("measuring recall")
        found = recall(context.retriever(), [question for question in asked if question.answers][:RECALL_QUESTIONS])
        labels = human_labels(context.task) if trains else []
        imported_rows(context.task)
        minutes = estimate_seconds(context, len(labels)) / 60
        tokens = teacher_tokens(context) if prompted and not errors else None
    except SelfRAGError as error:
        errors.append(str(error))
    warnings = (*context.task.hooks.misspelt(), *report.skipped, *report.unresolved)
    sizes = report.documents, report.passages, report.questions
    return Findings(
        tuple(errors), warnings, *sizes, found, minutes, prompted, tokens, trains, facts, tuple(contradictions)
    )


def _try_hooks(context: Context) -> None:
    """Those that a run would first call after its training has begun, on texts that fit and texts that do not."""
    texts = [passage.text for passage in islice(context.corpus.passages(), 2)]
    choices, verify = context.settings.answer.choices, context.task.hooks.get("verify")
    golds = choices or [answer for question in context.corpus.questions() for answer in question.answers][:2] or texts
    for said in golds:
        Scorer.of(context.task).score(said, Question("", "", (golds[0],)))
    if verify and not choices:
        for text in texts:
            verify(text, texts[0])
