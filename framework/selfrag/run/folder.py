"""The run folder: its manifest, its lock, and stages that appear whole or not at all."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from selfrag.corpus.incremental import LEDGER
from selfrag.errors import Damaged, RunError, storage_errors
from selfrag.files import read_json, write_json
from selfrag.models.loading import located
from selfrag.run import spares
from selfrag.run.manifest import EXPORT_FORMAT, RECORD_FORMAT, RUN_FORMAT, Manifest, StageRecord
from selfrag.run.staging import sweep_staging
from selfrag.settings.migrations import migrate_stored

T = TypeVar("T")

MANIFEST = "manifest.json"
RECORD = "stage.json"
CARD = "README.md"
LOCK = ".lock"
CANDIDATE_CACHE = "candidates.sqlite3"
STUDIES = "studies.sqlite3"
FINETUNED = "rag-finetuned"
# Files that one stage writes and others read.
LABELS = "labels.jsonl"
RULES = "rules.json"
SYNTHETIC_QUESTIONS = "written_questions.jsonl"
TRAINING_TEXTS = "texts.jsonl"
STUDY_DETAILS = "study.json"
PREDICTIONS = "predictions.jsonl"

# Both skip a field that this release no longer has.
_MANIFEST, _RECORD = TypeAdapter(Manifest), TypeAdapter(StageRecord)


def write_record(stage_folder: Path, record: StageRecord) -> None:
    write_json(stage_folder / RECORD, {"format": RECORD_FORMAT.version, **asdict(record)})


def manifest_json(manifest: Manifest) -> dict[str, Any]:
    return {
        "format": RUN_FORMAT.version,
        **{key: value for key, value in asdict(manifest).items() if value is not None},
    }


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def manifest(self) -> Manifest:
        if not (path := self / MANIFEST).is_file() and not self._was_run():
            raise RunError(f"{self.path} is not a run: it has no {MANIFEST}. Make one with: selfrag run DOMAIN")
        stored = self._read_or_spare(MANIFEST)
        if not isinstance(stored, dict) or not {"domain", "profile", "settings"} <= set(stored):
            raise RunError(f"{path} is not the manifest of a run. Choose another folder.")
        stored = RUN_FORMAT.migrate(stored, self.path)
        if "export" in stored:
            stored["export"] = EXPORT_FORMAT.migrate(stored["export"], self.path)
        migrated = {key: migrate_stored(stored[key]) for key in ("settings", "defaults") if key in stored}
        return self._parse(_MANIFEST, stored | migrated, path)

    def write_manifest(self, manifest: Manifest) -> None:
        """Each stage's own record is the truth, since it is renamed into place with the stage. This gathers them."""
        records = self.records()
        stages = {
            name: {"fingerprint": record.fingerprint, "seconds": record.seconds, "metrics": record.metrics}
            for name, record in records.items()
        }
        gathered = {"figures_are_older": self.figures_are_older(), "stages": stages}
        write_json(self / MANIFEST, manifest_json(manifest) | gathered)
        spares.keep_records(self.path, [MANIFEST, *(f"{name}/{RECORD}" for name in records)])

    def record(self, stage: str) -> StageRecord | None:
        path = self / stage / RECORD
        # Any other stage's folder appears together with its record.
        if not path.parent.is_dir() or (stage == "index" and not self._has_record(stage)):
            return None
        stored = self._read_or_spare(f"{stage}/{RECORD}")
        stored = RECORD_FORMAT.migrate({**stored, "stage": stage} if isinstance(stored, dict) else stored, path)
        record = self._parse(_RECORD, stored, path)
        settings = migrate_stored(record.settings)
        for table in (table for table in settings.values() if isinstance(table, dict)):
            table.update({key: located(value, self.path) for key, value in table.items() if isinstance(value, str)})
        return replace(record, settings=settings)

    def records(self) -> dict[str, StageRecord]:
        """The finished stages, in their order."""
        names = sorted(path.name for path in self.path.glob("[!.]*") if self._has_record(path.name))
        records = [(name, record) for name in names if (record := self.record(name))]
        return dict(sorted(records, key=lambda pair: pair[1].position))

    def finished(self, stage: str) -> StageRecord:
        if record := self.record(stage):
            return record
        raise RunError(
            f'{self.path} has not finished its "{stage}" stage. Repeat the selfrag run command to resume it.'
        )

    def require_run(self) -> None:
        if (self / MANIFEST).is_file() and self.manifest().export:
            raise RunError(f"{self.path} is an export, which does not change. Change its run, and export that again.")

    def require_training(self) -> None:
        if not self.finished("critic").metrics:
            raise RunError(f"{self.path} was run with generator.train = false, so it has no critic or training rows.")

    def is_tuned(self) -> bool:
        """Whether the presets are of the present generator."""
        tune = self.record("tune")
        return bool(tune and tune.after["generator"] == self.finished("generator").output)

    def is_evaluated(self) -> bool:
        """Whether the evaluation and the presets are both of the present generator."""
        measured = self.record("eval")
        return bool(measured and self.is_tuned() and measured.after["generator"] == self.finished("generator").output)

    def figures_are_older(self) -> bool:
        """Whether the documents have changed since the evaluation."""
        measured, index = self.record("eval"), self.record("index")
        return bool(measured and index and measured.after["index"] != index.output)

    def damaged(self, what: str, stage: str = "") -> Damaged:
        """The error for a damaged file, with the command that repairs it. ``stage`` is the one that wrote it."""
        said = f"{what} is missing or damaged."
        if not (self / MANIFEST).exists() and RunFolder(self.path.parent.parent)._was_run():
            return Damaged(f"{said} Restore or delete {self.path}; selfrag tune makes it again, with its llm settings.")
        if not self._was_run():
            return Damaged(f"{said} Copy or download this export again, or export its run again.")
        if stage in ("corpus", spares.PLUGIN):
            return Damaged(f"{said} To repair it, run: selfrag refresh {shlex.quote(str(self.path))}")
        redo = f'redo the "{stage}" stage' if stage else "repair it"
        return Damaged(f"{said} Restore it from a backup, or {redo} with: {self._command()}")

    @contextmanager
    def writing(self, *, wait: bool = False) -> Iterator[None]:
        """Hold the one writer's lock, and restore what has a spare copy. The lock ends with its process."""
        is_run = (self / MANIFEST).exists() or self._was_run()
        if self.path.is_file() or (self.path.is_dir() and not is_run and self._has_files()):
            raise RunError(f"{self.path} exists and is not a run. Choose a new or empty folder with --out.")
        if not self._was_run():
            self.require_run()
        sweep_staging()
        with storage_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                held = FileLock(self / LOCK, timeout=-1 if wait else 0).acquire()
            except Timeout:
                raise RunError(
                    f"Another process is writing {self.path}. Wait for it, or choose another --out."
                ) from None
            with held:
                if self._was_run():
                    with suppress(Damaged):  # selfrag run writes a lost manifest anew
                        lost = spares.damaged_plugin_files(self.path, self.manifest().source)
                        spares.restore(self.path, [*spares.damaged_records(self.path), *lost])
                yield

    def workspace(self, stage: str, fingerprint: str) -> Path:
        """A temporary folder for a stage. It outlives a kill, for the same inputs to take up again."""
        workspace = self / f".{stage}.{fingerprint}"
        for leftover in self.path.glob(f".{stage}.*"):
            if leftover != workspace:
                shutil.rmtree(leftover)
        workspace.mkdir(exist_ok=True)
        return workspace

    def commit(self, stage: str, workspace: Path) -> None:
        old = self / f".{stage}.old"
        if (self / stage).exists():
            (self / stage).rename(old)
        workspace.rename(self / stage)
        shutil.rmtree(old, ignore_errors=True)

    def _has_files(self) -> bool:
        return any(not path.name.startswith(".") for path in self.path.iterdir())

    def _has_record(self, stage: str) -> bool:
        return any((root / stage / RECORD).is_file() for root in (self.path, self / spares.SPARE))

    def _was_run(self) -> bool:
        """Whether it is a run, and no export or other folder. Any one of three files tells, as each may be lost."""
        if (self / spares.SPARE / MANIFEST).is_file() or (self / "corpus" / LEDGER).is_file():
            return True
        stored = read_json(self / MANIFEST) if spares.is_json(self / MANIFEST) else None
        return isinstance(stored, dict) and "domain" in stored and not stored.get("export")

    def _command(self) -> str:
        """The command that made the run, as far as it got, for wherever the run and its plugin now lie."""
        manifest = self.manifest()
        words = shlex.split(manifest.command)
        plugins = [self / place for place in manifest.source if (self / place / "domain.toml").is_file()]
        words[2] = str(plugins[0].resolve()) if plugins else words[2]
        last = ["card", *self._read_or_spare(MANIFEST).get("stages", ())][-1]  # a stage's record may be the damage
        return shlex.join([*words, "--out", str(self.path), *["--until", last] * (last != "card")])

    def read(self, path: Path, fix: str = "") -> Any:
        """A JSON file of the run. ``fix`` is the advice for one that no stage wrote."""
        try:
            return read_json(path)
        except (ValueError, FileNotFoundError) as error:
            if fix and self._was_run():
                raise Damaged(f"{path} is damaged. {fix.replace(' RUN', f' {shlex.quote(str(self.path))}')}") from error
            raise self._unreadable(path) from error

    def _read_or_spare(self, name: str) -> Any:
        for root in (self.path, self / spares.SPARE):
            with suppress(ValueError, FileNotFoundError):
                return read_json(root / name)
        raise self._unreadable(self / name)

    def _parse(self, schema: TypeAdapter[T], stored: Any, path: Path) -> T:
        try:
            return schema.validate_python(stored)
        except ValidationError as error:
            raise self._unreadable(path) from error

    def _unreadable(self, path: Path) -> Damaged:
        if path == self / MANIFEST and self._was_run():
            return Damaged(
                f"{path} is missing or damaged. Repeat the selfrag run command that made the run: "
                "it writes the manifest anew, and keeps the stages."
            )
        return self.damaged(str(path))
