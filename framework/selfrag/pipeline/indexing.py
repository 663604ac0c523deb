"""The stages that make documents searchable: ``corpus`` and ``index``."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.corpus.build import build_corpus, source_fingerprint
from selfrag.models.loading import identity
from selfrag.pipeline.context import Context
from selfrag.progress import warn


def corpus_inputs(context: Context) -> Any:
    if context.settings.index.existing:
        from selfrag.search.elastic.existing import existing_fingerprint

        return source_fingerprint(context.task), existing_fingerprint(context.settings.index)
    return source_fingerprint(context.task)


def corpus(context: Context, out: Path) -> dict[str, Any]:
    passages = None
    if context.settings.index.existing:
        from selfrag.search.elastic.existing import scan_existing

        passages = scan_existing(context.settings.index)
    previous = context.folder / "corpus" if context.folder.record("corpus") else None
    report = build_corpus(context.task, out, previous, passages=passages)
    faults = {
        "unresolved": "questions name a document or evidence that is not in the corpus",
        "overlap": "overlaps between splits",
    }
    for name, meaning in faults.items():
        if lines := getattr(report, name):
            warn(f'{len(lines)} {meaning}; "selfrag check" lists them. The first: {lines[0]}')
    return {name: len(value) if isinstance(value, tuple) else value for name, value in asdict(report).items()}


def index_inputs(context: Context) -> Any:
    settings = context.settings.index
    return context.corpus.digest, context.corpus.glossary, settings, identity(settings.embedder)


def index_is_intact(context: Context) -> bool:
    """A server can lose an index behind our back."""
    settings = context.settings.index
    return not settings.url or bool(settings.existing) or context.index.digest() == context.corpus.digest


def index(context: Context, _: Path) -> dict[str, Any]:
    return asdict(context.index.sync(context.corpus.passages, context.corpus.digest))
