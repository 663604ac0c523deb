"""The ``index`` stage: making the passages searchable."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from selfrag.models.loading import identity
from selfrag.run.components import Components
from selfrag.settings.fingerprints import stable
from selfrag.stages.stage import Metrics, Stage
from selfrag.training.distributed import DistributedState


def _inputs(components: Components) -> Any:
    corpus, settings = components.run.corpus, components.run.settings
    return corpus.digest, corpus.glossary, stable(settings, "index"), identity(settings.index.embedder)


def _is_intact(components: Components) -> bool:
    """A server can lose an index behind our back, and a later release may not read an earlier format."""
    run = components.run
    return bool(run.settings.index.existing) or components.indexes.passages.digest() == run.corpus.digest


def _sync(components: Components, out: Path, _: DistributedState) -> Metrics:
    corpus = components.run.corpus
    return asdict(components.indexes.passages.sync(corpus.passages, corpus.digest))


def _summary(metrics: Metrics) -> str:
    return f"{metrics['added']:,} passages added, {metrics['removed']:,} removed"


STAGE = Stage("index", _sync, _inputs, _summary, in_place=True, is_intact=_is_intact)
