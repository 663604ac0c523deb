"""Everything that can be found wrong with a domain before any training."""

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING

from selfrag.commands.check_facts import check_facts
from selfrag.commands.domain_index import indexed
from selfrag.commands.trial import model_faults
from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.domain.plugin import Task
from selfrag.domain.prompts import Prompts
from selfrag.domain.scorer import Scorer
from selfrag.errors import SelfRAGError
from selfrag.evaluation.recall import Recall, recall
from selfrag.labeling.human_labels import human_labels, imported_rows
from selfrag.progress import note
from selfrag.records import SPLITS, Question, Split
from selfrag.run.components import Components
from selfrag.run.pins import pinned
from selfrag.run.stored_run import StoredRun
from selfrag.settings.servers import idle_servers

if TYPE_CHECKING:
    from selfrag.commands.outgoing import Transfer

RECALL_QUESTIONS = 100


@dataclass(frozen=True)
class Findings:
    """``errors`` would stop a run or spoil its metrics. A run goes on past ``warnings``."""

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
    unread: dict[str, dict[str, int]] = field(default_factory=dict)
    sent: tuple["Transfer", ...] = ()


def check_task(task: Task) -> Findings:
    errors = list(Prompts(task.domain.folder).problems())
    try:
        with indexed(task) as components:
            from selfrag.commands.outgoing import transfers

            found = _examine(components, errors)
            sent = () if found.errors else transfers(components.run, found.teacher_tokens)
            warnings = (*idle_servers(task.settings), *found.warnings)
            return replace(found, warnings=warnings, unread=components.run.corpus.report.unread, sent=sent)
    except SelfRAGError as error:
        return Findings((*errors, str(error)))


def _examine(components: Components, errors: list[str]) -> Findings:
    from selfrag.commands.estimate import estimate_seconds
    from selfrag.commands.preview import teacher_tokens
    from selfrag.labeling.synthetic.evidence import choose_evidence

    run = components.run
    report = run.corpus.report
    errors += report.overlap
    recalls = minutes = tokens = None
    trains = run.settings.generator.train
    prompted = trains and bool(run.settings.teacher.model)
    facts, contradictions = 0, list[str]()
    try:
        _try_hooks(run)
        facts, contradictions = check_facts(components)
        settings, empty = pinned(run.settings, {}, training=True), run.synthetic_splits()
        errors += model_faults(settings, writer=bool(empty) and not settings.teacher.url, facts=bool(facts))
        # Test is only reported, so it has no part in a metric that users act on.
        open_splits: list[Split] = [split for split in SPLITS if split not in (*empty, "test")]
        components.indexes.check_question_filters()
        if empty:
            choose_evidence(
                run.corpus.passages(),
                run.settings.questions.synthetic_count,
                load_nlp(run.task.hooks),
                run.settings.seed,
            )
        asked = [question for split in reversed(open_splits) for question in run.questions(split)]
        note("measuring recall")
        recalls = recall(
            components.indexes.retriever(), [question for question in asked if question.answers][:RECALL_QUESTIONS]
        )
        labels = human_labels(run.task) if trains else []
        imported_rows(run.task)
        minutes = estimate_seconds(run, len(labels)) / 60
        tokens = teacher_tokens(components) if prompted and not errors else None
    except SelfRAGError as error:
        errors.append(str(error))
    warnings = (*run.task.hooks.misspelt(), *report.skipped, *report.unresolved)
    sizes = report.documents, report.passages, report.questions
    return Findings(
        tuple(errors), warnings, *sizes, recalls, minutes, prompted, tokens, trains, facts, tuple(contradictions)
    )


def _try_hooks(run: StoredRun) -> None:
    """Those that a run would first call after its training has begun, on texts that fit and texts that do not."""
    texts = [passage.text for passage in islice(run.corpus.passages(), 2)]
    choices, verify = run.settings.answer.choices, run.task.hooks.get("verify")
    golds = choices or [answer for question in run.corpus.questions() for answer in question.answers][:2] or texts
    for answer in golds:
        Scorer.of(run.task).score(answer, Question("", "", (golds[0],)))
    if verify and not choices:
        for text in texts:
            verify(text, texts[0])
