"""A built corpus: a folder of passages and questions that works wherever it is moved."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from selfrag.errors import RunError
from selfrag.files import read_json, read_rows
from selfrag.formats import Format
from selfrag.records import Passage, Question, Split, question_from_row

FORMAT = Format("corpus")
SUMMARY = "corpus.json"  # written last: a folder that has it is complete
PASSAGES = "passages.jsonl"
QUESTIONS = "questions.jsonl"
GLOSSARY = "glossary.json"
REPORT = "report.json"


@dataclass(frozen=True)
class CorpusReport:
    """``changed`` counts the documents that were added or edited since the previous build, ``removed`` those gone."""

    documents: int
    passages: int
    changed: int
    removed: int
    questions: dict[str, int]
    skipped: tuple[str, ...] = ()
    unresolved: tuple[str, ...] = ()
    overlap: tuple[str, ...] = ()


class Corpus:
    """Reads what ``build_corpus`` wrote. ``digest`` and ``questions_digest`` change with the content, only."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        summary = FORMAT.migrate(self._read(SUMMARY), folder)
        self.digest: str = summary["digest"]
        self.questions_digest: str = summary["questions_digest"]

    def passages(self) -> Iterator[Passage]:
        """Streamed, in document order."""
        return (Passage(**row) for row in self._rows(PASSAGES))

    def questions(self, split: Split | None = None) -> list[Question]:
        return [question_from_row(row) for row in self._rows(QUESTIONS) if split in (None, row["split"])]

    @cached_property
    def glossary(self) -> dict[str, str]:
        """Each term with the meaning that most documents give it."""
        return self._read(GLOSSARY)

    @cached_property
    def report(self) -> CorpusReport:
        return TypeAdapter(CorpusReport).validate_python(self._read(REPORT))

    def _read(self, name: str) -> Any:
        try:
            return read_json(self.folder / name)
        except (OSError, ValueError) as error:
            raise self._damaged(name) from error

    def _rows(self, name: str) -> Iterator[Any]:
        try:
            yield from read_rows(self.folder / name)
        except (OSError, ValueError) as error:
            raise self._damaged(name) from error

    def _damaged(self, name: str) -> RunError:
        return RunError(f"{self.folder / name} is missing or damaged. Delete {self.folder} and build it again.")
