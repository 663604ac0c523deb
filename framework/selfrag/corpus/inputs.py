"""A data set's inputs: where they lie, their fingerprint, and the questions among them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from selfrag.corpus.download import fetch_manifest
from selfrag.corpus.manifest import read_manifest
from selfrag.corpus.readers.formats import LATER_SUFFIXES, suffix_of
from selfrag.corpus.readers.hub import PREFIX, dataset_rows
from selfrag.corpus.snapshot import FORMAT
from selfrag.corpus.sources import Listing, Source, list_sources, locate
from selfrag.corpus.tables.reader import cell_text
from selfrag.domain.plugin import Task
from selfrag.errors import DataError, SettingsError
from selfrag.files import fingerprint
from selfrag.progress import warn
from selfrag.records import Document, Question
from selfrag.settings.fingerprints import stable
from selfrag.settings.schema import DocumentSettings

_FIRST_READERS = "selfrag", "spacy", "markdown-it-py", "pypdfium2", "docutils"
_SPLIT_NAMES = {"train": "train", "validation": "dev", "valid": "dev", "val": "dev", "dev": "dev", "test": "test"}


def reader_versions(known: Mapping[str, str] | None = None) -> list[str]:
    """The versions of the libraries that turn files into passages; with ``known``, those of a first-release run."""
    names = _FIRST_READERS if known is not None else (*_FIRST_READERS, "firecrawl-anydoc", "chardet")
    optional = [version("rapidocr")] if known is None and find_spec("rapidocr") else []
    return [(known or {}).get(name) or version(name) for name in names] + optional


class Inputs:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._data = task.data
        self._limits = task.settings.documents

    @cached_property
    def _manifest(self) -> Path:
        return self._task.domain.folder / self._data.manifest

    @cached_property
    def folder(self) -> Path:
        """What the data set's paths are relative to. With a manifest, asking for it downloads."""
        return fetch_manifest(self._manifest) if self._data.manifest else self._task.domain.folder

    @cached_property
    def recipe(self) -> str:
        """All that a document's passages depend on, besides the document."""
        return self._chunking_inputs(FORMAT.version, reader_versions())

    def _chunking_inputs(self, corpus_format: int, readers: Sequence[str]) -> str:
        tables = (stable(self._task.settings, name) for name in ("documents", "chunking"))
        return fingerprint(corpus_format, readers, *tables, self._task.hooks.identity())

    def fingerprint(self, readers: Sequence[str]) -> str:
        """``readers`` are the versions that the run was first built with: newer libraries alone do not rebuild it."""
        settings, data = self._task.settings, self._data
        choices: list[object] = [
            self._chunking_inputs(1, readers),
            settings.seed,
            stable(settings, "questions"),
            stable(settings, "answer"),
            settings.index.existing,
            data.loader,
        ]
        entries = [
            e for named in (data.documents, data.questions) for e in ([named] if isinstance(named, str) else named)
        ]
        if data.manifest:
            # The manifest pins its files, so none needs downloading. Only what lies outside them is looked at.
            files = sorted((file.local_name, file.sha256.lower()) for file in read_manifest(self._manifest).files)
            outside = [entry for entry in entries if entry.startswith((PREFIX, "~")) or Path(entry).is_absolute()]
            listings = [list_sources(locate(outside, self._task.domain.folder, "data"), self._limits)]
            choices += files, data.documents, data.questions
        elif data.loader:
            roots = locate(entries, self.folder, "data")
            listings = [list_sources([root], self._limits, every=True) for root in (self.folder, *roots)]
        else:
            listings = [self._question_files(), *([] if settings.index.existing else [self.document_files()])]
            if len(readers) == len(_FIRST_READERS) and not settings.index.existing:
                # Files that its release could not read do not rebuild a stored run, until it is refreshed.
                listings[1].sources = [s for s in listings[1].sources if suffix_of(s.name) not in LATER_SUFFIXES]
        contents = [[(source.name, source.digest(self._limits)) for source in found.sources] for found in listings]
        return fingerprint(choices, contents, [found.problems for found in listings])

    def document_files(self, *leave: Path) -> Listing:
        """Never the question files, nor the folders in ``leave``."""
        roots = locate(self._data.documents or ("." if self._data.manifest else ""), self.folder, "documents")
        if not roots:
            raise DataError(
                f'The data set "{self._task.data_name}" has no documents. Set documents = "a/folder" under '
                f"[data.{self._task.data_name}] in domain.toml."
            )
        questions = [source.location for source in self._question_files().sources]
        return list_sources(roots, self._limits, leave=[*questions, *leave])

    def _question_files(self) -> Listing:
        return list_sources(locate(self._data.questions, self.folder, "questions"), DocumentSettings())

    def load(self) -> tuple[list[Document], list[Question]]:
        """What the data set's loader returns."""
        hooks, name = self._task.hooks, self._data.loader
        loader = hooks.get(name)
        if loader is None:
            raise SettingsError(f'{hooks.path} has no function "{name}". Write it, or correct loader in domain.toml.')
        result = loader(self.folder)
        if isinstance(result, tuple | list) and len(result) == 2:
            with hooks.blamed():
                documents, questions = list(result[0]), list(result[1])
            if all(isinstance(d, Document) for d in documents) and all(isinstance(q, Question) for q in questions):
                return [replace(document, id=str(document.id)) for document in documents], questions
        raise SettingsError(f"{hooks.path}: {name}() must return a list of Documents and a list of Questions.")

    def questions(self, scratch: Path) -> list[Question]:
        """The questions of the data set's files, in order."""
        from selfrag.corpus.questions.reader import read_questions

        settings, questions = self._task.settings, []
        named = locate(self._data.documents, self.folder, "documents") if not settings.index.existing else []
        for source in self._question_files().sources:
            found = read_questions(_as_file(source, scratch), settings.questions, encoding=self._limits.encoding)
            if source.location in named:
                # An FAQ's rows are documents, each with its question as the title.
                found = [replace(question, doc=question.doc or question.text) for question in found]
                warn(f"{source.name} gives both documents and questions, so scores on its questions will be too high.")
            questions += found
        return questions


def _as_file(source: Source, scratch: Path) -> Path:
    """A Hugging Face set is written out as JSONL, and then read like any question file."""
    if isinstance(source.location, Path) and source.location.is_file():
        return source.location
    path = scratch / f"{''.join(c if c.isalnum() else '-' for c in source.name)}.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for split, row in dataset_rows(source.location, source.name):
            cells = {**({"split": _SPLIT_NAMES[split]} if split in _SPLIT_NAMES else {}), **row.cells}
            file.write(json.dumps(cells, default=cell_text) + "\n")
    return path
