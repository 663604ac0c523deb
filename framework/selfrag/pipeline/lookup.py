"""A domain's index outside any run, kept in the user's cache for ``search`` and ``check``."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from selfrag.domain.plugin import Task
from selfrag.files import cache_dir, fingerprint
from selfrag.pipeline.context import Context
from selfrag.pipeline.folder import RunFolder
from selfrag.pipeline.runner import run_task
from selfrag.settings.schema import Settings


def cached_index(task: Task) -> RunFolder:
    """Bring the cached corpus and index up to date."""
    key = fingerprint(str(task.domain.folder), task.domain.name, task.data_name)
    folder = RunFolder(cache_dir() / "indexes" / f"{task.domain.name}-{key}")
    run_task(task, folder.path, "index", {}, wait=True)
    return folder


@contextmanager
def indexed(task: Task) -> Iterator[Context]:
    folder = cached_index(task)
    manifest = folder.manifest()
    with closing(Context(replace(task, settings=Settings(**manifest["settings"])), folder, manifest)) as context:
        yield context
