"""Bringing a run's passages and index up to date, with no training."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from selfrag.commands.card import update_card
from selfrag.domain.discovery import bundled_root, load_domain
from selfrag.domain.plugin import Domain
from selfrag.errors import RunError, SettingsError
from selfrag.facts.reader import FACTS
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.run.plugin_copy import copy_plugin, plugin_locations
from selfrag.run.stored_run import StoredRun
from selfrag.stages.runner import run_stage


@dataclass(frozen=True)
class Refreshed:
    documents_changed: int
    documents_removed: int
    passages_added: int
    passages_removed: int
    figures_are_older: bool
    plugin: Path  # whose data set was read
    facts_changed: bool = False


def refresh_run(folder: RunFolder, source: str | Path | None, trusted: bool) -> Refreshed:
    """The plugin at ``source`` says where the documents are. Settings and code stay those of the run."""
    folder.manifest()
    with folder.writing():
        run = open_run(folder, trusted, {}, untrained=True)
        live = _live_plugin(run, source)
        manifest = replace(run.manifest, source=plugin_locations(live.folder, folder)) if source else run.manifest
        task = replace(run.task, domain=replace(live, hooks=run.task.hooks))
        with closing(Components.of(replace(run, task=task, manifest=manifest))) as components:
            corpus, index = (
                folder.finished(name).metrics if run_stage(name, components) else {} for name in ("corpus", "index")
            )
            facts_changed = components.indexes.sync_facts(live.folder)
            copy_plugin(live.folder, folder, [FACTS])
            older = folder.figures_are_older()
            folder.write_manifest(manifest)
            update_card(components)
    return Refreshed(
        corpus.get("changed", 0),
        corpus.get("removed", 0),
        index.get("added", 0),
        index.get("removed", 0),
        older,
        live.folder,
        facts_changed,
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
