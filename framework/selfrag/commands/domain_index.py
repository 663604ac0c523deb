"""A domain's index outside any run, kept in the user's cache for ``search``, ``check`` and ``--index``."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfrag.commands.run import RunRequest, run_task
from selfrag.domain.discovery import load_domain
from selfrag.domain.plugin import Task
from selfrag.errors import SelfRAGError, SettingsError
from selfrag.files import cache_dir, fingerprint
from selfrag.run.components import Components
from selfrag.run.folder import MANIFEST, RunFolder
from selfrag.run.llm_tuning import warn_of_servers
from selfrag.run.open import open_run
from selfrag.run.stored_run import StoredRun
from selfrag.run.strategy_tools import Fallback
from selfrag.run.trust import came_with_a_run, require_trust
from selfrag.settings.schema import Settings


def cached_index(task: Task) -> RunFolder:
    """Bring the cached corpus and index up to date."""
    key = fingerprint(str(task.domain.folder), task.domain.name, task.data_name)
    folder = RunFolder(cache_dir() / "indexes" / f"{task.domain.name}-{key}")
    run_task(RunRequest(task, folder.path, "index", upgrade=True), wait=True)
    return folder


@contextmanager
def indexed(task: Task) -> Iterator[Components]:
    folder = cached_index(task)
    manifest = folder.manifest()
    run = StoredRun(replace(task, settings=Settings.model_validate(manifest.settings)), folder, manifest)
    with closing(Components.of(run)) as components:
        yield components


def open_for_answering(
    folder: RunFolder, trusted: bool, overrides: Mapping[str, Any], index: str | Path | None
) -> StoredRun:
    """The run, trained or not, searching ``index`` if that names other documents."""
    documents = find_documents(index, folder.manifest().data, trusted) if index else None
    run = open_run(folder, trusted, overrides, documents=documents, untrained=True)
    warn_of_servers(run)
    return run


def fallback_of(run: StoredRun) -> Fallback:
    """Index ``strategies.fallback`` now, so that answering a question never runs a stage."""
    name = run.settings.strategies.fallback
    try:
        return find_documents(name, run.task.data_name, False) if name else None
    except SelfRAGError as error:
        return error


def find_documents(name: str | Path, data: str, trusted: bool) -> RunFolder:
    """A run that holds an index, or a domain, which is then indexed in the user's cache."""
    if (path := Path(name).expanduser()).joinpath(MANIFEST).is_file():
        return RunFolder(path)
    try:
        domain = load_domain(name)
    except SettingsError as error:
        raise SettingsError(f"An index is named by a run folder or by a domain. {error}") from error
    if came_with_a_run(domain.folder):
        require_trust(domain.hooks, trusted)
    return cached_index(domain.task(data if data in domain.spec.data else None))
