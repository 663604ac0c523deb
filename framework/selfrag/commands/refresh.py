"""Bringing a run's passages and index up to date, with no training."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from selfrag.commands.card import update_card
from selfrag.corpus.inputs import reader_versions
from selfrag.domain.discovery import bundled_root, load_domain
from selfrag.domain.plugin import Domain
from selfrag.errors import DataError, RunError, SettingsError
from selfrag.facts.reader import FACTS, read_facts
from selfrag.progress import warn
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.integrity import find_damage
from selfrag.run.open import open_run
from selfrag.run.plugin_copy import copy_plugin, plugin_locations
from selfrag.run.stored_run import StoredRun
from selfrag.stages.runner import run_stage
from selfrag.stages.stage import Metrics

# A corpus that shrinks by more than this has more likely lost a mount or a link than its documents.
MAX_LOSS = 0.4
_ALLOW = "If you mean it, repeat the command with --allow-removal (in Python, allow_removal=True)."


@dataclass(frozen=True)
class Refreshed:
    documents_changed: int
    documents_removed: int
    passages_added: int
    passages_removed: int
    figures_are_older: bool
    plugin: Path  # whose data set was read
    facts_changed: bool = False


def refresh_run(folder: RunFolder, source: str | Path | None, trusted: bool, allow_removal: bool = False) -> Refreshed:
    """The plugin at ``source`` says where the documents are. Settings and code stay those of the run."""
    folder.manifest()
    with folder.writing():
        run = open_run(folder, trusted, {}, untrained=True, checked=())
        live = _live_plugin(run, source)
        if not allow_removal:
            _refuse_losing_facts(folder, live.folder)
        manifest = replace(run.manifest, source=plugin_locations(live.folder, folder)) if source else run.manifest
        manifest = replace(manifest, readers=reader_versions())  # so that newer readers read the documents again
        task = replace(run.task, domain=replace(live, hooks=run.task.hooks))
        with closing(Components.of(replace(run, task=task, manifest=manifest))) as components:
            last = None if allow_removal else folder.record("corpus")
            chunked = run_stage("corpus", components, accept=partial(_refuse_shrinking, last.metrics if last else {}))
            corpus = folder.finished("corpus").metrics if chunked else {}
            index = folder.finished("index").metrics if run_stage("index", components) else {}
            facts_changed = components.indexes.sync_facts(live.folder)
            copy_plugin(live.folder, folder, [FACTS])
            older = folder.figures_are_older()
            folder.write_manifest(manifest)
            update_card(components)
        for name in folder.records():
            if damage := find_damage(folder, name):
                warn(str(folder.damaged(damage, name)))
    return Refreshed(
        corpus.get("changed", 0),
        corpus.get("removed", 0),
        index.get("added", 0),
        index.get("removed", 0),
        older,
        live.folder,
        facts_changed,
    )


def _refuse_shrinking(before: Metrics, after: Metrics) -> None:
    if any(after[unit] < (1 - MAX_LOSS) * before.get(unit, 0) for unit in ("documents", "passages")):
        raise DataError(
            f"Nothing was changed: this refresh would leave {after['documents']:,} of {before['documents']:,} "
            f"documents, and {after['passages']:,} of {before['passages']:,} passages. "
            f"Check that every folder of documents is mounted and readable. {_ALLOW}"
        )


def _refuse_losing_facts(folder: RunFolder, plugin: Path) -> None:
    path = plugin / FACTS
    if (folder / "facts").is_dir() and not (path.is_file() and read_facts(path)):
        raise DataError(
            f"Nothing was changed: {path} is {'empty' if path.is_file() else 'missing'}, so this refresh would "
            f"remove every verified fact. The run's copy is {folder / 'plugin' / FACTS}. {_ALLOW}"
        )


def _live_plugin(run: StoredRun, source: str | Path | None) -> Domain:
    task, places = run.task, [run.folder.path / place for place in run.manifest.source]
    fallback = places[-1] if places else bundled_root() / "domains" / task.domain.name
    try:
        live = load_domain(source or next((p for p in places if (p / "domain.toml").is_file()), fallback))
    except SettingsError as error:
        raise RunError(f"{error}\nIf this run's plugin has moved, name its folder with --domain.") from error
    if live.name != task.domain.name or task.data_name not in live.spec.data:
        raise RunError(f'{live.folder} is not "{task.domain.name}" with "{task.data_name}". Name it with --domain.')
    return live
