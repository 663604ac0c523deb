"""Running one stage, unless it has already seen its inputs. The caller holds the run's lock."""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from selfrag.errors import SelfRAGError
from selfrag.files import fingerprint, read_json, write_text
from selfrag.models.device import describe_hardware
from selfrag.progress import note, warn
from selfrag.run.components import Components
from selfrag.run.folder import CARD, RECORD, RunFolder, write_record
from selfrag.run.integrity import file_hashes, find_damage, output_digest, require_intact
from selfrag.run.manifest import StageRecord
from selfrag.run.spares import is_json
from selfrag.stages.registry import STAGES, enabled_stages, position
from selfrag.stages.stage import Metrics, Stage
from selfrag.training.distributed import DistributedState

LIBRARIES = ("selfrag", "torch", "transformers", "peft", "spacy", "tantivy", "optuna")


def run_stage(
    name: str,
    components: Components,
    distributed: DistributedState | None = None,
    *,
    upgrade: bool = False,
    announce: bool = True,
    accept: Callable[[Metrics], None] = lambda _: None,
) -> bool:
    """Return whether it ran. One that an earlier release's method made runs again only to ``upgrade``.

    A damaged one runs again. ``accept`` sees the new metrics first, and may raise to keep the stage as it was.
    """
    stage, run, workers = STAGES[name], components.run, distributed or DistributedState()
    record, key = run.folder.record(name), _fingerprint(stage, components)
    outdated = upgrade and record and record.method != stage.method
    if record and record.fingerprint == key and not outdated and stage.is_intact(components):
        if not (damage := find_damage(run.folder, name, thorough=True)):
            return False
        warn(f'{damage} is missing or damaged, so the "{name}" stage runs again.')
    require_intact(run.folder, stage.after)
    if announce:
        stages = enabled_stages(run.settings)
        note(f"[{stages.index(stage) + 1}/{len(stages)}] {name}")
    if stage.in_place:
        (out := run.folder / name).mkdir(exist_ok=True)
        if record:
            # Kept, so that the run still opens after a kill, and voided, so that the stage runs again.
            write_record(out, replace(record, fingerprint=""))
    else:
        out = run.folder.workspace(name, fingerprint(key, stage.method))
    if stage.in_place or not is_json(out / RECORD):
        _work(stage, components, key, out, lambda: stage.work(components, out, workers), workers.size)
    if not stage.in_place:
        try:
            accept(read_json(out / RECORD)["metrics"])
        except SelfRAGError:
            shutil.rmtree(out)
            raise
    _commit(stage, components, out)
    return True


def amend_stage(name: str, components: Components, write: Callable[[Path], Metrics]) -> None:
    """Replace a stage's files by what a command has added to them, so that a later run does not undo that."""
    stage, folder = STAGES[name], components.run.folder
    record, key = folder.record(name), _fingerprint(stage, components)
    out = folder.workspace(name, fingerprint(key, stage.method))
    _work(stage, components, key, out, lambda: write(out), 1, record.seconds if record else 0.0)
    _commit(stage, components, out)


def is_current(name: str, components: Components) -> bool:
    """Whether the stage has seen its present inputs."""
    record = components.run.folder.record(name)
    return bool(record and record.fingerprint == _fingerprint(STAGES[name], components))


def outdated_stages(folder: RunFolder) -> list[str]:
    """The finished stages that this release would do in another way."""
    return [
        name for name, record in folder.records().items() if name in STAGES and record.method != STAGES[name].method
    ]


def publish_card(folder: RunFolder) -> None:
    """Copy the card to the top of the run, where the Hub and people look for it."""
    if (source := folder / "card" / CARD).is_file():
        write_text(folder / CARD, source.read_text(encoding="utf-8"))


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


def upstream_outputs(stage: Stage, folder: RunFolder) -> dict[str, str]:
    return {name: folder.finished(name).output for name in stage.after}


def _fingerprint(stage: Stage, components: Components) -> str:
    return fingerprint(stage.salt, upstream_outputs(stage, components.run.folder), stage.inputs(components))


def _work(
    stage: Stage,
    components: Components,
    key: str,
    out: Path,
    work: Callable[[], Metrics],
    processes: int,
    earlier_seconds: float = 0.0,
) -> None:
    run, start = components.run, time.monotonic()
    metrics = work()
    components.models.unload()
    files = {} if stage.in_place else file_hashes(out)
    record = StageRecord(
        fingerprint=key,
        output=key if stage.in_place else output_digest(metrics, files),
        seconds=round(time.monotonic() - start + earlier_seconds, 1),
        metrics=metrics,
        settings=run.settings.model_dump(mode="json"),
        libraries=library_versions(),
        after=upstream_outputs(stage, run.folder),
        hardware=describe_hardware(run.settings.device, processes),
        method=stage.method,
        position=position(stage.name),
        files=files,
    )
    write_record(out, record)


def _commit(stage: Stage, components: Components, out: Path) -> None:
    run = components.run
    if not stage.in_place:
        run.folder.commit(stage.name, out)
    run.folder.write_manifest(run.manifest)
