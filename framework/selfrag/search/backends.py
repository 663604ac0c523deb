"""The settings choose the back end."""

from pathlib import Path

from selfrag.domain.plugin import Task
from selfrag.models.embedder import Embedder
from selfrag.search.embedded import EmbeddedIndex
from selfrag.search.protocol import Index


def open_index(task: Task, folder: Path, *, name: str) -> Index:
    """``folder`` holds an embedded index, and may be moved. ``name`` follows the prefix of an index on a server."""
    settings = task.settings.index
    return EmbeddedIndex(settings, folder, Embedder(settings.embedder, task.settings.device))
