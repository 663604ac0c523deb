"""Open the index back end that the settings choose."""

from pathlib import Path

from selfrag.domain.plugin import Task
from selfrag.models.embedder import Embedder
from selfrag.search.elastic.existing import ExistingSearch
from selfrag.search.elastic.index import ServerIndex
from selfrag.search.embedded import EmbeddedIndex
from selfrag.search.protocol import Index


def open_index(task: Task, folder: Path, *, name: str) -> Index:
    """``folder`` holds an embedded index, and may be moved. ``name`` follows the prefix of an index on a server."""
    settings = task.settings.index
    if settings.existing:
        return ExistingSearch(settings, folder)
    embedder = Embedder.of(settings, task.settings.device)
    return ServerIndex(settings, name, embedder) if settings.url else EmbeddedIndex(settings, folder, embedder)
