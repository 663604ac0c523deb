"""The ``annotate`` stage: the generator's training texts, with their reflection tokens."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag import tokens
from selfrag.files import file_sha256, write_rows
from selfrag.labeling.human_labels import imported_rows, row_files
from selfrag.released import generator_row
from selfrag.run.components import Components
from selfrag.run.examples import answer_examples, everyday_examples
from selfrag.run.folder import TRAINING_TEXTS
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage, question_inputs
from selfrag.training.distributed import DistributedState


def _inputs(components: Components) -> Any:
    run, settings = components.run, components.run.settings
    imported = [file_sha256(path) for path in row_files(run.task)]
    return question_inputs(run), stable(settings, "annotate"), settings.engine.precision, imported


def _annotate(components: Components, out: Path, distributed: DistributedState) -> Metrics:
    from selfrag.training.annotate import annotate_drafts

    run, settings = components.run, components.run.settings
    if not settings.generator.train:
        return {}
    questions = run.questions("train", settings.annotate.questions)
    examples = answer_examples(components, questions, "annotate")
    examples += everyday_examples(run, examples)
    rows, label_sources = distributed.run_on_all(
        annotate_drafts, examples, settings, run.folder / "critic", run.rng("negatives")
    )
    rows += (imported := imported_rows(run.task))
    write_rows(out / TRAINING_TEXTS, ({**generator_row(row, run.task.data_name), **asdict(row)} for row in rows))
    counts = Counter(token for row in rows for s in row.steps for token in (s.mode, s.relevance, s.written_support))
    counts.update(row.utility for row in rows)
    return {
        "questions": len(questions),
        "texts": len(rows),
        "imported": len(imported),
        "verdicts": dict(label_sources),
        "tokens": {token: counts[token] for names in tokens.GROUPS.values() for token in names},
    }


def _summary(metrics: Metrics) -> str:
    return f"{metrics['texts']:,} texts from {metrics['questions']:,} questions" if metrics else "nothing to train"


_RECIPE = ("run.examples", "labeling.examples", "labeling.annotate")
STAGE = Stage(
    "annotate", _annotate, _inputs, _summary, after=("index", "label", "critic"), salt=3, revision=2, recipe=_RECIPE
)
