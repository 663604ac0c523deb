"""A built corpus: a folder of passages and questions that works wherever it is moved."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json

from selfrag.errors import Damaged
from selfrag.files import read_json, recalled_sha256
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
    """``changed`` counts the documents that were added or edited since the previous build, ``removed`` those gone.

    ``unread`` says, for each kind of thing that was left out, how many each file has.
    """

    documents: int
    passages: int
    changed: int
    removed: int
    questions: dict[str, int]
    skipped: tuple[str, ...] = ()
    unresolved: tuple[str, ...] = ()
    overlap: tuple[str, ...] = ()
    unread: dict[str, dict[str, int]] = field(default_factory=dict)


class Corpus:
    """Reads what ``build_corpus`` wrote. ``digest`` and ``questions_digest`` change with the content, only."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        summary = FORMAT.migrate(self._read(SUMMARY), folder)
        self.digest: str = summary["digest"]
        self.questions_digest: str = summary["questions_digest"]

    def passages(self) -> Iterator[Passage]:
        """Streamed, in document order."""
        return (Passage(**row) for row in self._rows(PASSAGES, "digest"))

    def questions(self, split: Split | None = None) -> list[Question]:
        return [
            question_from_row(row) for row in self._rows(QUESTIONS, "questions_digest") if split in (None, row["split"])
        ]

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
        except (FileNotFoundError, ValueError) as error:
            raise self._damaged(name) from error

    def _rows(self, name: str, digest: str) -> Iterator[Any]:
        """A file that is cut at the end of a line still parses, so it is first checked against its digest."""
        try:
            if not recalled_sha256(self.folder / name).startswith(self._read(SUMMARY)[digest]):
                raise self._damaged(name)
            with (self.folder / name).open("rb") as lines:
                yield from map(from_json, lines)  # several times as fast as json.loads
        except (FileNotFoundError, ValueError) as error:
            raise self._damaged(name) from error

    def _damaged(self, name: str) -> Damaged:
        return Damaged(
            f"{self.folder / name} is missing or damaged. An export must be copied or exported again. "
            f"To repair a run, run: selfrag refresh {shlex.quote(str(self.folder.parent))}"
        )
