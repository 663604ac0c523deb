"""Export a run as a self-contained folder."""

import os
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from selfrag.api import Run, folder_of
from selfrag.commands.card import write_card
from selfrag.errors import RunError
from selfrag.files import cache_dir, read_json, write_json
from selfrag.progress import warn
from selfrag.publishing.contents import Contents
from selfrag.publishing.privacy import refuse_leaks, without_paths
from selfrag.run.components import Components
from selfrag.run.folder import MANIFEST, RunFolder
from selfrag.run.open import open_run
from selfrag.run.stored_run import StoredRun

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
    """Write the run into a new or empty folder, whole or not at all. Its card is brought up to date first."""
    source, target = folder_of(run), Path(folder).expanduser()
    if source.manifest().export:
        raise RunError(f"{source.path} is an export already. Copy the folder, or export its run.")
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise RunError(f"{target} exists and is no empty folder. Move it, or choose another.")
    if gguf:
        from selfrag.models.export.merged import check_gguf

        source.finished("generator")
        check_gguf(source / "generator")
    write_card(source, trust_plugin_code)
    staging = target.resolve().with_name(f".{target.resolve().name}.{os.getpid()}.tmp")
    try:
        with source.writing(), closing(Components.of(open_run(source, trust_plugin_code, {}))) as components:
            warnings = _write(Contents(components, staging, with_corpus), merged=merged, gguf=gguf)
        target.mkdir(exist_ok=True)
        for path in sorted(staging.iterdir(), key=lambda path: path.name == MANIFEST):
            path.rename(target / path.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    for line in (*warnings, MEMORISING):
        warn(line)
    return read_export(RunFolder(target))


def read_export(folder: RunFolder) -> Export:
    """The files that ``export`` wrote, and none that came to lie beside them later."""
    if not (listed := folder.manifest().export):
        raise RunError(f"{folder.path} is no export. Make one with: selfrag export RUN DIR")
    names = sorted([*listed.files, MANIFEST])
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise RunError(f"{folder / name} is missing from the export. Export its run again.")
    return Export(folder.path, {name: (folder / name).stat().st_size for name in names}, listed.corpus)


def _write(contents: Contents, *, merged: bool, gguf: bool) -> list[str]:
    run, staging = contents.run, contents.target
    warnings = contents.write_card()
    contents.write()
    _write_weights(contents, merged=merged, gguf=gguf)
    for path in (*staging.rglob("config.json"), *staging.rglob("tokenizer_config.json")):
        if (bare := without_paths(read_json(path))) != read_json(path):
            write_json(path, bare)
    if contents.with_corpus:
        _write_index(run, RunFolder(staging))
    files = sorted(path for path in staging.rglob("*") if path.is_file() and path.suffix != ".lock")
    sizes = {path.relative_to(staging).as_posix(): path.stat().st_size for path in files if path != staging / MANIFEST}
    contents.write_manifest(sizes)
    places = [run.folder.path, staging, Path.home(), cache_dir(), *map(Path, run.manifest.source[-1:])]
    texts = [name for name in (*sizes, MANIFEST) if name.endswith(_TEXT) and not name.endswith(_NOT_SCANNED)]
    refuse_leaks(staging, texts, [path.resolve() for path in (*places, *contents.local_folders)])
    return warnings


def _write_weights(contents: Contents, *, merged: bool, gguf: bool) -> None:
    from selfrag.models.export.merged import write_merged
    from selfrag.models.export.peft_adapter import write_portable

    config, generator = contents.run.settings.generator, contents.run.folder / "generator"
    if config.train:
        # PEFT writes a card of its own, so it gets a folder of its own.
        write_portable(generator, plain := contents.target / "peft", contents.name_of(config.model))
        for path in plain.iterdir():
            path.rename(contents.target / path.name)
        plain.rmdir()
    if merged:
        write_merged(generator, contents.target / "merged")
    if gguf:
        write_merged(generator, contents.target / "gguf", gguf=True)


def _write_index(run: StoredRun, staging: RunFolder) -> None:
    """Build an embedded index, whatever the run uses. It is built anew, as an updated one retains deleted text."""
    for path in (run.folder / "index").glob("vectors-*"):
        shutil.copyfile(path, staging / "index" / path.name)
    with closing(Components.of(open_run(staging, True, {}))) as exported:
        corpus = exported.run.corpus
        exported.indexes.passages.sync(corpus.passages, corpus.digest)
        exported.indexes.sync_facts(staging / "plugin")
