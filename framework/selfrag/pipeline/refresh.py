"""Bringing a run's passages and index up to date, with no training."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from selfrag.domain.discovery import bundled_root, load_domain
from selfrag.errors import RunError, SettingsError
from selfrag.facts.reader import FACTS
from selfrag.pipeline.carding import update_card
from selfrag.pipeline.folder import RunFolder
from selfrag.pipeline.opening import open_run
from selfrag.pipeline.runner import places_of, run_stage, snapshot_plugin
from selfrag.pipeline.stages import stage_named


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
    with folder.writing(), closing(open_run(folder, trusted, {}, untrained=True)) as context:
        task = context.task
        places = [folder.path / place for place in context.manifest["source"]]
        fallback = places[-1] if places else bundled_root() / "domains" / task.domain.name
        try:
            live = load_domain(source or next((p for p in places if (p / "domain.toml").is_file()), fallback))
        except SettingsError as error:
            raise RunError(f"{error}\nIf this run's plugin has moved, name its folder with --domain.") from error
        if live.name != task.domain.name or task.data_name not in live.spec.data:
            raise RunError(f'{live.folder} is not "{task.domain.name}" with "{task.data_name}". Name it with --domain.')
        context.task = replace(task, domain=replace(live, hooks=task.hooks))
        if source:
            context.manifest["source"] = places_of(live.folder, folder)
        corpus, index = (
            folder.finished(name).metrics if run_stage(stage_named(name), context) else {}
            for name in ("corpus", "index")
        )
        facts_changed = context.sync_facts(live.folder)
        snapshot_plugin(live.folder, folder / "plugin", [FACTS])
        older = folder.figures_are_older()
        folder.write_manifest(context.manifest)
        update_card(context)
    return Refreshed(
        corpus.get("changed", 0),
        corpus.get("removed", 0),
        index.get("added", 0),
        index.get("removed", 0),
        older,
        live.folder,
        facts_changed,
    )
