"""Running the stages whose inputs have changed."""

import secrets
import shlex
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from os.path import relpath
from pathlib import Path
from typing import Any

from selfrag.domain.discovery import bundled_root, locations
from selfrag.domain.plugin import Task
from selfrag.domain.prompts import Prompts
from selfrag.errors import RunError, SettingsError, suggest
from selfrag.facts.reader import FACTS
from selfrag.files import file_sha256, fingerprint, replacing, to_json, write_json, write_text
from selfrag.models.device import describe_hardware
from selfrag.pipeline.context import Context
from selfrag.pipeline.folder import CARD, MANIFEST, RECORD, STAGES, Record, RunFolder
from selfrag.pipeline.pins import pinned
from selfrag.pipeline.stages import Stage, stages_of
from selfrag.pipeline.trust import remember
from selfrag.progress import note
from selfrag.training.distributed import DistributedState

LIBRARIES = ("selfrag", "torch", "transformers", "peft", "spacy", "tantivy", "optuna")
PLUGIN_FILES = ("domain.toml", "plugin.py", FACTS, "prompts/*.jinja")


def run_launched(task: Task, path: Path, until: str, overrides: Mapping[str, Any]) -> list[str] | None:
    """``run_task``, shared among the processes of a launcher. All but the first help it, and then return None."""
    distributed = DistributedState.join(task.settings.device)
    if not distributed.is_main_process:
        distributed.run_worker()
        return None
    try:
        return run_task(task, path, until, overrides, distributed=distributed)
    finally:
        distributed.release_workers()


def run_task(
    task: Task,
    path: Path,
    until: str,
    overrides: Mapping[str, Any],
    *,
    wait: bool = False,
    distributed: DistributedState | None = None,
) -> list[str]:
    """Bring the run at ``path`` up to date as far as ``until``, and return the stages that ran."""
    if until not in STAGES:
        raise SettingsError(f'There is no stage "{until}". {suggest(until, STAGES)}')
    stages = stages_of(task.settings)
    if until not in (names := [stage.name for stage in stages]):
        raise SettingsError(f'The stage "{until}" is off. Add --set {until}.enabled=true.')
    training = STAGES.index(until) > STAGES.index("index")
    if training and (problems := Prompts(task.domain.folder).problems()):
        raise SettingsError("\n".join(problems))
    folder = RunFolder(path)
    with folder.writing(wait=wait):
        manifest = _manifest(task, folder, overrides)
        facts = (task.domain.folder / FACTS).is_file()
        task = replace(task, settings=pinned(task.settings, manifest["models"], training=training, facts=facts))
        manifest |= {"settings": task.settings.model_dump(mode="json"), "seed": task.settings.seed}
        remember(task.hooks)
        folder.write_manifest(manifest)
        # A model that already answers keeps its own plugin until the new one has worked.
        if not folder.record("generator"):
            snapshot_plugin(task.domain.folder, folder / "plugin")
        with closing(Context(task, folder, manifest, distributed or DistributedState())) as context:
            ran = []
            for stage in stages[: names.index(until) + 1]:
                if run_stage(stage, context):
                    ran.append(stage.name)
                if stage.name == "index":
                    context.sync_facts(task.domain.folder)
                if stage.name == names[names.index("tune") - 1]:
                    context.distributed.release_workers()  # their devices are then free for an engine
            publish_card(context)
        # Presets that were tuned under the old hooks stay with them.
        if "generator" in ran or STAGES.index(until) >= STAGES.index("tune"):
            snapshot_plugin(task.domain.folder, folder / "plugin")
    return ran


def run_stage(
    stage: Stage, context: Context, work: Callable[[Path], dict[str, Any]] | None = None, *, announce: bool = True
) -> bool:
    """Run the stage unless it has already seen these inputs. The caller holds the lock.

    ``work`` is done in the stage's place, whatever it has seen, and then counts as that stage.
    """
    folder = context.folder
    after = {name: folder.finished(name).output for name in stage.after}
    key = fingerprint(stage.version, after, stage.inputs(context))
    record = folder.record(stage.name)
    if not work and record and record.fingerprint == key and stage.is_intact(context):
        return False
    if announce:
        stages = stages_of(context.settings)
        note(f"[{stages.index(stage) + 1}/{len(stages)}] {stage.name}")
    if stage.in_place:
        out = folder / stage.name
        out.mkdir(exist_ok=True)
        if record:
            # Kept, so that the run still opens after a kill, and voided, so that the stage runs again.
            write_json(out / RECORD, replace(record, fingerprint=""))
    else:
        out = folder.workspace(stage.name, key)
    if work or stage.in_place or not (out / RECORD).exists():
        start = time.monotonic()
        metrics = work(out) if work else stage.run(context, out)
        output = key if stage.in_place else _digest(out, metrics)
        settings = context.settings.model_dump(mode="json")
        seconds = round(time.monotonic() - start + (record.seconds if work and record else 0), 1)
        hardware = describe_hardware(context.settings.device, context.distributed.size)
        write_json(out / RECORD, Record(key, output, seconds, metrics, settings, _libraries(), after, hardware))
    if not stage.in_place:
        folder.commit(stage.name, out)
    folder.write_manifest(context.manifest)
    return True


def publish_card(context: Context) -> None:
    """Copy the card to the top of the run, where the Hub and people look for it."""
    source = context.folder / "card" / CARD
    if source.is_file():
        write_text(context.folder / CARD, source.read_text(encoding="utf-8"))


def _manifest(task: Task, folder: RunFolder, overrides: Mapping[str, Any]) -> dict[str, Any]:
    manifest = folder.manifest() if (folder / MANIFEST).exists() else {"id": secrets.token_hex(4), "models": {}}
    ours = {"domain": task.domain.name, "data": task.data_name}
    if folder.records() and any(manifest[key] != value for key, value in ours.items()):
        raise RunError(
            f'{folder.path} holds a run of "{manifest["domain"]}" on "{manifest["data"]}". Choose another --out.'
        )
    source = task.domain.folder
    named = locations().get(task.domain.name)
    argument = task.domain.name if named and named.folder == source else relpath(source)
    bundled = source.parent == bundled_root() / "domains"
    command = ["selfrag", "run", argument, "--data", task.data_name, "--profile", task.profile]
    for key, value in overrides.items():
        command += ["--set", f"{key}={value if isinstance(value, str) else to_json(value, separators=(',', '='))}"]
    return (
        manifest
        | ours
        | {
            "profile": task.profile,
            "source": [] if bundled else places_of(source, folder),
            "command": shlex.join(command),
            "libraries": _libraries(),
        }
    )


def places_of(plugin: Path, folder: RunFolder) -> list[str]:
    """Where to look for the plugin later: first beside the run, as in a copied project, then where it is now."""
    return [relpath(plugin, folder.path.resolve()), str(plugin)]


def snapshot_plugin(source: Path, target: Path, patterns: Sequence[str] = PLUGIN_FILES) -> None:
    wanted = {path.relative_to(source) for pattern in patterns for path in source.glob(pattern)}
    for name in wanted:
        with replacing(target / name) as temporary:
            shutil.copyfile(source / name, temporary)
    for path in (path for pattern in patterns for path in target.glob(pattern)):
        if path.relative_to(target) not in wanted:
            path.unlink()


def _digest(folder: Path, metrics: dict[str, Any]) -> str:
    """A later stage reruns only if what it reads has really changed."""
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    return fingerprint(metrics, [(path.relative_to(folder).as_posix(), file_sha256(path)) for path in files])


def _libraries() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}
