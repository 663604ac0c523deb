"""The questions that a run has taken from its accepted feedback. Commands take them, and stages read them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

from selfrag.feedback.questions import UNKNOWN
from selfrag.files import fingerprint, write_json
from selfrag.formats import Format
from selfrag.records import Question, Split, question_from_row
from selfrag.run.folder import RunFolder

FEEDBACK_QUESTIONS = "feedback_questions.json"
FORMAT = Format("feedback questions")
# From this many on, they take the place of a split's synthetic questions.
ENOUGH: dict[Split, int] = {"dev": 30, "test": 20}


@dataclass(frozen=True)
class FeedbackQuestions:
    """``train`` changes only with a training. Until then, the questions that are meant for it are in ``dev``."""

    train: tuple[Question, ...] = ()
    dev: tuple[Question, ...] = ()
    test: tuple[Question, ...] = ()

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        if not (path := folder / FEEDBACK_QUESTIONS).is_file():
            return cls()
        stored = FORMAT.migrate(folder.read(path, "Delete it, and repeat the selfrag run command."), path)
        return cls(*(tuple(map(question_from_row, stored[split])) for split in ("train", "dev", "test")))

    def write(self, folder: RunFolder) -> None:
        write_json(folder / FEEDBACK_QUESTIONS, {"format": FORMAT.version, **asdict(self)})

    def of(self, split: Split) -> Sequence[Question]:
        """Training on an answer that no passage holds would teach the model to make answers up."""
        if split != "train":
            return self.dev if split == "dev" else self.test
        return [q for q in self.train if q.answers != UNKNOWN and (q.gold or not q.answers) and not q.history]

    def digests(self, *splits: Split) -> list[str]:
        """For a stage's inputs. It is empty where there are none, which leaves those inputs as they were."""
        questions = [question for split in splits for question in self.of(split)]
        return [fingerprint(questions)] if questions else []

    def joined(self, split: Split, others: list[Question]) -> list[Question]:
        """The first of ``others`` still leads, as it tells a study whether they are synthetic."""
        return [*others[:1], *sorted(self.of(split), key=lambda question: question.id), *others[1:]]

    def suffice_for(self, split: Split) -> bool:
        questions = self.of(split)
        return split in ENOUGH and len(questions) >= ENOUGH[split] and any(q.answers for q in questions)
