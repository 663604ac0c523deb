"""Human labels for the critic, from a plugin's loader or from files, and generator rows in the released format."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from selfrag import tokens
from selfrag.corpus.download import fetch_manifest, read_manifest
from selfrag.corpus.tables.judgements import Judgement, judgement, read_judgements
from selfrag.corpus.tables.reader import Row, read_table
from selfrag.domain.plugin import Task
from selfrag.errors import DataError, SettingsError, suggest
from selfrag.files import file_sha256, fingerprint
from selfrag.labeling.cases import Labelled
from selfrag.labeling.prompted import LABELS, spelled_label
from selfrag.progress import warn
from selfrag.records import Case
from selfrag.released import annotated_from_released, case_from_input
from selfrag.segments import Annotated

_REQUIRED_COLUMNS = {
    "retrieve": ("question",),
    "relevance": ("question", "passage"),
    "support": ("passage", "answer"),
    "utility": ("question", "answer"),
}
_HELD_OUT = {"": False, "train": False, "dev": True, "test": True, "validation": True}


def human_labels(task: Task) -> list[Labelled]:
    """Load the sets that ``teacher.labels`` names.

    Each set gives a seeded sample of at most ``teacher.label_rows`` for each group and split. A training row whose case
    is also held out is dropped.
    """
    rows: list[Labelled] = []
    for name in task.settings.teacher.labels:
        parts: dict[tuple[str, bool], list[Labelled]] = {}
        source = name if name in task.domain.spec.labels else Path(name).name
        for entry in _judgements(task, name):
            row = _labelled(entry, source)
            parts.setdefault((row.case.group, row.held_out), []).append(row)
        for part in parts.values():
            part.sort(key=lambda row: fingerprint(task.settings.seed, row.case))
            rows += part[: task.settings.teacher.label_rows]
    held_out = {row.case for row in rows if row.held_out}
    return [row for row in rows if row.held_out or row.case not in held_out]


def labels_identity(task: Task) -> list[Any]:
    """A value to fingerprint, which changes when the human labels may have. Nothing is downloaded."""
    sets, identities = task.domain.spec.labels, list[Any]()
    if unknown := set(task.settings.teacher.label_folders) - set(sets):
        raise SettingsError(f'teacher.label_folders: no set "{min(unknown)}". {suggest(min(unknown), sets)}')
    for name in task.settings.teacher.labels:
        if name not in sets:
            identities.append(file_sha256(_file(task, name, "teacher.labels")))
        elif folder := _local_copy(task, name):
            identities.append([sets[name].loader, *(file_sha256(p) for p in sorted(folder.iterdir()) if p.is_file())])
        else:
            identities.append([sets[name].loader, read_manifest(task.domain.folder / sets[name].manifest).files])
    return identities


def imported_rows(task: Task) -> list[Annotated]:
    """The generator rows of the files that ``annotate.rows`` names."""
    tables = (read_table(path, known=("instruction", "input", "output")) for path in row_files(task))
    return [annotated_from_released(row.cells, row.place) for table in tables for row in table]


def row_files(task: Task) -> list[Path]:
    return [_file(task, name, "annotate.rows") for name in task.settings.annotate.rows]


def _file(task: Task, name: str, setting: str) -> Path:
    for path in (task.domain.folder / Path(name).expanduser(), Path(name)):
        if path.is_file():
            return path
    sets = task.domain.spec.labels if setting == "teacher.labels" else {}
    advice = f" Or name a set of the plugin. {suggest(name, sets)}" if sets else ""
    raise SettingsError(f'{setting}: there is no file "{name}" here or in {task.domain.folder}. Check it.{advice}')


def _local_copy(task: Task, name: str) -> Path | None:
    if not (given := task.settings.teacher.label_folders.get(name)):
        return None
    if not (folder := Path(given).expanduser()).is_dir():
        raise SettingsError(f"teacher.label_folders.{name}: {folder} is not a folder. Check the path.")
    return folder


def _judgements(task: Task, name: str) -> Iterable[Judgement]:
    if not (spec := task.domain.spec.labels.get(name)):
        return read_judgements(_file(task, name, "teacher.labels"))
    if not (loader := task.hooks.get(spec.loader)):
        raise SettingsError(f'{task.hooks.path} has no function "{spec.loader}". Write it, or correct [labels.{name}].')
    try:
        folder = _local_copy(task, name) or fetch_manifest(task.domain.folder / spec.manifest)
    except DataError as error:
        if not spec.optional:
            raise
        warn(
            f'The critic goes without the labels of "{name}". {error}\n'
            f"To use a copy of them, repeat the command with --set teacher.label_folders.{name}=FOLDER."
        )
        return ()
    with task.hooks.blamed():
        rows = list(loader(folder))
    if not all(isinstance(row, Mapping) for row in rows):
        raise SettingsError(f"{task.hooks.path}: {spec.loader}() must return dicts with a label and its texts.")
    return [judgement(Row(f"{spec.loader}(), row {number}", row)) for number, row in enumerate(rows, 1)]


def _labelled(row: Judgement, source: str) -> Labelled:
    released = row.label is None and row.input is not None
    row.require("answer" if released else "label")
    raw_label = (row.answer if released else row.label) or ""
    if not (label := spelled_label(raw_label.partition("\n")[0])):
        raise DataError(f'{row.place}: "{raw_label[:40]}" is no label. {suggest(raw_label[:40], LABELS)}')
    if (held_out := _HELD_OUT.get((row.split or "").lower())) is None:
        raise DataError(f'{row.place}: the split "{row.split}" is unknown. Write train or dev, or leave it empty.')
    group = tokens.group_of(label)
    if released:
        return Labelled(case_from_input(group, row.input or "", row.place), label, held_out, source)
    row.require(*_REQUIRED_COLUMNS[group])
    if empty := [name for name in _REQUIRED_COLUMNS[group] if not getattr(row, name)]:
        raise DataError(f"{row.place}: the label {label} needs a {empty[0]}. Fill it in, or remove the row.")
    sentence = "" if group == "relevance" else row.answer or ""
    passage = "" if group == "utility" else row.passage or ""
    return Labelled(Case(group, row.question or "", passage, sentence=sentence), label, held_out, source)
