"""Export a run as a self-contained folder."""

import shutil
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

from selfrag.api import Run, folder_of
from selfrag.commands.card import write_card
from selfrag.errors import RunError, storage_errors
from selfrag.facts.reader import FACTS
from selfrag.files import cache_dir, file_sha256, is_writable, read_json, write_json
from selfrag.progress import warn
from selfrag.publishing.contents import Contents
from selfrag.publishing.privacy import refuse_leaks, without_paths
from selfrag.run.components import Components
from selfrag.run.folder import CARD, MANIFEST, RunFolder
from selfrag.run.integrity import require_exported, require_intact
from selfrag.run.llm_tuning import require_generator
from selfrag.run.open import open_run
from selfrag.run.spares import PLUGIN
from selfrag.run.staging import staging
from selfrag.run.stored_run import StoredRun
from selfrag.stages.registry import STAGES
from selfrag.stages.runner import is_current

MEMORISING = "Weights can memorise what they were trained on. Share this only with those who may read the documents."
_TEXT = (".json", ".md", ".toml", ".py", ".jinja", ".csv", ".html")
# Vocabularies and documents may hold any words at all.
_NOT_SCANNED = ("tokenizer.json", "vocab.json", "glossary.json")


@dataclass(frozen=True)
class Export:
    """``files`` holds each file's size in bytes, by its path within the export."""

    path: Path
    files: dict[str, int]
    with_corpus: bool


def export(
    run: Run | str | Path,
    folder: str | Path,
    *,
    with_corpus: bool = False,
    merged: bool = False,
    gguf: bool = False,
    trust_plugin_code: bool = False,
) -> Export:
    """Write the run into a new or empty folder, whole or not at all. Its card is brought up to date first.

    A damaged run is refused. One that is read-only is exported as it is, provided that its metrics are current.
    """
    source, target = folder_of(run), Path(folder).expanduser()
    if source.manifest().export:
        raise RunError(f"{source.path} is an export already. Copy the folder, or export its run.")
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise RunError(f"{target} exists and is no empty folder. Move it, or choose another.")
    require_intact(source, STAGES, thorough=True)
    if merged or gguf:
        require_generator(source)
    if gguf:
        from selfrag.models.export.merged import check_gguf

        source.finished("generator")
        check_gguf(source / "generator")
    if writable := is_writable(source.path):
        write_card(source, trust_plugin_code)
    # Within a target that exists, since its parent may be read-only, or on another disk.
    with storage_errors(target), staging(target if target.is_dir() else target.parent) as temporary:
        with (
            source.writing() if writable else nullcontext(),
            closing(Components.of(open_run(source, trust_plugin_code, {}))) as components,
        ):
            _require_exportable(components, with_corpus, writable)
            warnings = _write(Contents(components, temporary, with_corpus), merged=merged, gguf=gguf)
        target.mkdir(exist_ok=True)
        for path in sorted(temporary.iterdir(), key=lambda path: path.name == MANIFEST):
            path.rename(target / path.name)
    for line in (*warnings, MEMORISING):
        warn(line)
    return read_export(RunFolder(target))


def read_export(folder: RunFolder) -> Export:
    """The files that ``export`` wrote, each as it was written, and none that came to lie beside them later."""
    if not (listed := folder.manifest().export):
        raise RunError(f"{folder.path} is no export. Make one with: selfrag export RUN DIR")
    names = sorted([*listed.files, MANIFEST])
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise RunError(f"{folder / name} is missing from the export. Export its run again.")
    require_exported(folder, listed, [name for name in listed.files if name != CARD], thorough=True)
    if not (card := (folder / CARD).read_bytes()) or 0 in card:
        raise folder.damaged(str(folder / CARD))
    return Export(folder.path, {name: (folder / name).stat().st_size for name in names}, listed.corpus)


def _require_exportable(components: Components, with_corpus: bool, has_new_card: bool) -> None:
    folder = components.run.folder
    components.indexes.require_current()
    if not (has_new_card or (folder.is_evaluated() and is_current("eval", components))):
        raise RunError(
            f"{folder.path} is read-only, and its default preset has yet to be measured. "
            "Copy it to a folder that you can write to, and export that."
        )
    facts, indexed = folder / PLUGIN / FACTS, components.indexes.facts_digest
    if with_corpus and indexed and not (facts.is_file() and file_sha256(facts) == indexed):
        raise folder.damaged(str(facts), PLUGIN)


def _write(contents: Contents, *, merged: bool, gguf: bool) -> list[str]:
    run, target = contents.run, contents.target
    warnings = contents.write_card()
    contents.write()
    _write_weights(contents, merged=merged, gguf=gguf)
    for path in (*target.rglob("config.json"), *target.rglob("tokenizer_config.json")):
        if (bare := without_paths(read_json(path))) != read_json(path):
            write_json(path, bare)
    if contents.with_corpus:
        _write_index(run, RunFolder(target))
    files = sorted(path for path in target.rglob("*") if path.is_file() and path.suffix != ".lock")
    sizes = {path.relative_to(target).as_posix(): path.stat().st_size for path in files if path != target / MANIFEST}
    contents.write_manifest(sizes)
    places = [run.folder.path, target, Path.home(), cache_dir(), *map(Path, run.manifest.source[-1:])]
    texts = [name for name in (*sizes, MANIFEST) if name.endswith(_TEXT) and not name.endswith(_NOT_SCANNED)]
    refuse_leaks(target, texts, [path.resolve() for path in (*places, *contents.local_folders)])
    return warnings


def _write_weights(contents: Contents, *, merged: bool, gguf: bool) -> None:
    from selfrag.models.export.merged import write_merged
    from selfrag.models.export.peft_adapter import write_portable

    config, generator = contents.run.settings.generator, contents.run.folder / "generator"
    if config.train and not contents.run.settings.llm.writes:
        # PEFT writes a card of its own, so it gets a folder of its own.
        write_portable(generator, plain := contents.target / "peft", contents.name_of(config.model))
        for path in plain.iterdir():
            path.rename(contents.target / path.name)
        plain.rmdir()
    if merged:
        write_merged(generator, contents.target / "merged")
    if gguf:
        write_merged(generator, contents.target / "gguf", gguf=True)


def _write_index(run: StoredRun, target: RunFolder) -> None:
    """Build an embedded index, whatever the run uses. It is built anew, as an updated one retains deleted text."""
    for path in (run.folder / "index").glob("vectors-*"):
        shutil.copyfile(path, target / "index" / path.name)
    with closing(Components.of(open_run(target, True, {}))) as exported:
        corpus = exported.run.corpus
        exported.indexes.passages.sync(corpus.passages, corpus.digest)
        exported.indexes.sync_facts(target / "plugin")
