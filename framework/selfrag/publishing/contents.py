"""What goes into an export. Each file is named here: nothing is copied because it happens to lie in the run."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import tomlkit

from selfrag.corpus import snapshot
from selfrag.files import file_sha256, read_json, write_json, write_text
from selfrag.models.loading import INCLUDED, model_files
from selfrag.publishing.privacy import shared_command, shared_settings, without_paths
from selfrag.reporting.card import render_card
from selfrag.run.components import Components
from selfrag.run.folder import (
    CARD,
    MANIFEST,
    PREDICTIONS,
    STUDY_DETAILS,
    SYNTHETIC_QUESTIONS,
    RunFolder,
    manifest_json,
    write_record,
)
from selfrag.run.manifest import EXPORT_FORMAT, ExportInfo
from selfrag.run.presets import USER_PRESETS, Presets, UserPresets
from selfrag.run.stored_run import StoredRun
from selfrag.run.tuning_questions import TUNING_QUESTIONS
from selfrag.settings.layers import RETIRED
from selfrag.settings.schema import Settings
from selfrag.stages.card import summarise

# The settings that name models which answering or grading loads.
_MODEL_SETTINGS = ("generator.model", "critic.model", "critic.support_model", "search.reranker")
_WEIGHTS = ("adapter_config.json", "adapter_model.safetensors", "token_rows.safetensors", "generator.json")
_ALWAYS = (
    *(f"{part}/{name}" for part in ("generator", "critic/*", "self_search") for name in _WEIGHTS),
    *("plugin/plugin.py", "strategies.json", "tune/front.png", "eval/risk-coverage.png"),
    "self_search/rewards.png",
)
_PUBLIC = ("plugin/prompts/*.jinja", "tune/trials.csv")
_QUOTING = ("tune/report.html", f"eval/{PREDICTIONS}")
_CORPUS = (
    *(f"corpus/{name}" for name in (snapshot.SUMMARY, snapshot.PASSAGES, snapshot.GLOSSARY)),
    "plugin/facts.jsonl",
)
_STUDY_AGGREGATES = ("trials", "front", "importances", "effects", "varied_from", "by_threshold", "by_w_sup")
_QUESTIONS = (f"corpus/{snapshot.QUESTIONS}", f"label/{SYNTHETIC_QUESTIONS}", TUNING_QUESTIONS)


@dataclass
class Contents:
    components: Components
    target: Path
    with_corpus: bool

    @property
    def run(self) -> StoredRun:
        return self.components.run

    @cached_property
    def local_models(self) -> dict[str, Path]:
        """The models that lie in a local folder, by the settings that name them. The export gets a copy of each."""
        settings = self.run.settings
        keys = [key for key in _MODEL_SETTINGS if settings.generator.train or not key.startswith("critic.")]
        keys += ["index.embedder"] * (settings.index.mode != "bm25") + [
            "self_search.model"
        ] * settings.self_search.enabled
        keys += ["facts.nli"] * (self.run.folder / "facts").is_dir()
        names = {key: str(reduce(getattr, key.split("."), settings)) for key in keys}
        return {key: Path(name) for key, name in names.items() if name and Path(name).is_dir()}

    @cached_property
    def local_folders(self) -> dict[Path, str]:
        """Those models and the presets' local rerankers, each with its folder in the export."""
        presets = Presets(self.run)
        rerankers = [search.reranker for name in presets.params if (search := presets[name].search)]
        local = dict.fromkeys(Path(name) for name in rerankers if name and Path(name).is_dir())
        folders: dict[Path, str] = {}
        for key, path in [*self.local_models.items(), *((f"reranker.{n}", path) for n, path in enumerate(local, 1))]:
            folders.setdefault(path, f"models/{key.replace('.', '-')}")
        return folders

    @cached_property
    def command(self) -> str:
        return shared_command(self.run.manifest.command, self.run.task.domain.name, self.local_models)

    @cached_property
    def may_quote(self) -> bool:
        """Whether dev and test questions may be quoted. A user's own may be only where they are exported too."""
        records = self.run.folder.records().values()
        if any("feedback" in record.metrics for record in records):
            return False
        own = self.run.tuning_questions or any("tuned_on" in record.metrics for record in records)
        return self.run.task.data.public and (self.with_corpus or not own)

    def name_of(self, model: str) -> str:
        """A Hub id stays as it is. A folder becomes that of its copy, within the export."""
        return self.local_folders.get(Path(model), model)

    def write(self) -> None:
        public = self.run.task.data.public
        self._copy(
            [*_ALWAYS, *_PUBLIC * public, *_CORPUS * self.with_corpus, *_QUESTIONS * (public and self.with_corpus)]
        )
        self._copy(["plugin/prompts/answer.jinja"] * self.run.settings.llm.writes)
        self._copy(_QUOTING * self.may_quote)
        self._write_models()
        self._write_plugin()
        for name, record in self.run.folder.records().items():
            metrics = dict(record.metrics)
            if "search_methods" in metrics:
                metrics["search_methods"] = list(map(self._with_included_model, metrics["search_methods"]))
            shared = replace(record, settings=self._settings(record.settings), metrics=without_paths(metrics))
            write_record(self.target / name, replace(shared, files=None))
        if (self.run.folder / USER_PRESETS).is_file():
            user = UserPresets.read(self.run.folder)
            named = {name: without_paths(self._with_included_model(row)) for name, row in user.named.items()}
            replace(user, named=named).write(RunFolder(self.target))
        study = read_json(self.run.folder / "tune" / STUDY_DETAILS)
        if not self.may_quote:  # the changes quote dev questions and their answers
            study = {key: study[key] for key in _STUDY_AGGREGATES if key in study}
            study |= {"changes": {"count": 0, "shown": []}}
        write_json(self.target / "tune" / STUDY_DETAILS, study)
        if self.with_corpus:
            report = replace(self.run.corpus.report, skipped=(), unresolved=(), overlap=(), unread={})
            write_json(self.target / "corpus" / snapshot.REPORT, asdict(report))
        self.write_manifest({})

    def write_manifest(self, files: dict[str, int]) -> None:
        """``files`` has the size of each other file."""
        hashes = {name: file_sha256(self.target / name) for name in files if name != CARD}
        manifest = replace(
            self.run.manifest,
            command=self.command,
            source=[],
            models={name: pin for name, pin in self.run.manifest.models.items() if not Path(pin).is_absolute()},
            settings=self._settings(self.run.manifest.settings),
            defaults={},
            export=ExportInfo(self.with_corpus, files, EXPORT_FORMAT.version, hashes),
        )
        write_json(self.target / MANIFEST, manifest_json(manifest))

    def write_card(self) -> list[str]:
        """Write the model card, and return its licence warnings."""
        task, summary = self.run.task, summarise(self.components)
        quoted = summary.predictions if self.may_quote else []
        metrics = without_paths(summary.metrics)
        shared = replace(summary, metrics=metrics, command=self.command, predictions=quoted, has_index=self.with_corpus)
        write_text(self.target / CARD, render_card(task, shared))
        return list(summary.licence_warnings)

    def _settings(self, values: dict[str, Any]) -> dict[str, Any]:
        included = {key: INCLUDED + self.name_of(str(path)) for key, path in self.local_models.items()}
        return Settings(**shared_settings({**values, RETIRED: {}}, included)).model_dump(mode="json")

    def _with_included_model(self, row: dict[str, Any]) -> dict[str, Any]:
        folder = self.local_folders.get(Path(row.get("model", "")))
        return row | {"model": INCLUDED + folder} if folder else row

    def _copy(self, patterns: Iterable[str]) -> None:
        root = self.run.folder.path
        for path in (path for pattern in patterns for path in root.glob(pattern)):
            _copy_file(path, self.target / path.relative_to(root))

    def _write_models(self) -> None:
        for name, key, prefix in (
            ("adapter_config.json", "base_model_name_or_path", ""),
            ("generator.json", "base", INCLUDED),
        ):
            for path in self.target.rglob(name):
                config = read_json(path)
                if (base := self.name_of(config[key])) != config[key]:
                    write_json(path, config | {key: prefix + base})
        for folder, name in self.local_folders.items():
            for path in model_files(folder):
                _copy_file(path, self.target / name / path.relative_to(folder))

    def _write_plugin(self) -> None:
        """Write a ``domain.toml`` with only the card and the data's credits, and so with no path to the data."""
        task, spec = self.run.task, self.run.task.domain.spec
        data = task.data.model_dump(include={"description", "licence", "credit", "model_written", "public"})
        values = {
            "format": spec.format,
            "name": spec.name,
            "card": spec.card.model_dump(),
            "data": {task.data_name: data},
        }
        write_text(self.target / "plugin" / "domain.toml", tomlkit.dumps(values))


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
