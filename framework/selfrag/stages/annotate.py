"""The ``annotate`` stage: the generator's training texts, with their reflection tokens."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag import tokens
from selfrag.files import file_sha256, write_rows
from selfrag.labeling.gate_data.undecided import undecided_requests
from selfrag.labeling.gold_override import LabelSources
from selfrag.labeling.human_labels import imported_rows, row_files
from selfrag.models.loading import identity
from selfrag.records import Case
from selfrag.released import generator_row
from selfrag.run import versions
from selfrag.run.components import Components
from selfrag.run.examples import answer_examples, everyday_examples
from selfrag.run.folder import RULES, TRAINING_TEXTS
from selfrag.run.pins import learns_from_own_answers
from selfrag.run.stored_run import StoredRun
from selfrag.segments import Annotated
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, question_inputs
from selfrag.training.distributed import DistributedState

# The number of questions, their rows, and where their labels came from.
_Annotation = tuple[int, list[Annotated], LabelSources]


def _inputs(components: Components) -> Any:
    run, settings = components.run, components.run.settings
    imported = [file_sha256(path) for path in row_files(run.task)] + run.feedback.digests("train")
    inputs = question_inputs(run), stable(settings, "annotate"), settings.engine.precision, imported
    if not learns_from_own_answers(settings):
        # Which answers the token limit cuts depends on these. Runs that train on no list did not look for them.
        limit = identity(settings.generator.model), settings.decoding.max_new_tokens
        return (inputs, limit) if settings.listwise.weight else inputs
    writing = versions.baseline(run, None), settings.decoding.max_new_tokens
    return inputs, writing, versions.search(run), settings.decoding.k, settings.reflection.questions


def _annotate(components: Components, out: Path, distributed: DistributedState) -> Metrics:
    run, settings = components.run, components.run.settings
    if not settings.generator.train:
        return {}
    own = learns_from_own_answers(settings)
    questions, rows, label_sources = (_from_own_answers if own else _from_gold_answers)(components, distributed)
    rows += (imported := imported_rows(run.task))
    write_rows(out / TRAINING_TEXTS, ({**generator_row(row, run.task.data_name), **asdict(row)} for row in rows))
    counts = Counter(
        token
        for row in rows
        for s in row.steps
        for token in (s.mode, s.relevance, s.support if own else s.written_support)
    )
    counts.update(row.utility for row in rows)
    return {
        **({"own_answers": True} if own else {}),
        "questions": questions,
        "texts": len(rows),
        "imported": len(imported),
        **asdict(label_sources),
        "tokens": {token: counts[token] for names in tokens.GROUPS.values() for token in names},
    }


def _from_gold_answers(components: Components, distributed: DistributedState) -> _Annotation:
    from selfrag.training.annotate import annotate_examples

    run = components.run
    questions = run.questions("train", run.settings.annotate.questions)
    examples = answer_examples(components, questions, "annotate")
    examples += everyday_examples(run, examples)
    arguments = labelling_arguments(run, "negatives")
    return len(questions), *distributed.run_on_all(annotate_examples, examples, _undecided_gates(run), *arguments)


def _from_own_answers(components: Components, distributed: DistributedState) -> _Annotation:
    from selfrag.run.own_answers import base_model_answers, gate_cases, training_questions
    from selfrag.training.annotate import annotate_own_answers

    run, questions = components.run, training_questions(components.run)
    answers, gates = base_model_answers(components, questions, distributed), gate_cases(run, questions)
    arguments = labelling_arguments(run, "negatives")
    return len(questions), *distributed.run_on_all(
        annotate_own_answers, answers, gates + _undecided_gates(run), *arguments
    )


def labelling_arguments(run: StoredRun, purpose: str) -> tuple[Any, ...]:
    """The last arguments of the functions of ``training.annotate`` that label."""
    from selfrag.training.annotate import Labellers

    return run.settings, Labellers(run.folder / "critic", run.folder / "label" / RULES), run.rng(purpose)


def _undecided_gates(run: StoredRun) -> list[Case]:
    return [Case("retrieve", text) for text in undecided_requests(run.corpus.passages(), run.rng("undecided"))]


def _summary(metrics: Metrics) -> str:
    return f"{metrics['texts']:,} texts from {metrics['questions']:,} questions" if metrics else "nothing to train"


_RECIPE = (
    "run.examples",
    "labeling.examples",
    "labeling.annotate",
    "labeling.gate_data.undecided",
    "run.own_answers",
    "labeling.own_answers",
)
STAGE = Stage(
    "annotate", _annotate, _inputs, _summary, after=("index", "label", "critic"), salt=3, revision=2, recipe=_RECIPE
)
