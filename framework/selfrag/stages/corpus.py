"""The ``corpus`` stage: passages, and the real questions in their splits."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.corpus.build import build_corpus, source_fingerprint
from selfrag.progress import warn
from selfrag.run.components import Components
from selfrag.stages.stage import Metrics, Stage
from selfrag.training.distributed import DistributedState

_PROBLEMS = {
    "unresolved": "questions name a document or evidence that is not in the corpus",
    "overlap": "overlaps between splits",
}


def _inputs(components: Components) -> Any:
    run = components.run
    sources = source_fingerprint(run.task, run.manifest.readers)
    if run.settings.index.existing:
        from selfrag.search.elastic.existing import existing_fingerprint

        return sources, existing_fingerprint(run.settings.index)
    return sources


def _build(components: Components, out: Path, _: DistributedState) -> Metrics:
    run, passages = components.run, None
    if run.settings.index.existing:
        from selfrag.search.elastic.existing import scan_existing

        passages = scan_existing(run.settings.index)
    previous = run.folder / "corpus" if run.folder.record("corpus") else None
    report = build_corpus(run.task, out, previous, passages=passages)
    for name, meaning in _PROBLEMS.items():
        if lines := getattr(report, name):
            warn(f'{len(lines)} {meaning}; "selfrag check" lists them. The first: {lines[0]}')
    metrics = {name: len(value) if isinstance(value, tuple) else value for name, value in asdict(report).items()}
    # Metrics are published, and the names of files are private.
    return metrics | {"unread": sum(sum(files.values()) for files in report.unread.values())}


def _summary(metrics: Metrics) -> str:
    splits = ", ".join(f"{count} {split}" for split, count in metrics["questions"].items())
    skipped = f"; {metrics['skipped']} unreadable" if metrics["skipped"] else ""
    return f"{metrics['documents']:,} documents, {metrics['passages']:,} passages; questions: {splits}{skipped}"


STAGE = Stage("corpus", _build, _inputs, _summary)
