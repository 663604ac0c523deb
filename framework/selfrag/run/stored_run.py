"""An opened run: its task, its folder and its questions. It loads no model and opens no index."""

import random
from dataclasses import dataclass

from selfrag.corpus.snapshot import QUESTIONS, Corpus
from selfrag.domain.plugin import Task
from selfrag.errors import DataError, RunError
from selfrag.files import fingerprint, read_rows
from selfrag.records import SPLITS, Question, Split, question_from_row
from selfrag.run.folder import SYNTHETIC_QUESTIONS, RunFolder
from selfrag.run.manifest import Manifest
from selfrag.settings.schema import Settings


@dataclass(frozen=True)
class StoredRun:
    """``other_documents`` is another run, whose documents are searched in place of this one's."""

    task: Task
    folder: RunFolder
    manifest: Manifest
    other_documents: RunFolder | None = None

    @property
    def settings(self) -> Settings:
        return self.task.settings

    @property
    def documents(self) -> RunFolder:
        """The run that holds the corpus, the index and the facts."""
        return self.other_documents or self.folder

    @property
    def corpus(self) -> Corpus:
        """Read anew on each use, as a stage or a refresh may have replaced it."""
        return Corpus(self.documents / "corpus")

    def rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self.settings.seed}/{purpose}")

    def questions(self, split: Split, limit: int | None = None) -> list[Question]:
        """A split's real questions, or else its synthetic ones; a seeded sample if there are more than ``limit``."""
        if self.manifest.export and not (self.folder / "corpus" / QUESTIONS).is_file():
            raise RunError(
                f"{self.folder.path} is an export without its questions, which this needs. Use its run: an export "
                "has them only with --with-corpus, and where the data set is public."
            )
        questions = self.corpus.questions(split)
        if not questions:
            if not (path := self.folder / "label" / SYNTHETIC_QUESTIONS).is_file():
                raise RunError(
                    f"There are no {split} questions. Add some to the domain, or synthesize them with --until label."
                )
            questions = [question_from_row(row) for row in read_rows(path) if row["split"] == split]
        return self.sample(questions, split, limit)

    def synthetic_splits(self) -> list[Split]:
        """The splits that have no real questions."""
        empty = [split for split in SPLITS if not self.corpus.report.questions[split]]
        closed = self.settings.answer.style == "closed"
        if empty and (closed or self.settings.questions.synthetic == "never"):
            why = "cannot be written for a closed set" if closed else 'are off (questions.synthetic = "never")'
            raise DataError(f"There are no questions for {', '.join(empty)}, and synthetic ones {why}. Add real ones.")
        return empty

    def sample(self, questions: list[Question], split: Split, limit: int | None) -> list[Question]:
        """Up to ``limit`` in a seeded order. An answerable one leads, so that even the smallest sample has one."""
        if not any(question.answers for question in questions):
            raise DataError(f'The "{split}" split has no question with an answer. Add some, or change their "split".')
        order = sorted(questions, key=lambda question: fingerprint(self.settings.seed, question.id))
        first = next(question for question in order if question.answers)
        return [first, *(question for question in order if question is not first)][:limit]
