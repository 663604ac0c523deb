"""An opened run: its task, its folder and its questions. It loads no model and opens no index."""

import random
from dataclasses import dataclass, field, replace

from selfrag.corpus.questions.history import for_training
from selfrag.corpus.questions.prepare import locate_questions
from selfrag.corpus.questions.splits import wording
from selfrag.corpus.snapshot import QUESTIONS, Corpus
from selfrag.domain.plugin import Task
from selfrag.errors import DataError, RunError
from selfrag.files import fingerprint, read_rows
from selfrag.records import SPLITS, Question, Split, question_from_row
from selfrag.run.feedback_questions import FeedbackQuestions
from selfrag.run.folder import SYNTHETIC_QUESTIONS, RunFolder
from selfrag.run.integrity import require_intact
from selfrag.run.manifest import Manifest
from selfrag.run.tuning_questions import TuningQuestions
from selfrag.settings.schema import Settings


@dataclass(frozen=True)
class StoredRun:
    """``other_documents`` is another run, whose documents are searched in place of this one's.

    ``given`` are tuning questions that take the place of any that the folder holds. ``overridden`` are the dotted keys
    of the settings that the caller gave.
    """

    task: Task
    folder: RunFolder
    manifest: Manifest
    other_documents: RunFolder | None = None
    given: TuningQuestions | None = None
    overridden: frozenset[str] = frozenset()
    _relocated: dict[tuple[str, str], TuningQuestions] = field(default_factory=dict, compare=False, repr=False)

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

    @property
    def tuning_questions(self) -> TuningQuestions | None:
        return self.given or TuningQuestions.read(self.folder)

    @property
    def feedback(self) -> FeedbackQuestions:
        return FeedbackQuestions.read(self.folder)

    @property
    def has_real_test(self) -> bool:
        """Whether the domain has test questions of its own that are not model-written."""
        return bool(self.corpus.report.questions["test"]) and not self.task.data.model_written

    def test_origin(self) -> dict[str, str | bool]:
        """What results on test must say of the tuning questions: whether they are the test, and if so in-sample."""
        if not (given := self.tuning_questions):
            return {"users_questions": True, "feedback": True} if self._tests_on_feedback() else {}
        own = not self.has_real_test
        return {"tuned_on": given.digest, "users_questions": own, "in_sample": own and not given.of("test")}

    def rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self.settings.seed}/{purpose}")

    def questions(self, split: Split, limit: int | None = None) -> list[Question]:
        """With those from accepted feedback, which take the place of synthetic ones once there are enough."""
        if split == "test" and not self._tests_on_feedback():
            return self._without_feedback(split, limit)
        feedback, others = self.feedback, self._without_feedback(split, limit)
        if split == "test" or (feedback.suffice_for(split) and others and others[0].synthetic):
            return self.sample(list(feedback.of(split)), split, limit)
        return feedback.joined(split, others)[:limit]

    def _tests_on_feedback(self) -> bool:
        return self.feedback.suffice_for("test") and not (self.has_real_test or self.tuning_questions)

    def _without_feedback(self, split: Split, limit: int | None) -> list[Question]:
        """The questions that tune and measure. The tuning questions are dev, and test unless the domain has its own."""
        given = self.tuning_questions
        if not given or split == "train" or (split == "test" and self.has_real_test):
            return self.domain_questions(split, limit)
        given, tested = self._in_present_corpus(given), set(map(wording, self.corpus.questions("test")))
        questions = given.of(split) or given.of("dev")
        return self.sample([question for question in questions if wording(question) not in tested], split, limit)

    def _in_present_corpus(self, given: TuningQuestions) -> TuningQuestions:
        """An edited passage has another id, so the gold passages are found anew once the documents have changed."""
        key = given.digest, self.corpus.digest
        if given.corpus != self.corpus.digest and key not in self._relocated:
            located = locate_questions(given.questions, self.corpus.passages, self.settings)
            self._relocated[key] = replace(given, questions=located.questions)
        return self._relocated.get(key, given)

    def domain_questions(self, split: Split, limit: int | None = None) -> list[Question]:
        """A split's real questions, or else its synthetic ones; a seeded sample if there are more than ``limit``.

        Training reads these, so that tuning questions never change a model.
        """
        if self.manifest.export and not (self.folder / "corpus" / QUESTIONS).is_file():
            raise RunError(
                f"{self.folder.path} is an export without its questions, which this needs. Use its run: an export "
                "has them only with --with-corpus, and where the data set is public."
            )
        questions = self.corpus.questions(split)
        if not questions:
            require_intact(self.folder, ["label"])
            if not (path := self.folder / "label" / SYNTHETIC_QUESTIONS).is_file():
                raise RunError(
                    f"There are no {split} questions. Add some to the domain, or synthesize them with --until label."
                )
            questions = [question_from_row(row) for row in read_rows(path) if row["split"] == split]
        return self.sample(list(map(for_training, questions)) if split == "train" else questions, split, limit)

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
