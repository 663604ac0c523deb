"""``selfrag run``: bringing a run up to date, under the recipe that it was made with."""

import secrets
import shlex
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from selfrag.commands.feedback_intake import take_feedback
from selfrag.commands.repair import discard_unreadable_stages, recovered_manifest
from selfrag.commands.trial import try_untested_models
from selfrag.corpus.inputs import reader_versions
from selfrag.domain.discovery import bundled_root, locations
from selfrag.domain.plugin import Task
from selfrag.domain.prompts import Prompts
from selfrag.errors import Damaged, RunError, SettingsError, suggest
from selfrag.facts.reader import FACTS
from selfrag.files import relative_path, to_json
from selfrag.models.memory import INFERENCE_ADVICE, memory_advice
from selfrag.progress import note, warn
from selfrag.run.components import Components
from selfrag.run.folder import MANIFEST, RunFolder
from selfrag.run.manifest import Manifest
from selfrag.run.open import read_plugin
from selfrag.run.pins import pinned
from selfrag.run.plugin_copy import copy_plugin, plugin_locations
from selfrag.run.server_trust import remember_servers
from selfrag.run.stored_run import StoredRun
from selfrag.run.trust import remember
from selfrag.settings.layers import RETIRED
from selfrag.settings.profiles import profile_defaults
from selfrag.settings.servers import idle_servers
from selfrag.stages.registry import STAGES, enabled_stages, position
from selfrag.stages.runner import library_versions, outdated_stages, publish_card, run_stage
from selfrag.training.distributed import DistributedState


@dataclass(frozen=True)
class RunRequest:
    """``task`` has this release's defaults. An existing run keeps its own, unless it is to ``upgrade``."""

    task: Task
    path: Path
    until: str
    upgrade: bool = False


def run_launched(request: RunRequest) -> list[str] | None:
    """``run_task`` under a distributed launcher, if there is one. Workers return None when training ends."""
    remember_servers(request.task)
    for line in idle_servers(request.task.settings):
        warn(line)
    distributed = DistributedState.join(request.task.settings.device)
    if not distributed.is_main_process:
        distributed.run_worker()
        return None
    try:
        return run_task(request, distributed)
    finally:
        distributed.release_workers()


def run_task(request: RunRequest, distributed: DistributedState | None = None, *, wait: bool = False) -> list[str]:
    """Run the stages up to ``until`` whose inputs have changed, and return their names."""
    folder, until, plugin = RunFolder(request.path), request.until, request.task.domain.folder
    names = _stages_until(request)
    training = position(until) > position("index")
    if training and (problems := Prompts(plugin).problems()):
        raise SettingsError("\n".join(problems))
    with folder.writing(wait=wait):
        discard_unreadable_stages(folder)
        manifest = _manifest(request, folder)
        task = request.task.with_defaults(manifest.defaults)
        has_newer_defaults = _in_effect(task) != _in_effect(request.task)
        settings = pinned(task.settings, manifest.models, training=training, facts=(plugin / FACTS).is_file())
        manifest = replace(manifest, settings=settings.model_dump(mode="json"), seed=settings.seed)
        remember(task.hooks)
        for key in request.task.settings.retired:
            warn(f'The setting "{key}" no longer has any effect.')
        folder.write_manifest(manifest)
        # A model that already answers keeps its own plugin until the new one has worked.
        if not (folder.record("generator") and _has_plugin(folder)):
            copy_plugin(plugin, folder)
        with closing(Components.of(StoredRun(replace(task, settings=settings), folder, manifest))) as components:
            ran = _run_stages(names, components, distributed or DistributedState(), request.upgrade)
        publish_card(folder)
        # Presets that were tuned under the old hooks stay with them.
        if "generator" in ran or position(until) >= position("tune"):
            copy_plugin(plugin, folder)
        if not request.upgrade and (has_newer_defaults or outdated_stages(folder)):
            note(
                f"{folder.path} keeps the recipe that it was made with. This release has a newer one: to train with "
                "it, repeat the command with --upgrade, or with another --out to keep both."
            )
    return ran


def _has_plugin(folder: RunFolder) -> bool:
    try:
        read_plugin(folder)
    except Damaged:
        return False
    return True


def _in_effect(task: Task) -> dict[str, Any]:
    return task.settings.model_dump(exclude={RETIRED})


def _stages_until(request: RunRequest) -> list[str]:
    until, names = request.until, [stage.name for stage in enabled_stages(request.task.settings)]
    if until not in STAGES:
        raise SettingsError(f'There is no stage "{until}". {suggest(until, STAGES)}')
    if until not in names:
        raise SettingsError(f'The stage "{until}" is off. Add --set {until}.enabled=true.')
    return names[: names.index(until) + 1]


@memory_advice("running a model", INFERENCE_ADVICE)
def _run_stages(names: list[str], components: Components, distributed: DistributedState, upgrade: bool) -> list[str]:
    ran = []
    for name in names:
        if name == "annotate":
            take_feedback(components, training=components.run.settings.generator.train)
        if name == "label" and not components.run.folder.record(name):
            try_untested_models(components.run.settings)
        if name == "tune":
            distributed.release_workers()  # their devices are then free for an engine
        if run_stage(name, components, distributed, upgrade=upgrade):
            ran.append(name)
        if name == "index":
            components.indexes.sync_facts(components.run.task.domain.folder)
    return ran


def _manifest(request: RunRequest, folder: RunFolder) -> Manifest:
    task, source = request.task, request.task.domain.folder
    manifest = Manifest(
        id=secrets.token_hex(4),
        domain=task.domain.name,
        data=task.data_name,
        profile=task.profile,
        settings={},
        command=_command(request),
        source=[] if source.parent == bundled_root() / "domains" else plugin_locations(source, folder),
        libraries=library_versions(),
        defaults=profile_defaults(task.profile),
        readers=reader_versions(),
    )
    has_stages = bool(folder.records())
    if not (has_stages or (folder / MANIFEST).exists()):
        return manifest
    try:
        old = folder.manifest()
    except Damaged:
        old = recovered_manifest(folder, manifest)
    if has_stages and (old.domain, old.data) != (manifest.domain, manifest.data):
        raise RunError(f'{folder.path} holds a run of "{old.domain}" on "{old.data}". Choose another --out.')
    manifest = replace(manifest, id=old.id, models=old.models, licences=old.licences)
    if request.upgrade or not has_stages:
        return manifest
    return replace(
        manifest, readers=old.readers, defaults=old.defaults if old.profile == task.profile else manifest.defaults
    )


def _command(request: RunRequest) -> str:
    task, source = request.task, request.task.domain.folder
    named = locations().get(task.domain.name)
    argument = task.domain.name if named and named.folder == source else relative_path(source)
    words = ["selfrag", "run", argument, "--data", task.data_name, "--profile", task.profile]
    for key, value in task.overrides.items():
        words += ["--set", f"{key}={value if isinstance(value, str) else to_json(value, separators=(',', '='))}"]
    return shlex.join(words)
