"""The real questions that a user gave to ``selfrag tune``. They lie outside the stages, and so outlive retraining."""

from dataclasses import asdict, dataclass
from typing import Self

from selfrag.files import write_json
from selfrag.formats import Format
from selfrag.records import Question, Split, question_from_row
from selfrag.run.folder import RunFolder

TUNING_QUESTIONS = "tuning_questions.json"
FORMAT = Format("tuning questions")


@dataclass(frozen=True)
class TuningQuestions:
    """``digest`` is that of the file's questions as read, and ``corpus`` that of the passages that ``gold`` names."""

    source: str
    digest: str
    corpus: str
    questions: tuple[Question, ...]

    @classmethod
    def read(cls, folder: RunFolder) -> Self | None:
        if not (path := folder / TUNING_QUESTIONS).is_file():
            return None
        fix = "Restore it, or delete it and repeat: selfrag tune RUN --questions FILE"
        stored = FORMAT.migrate(folder.read(path, fix), path)
        questions = tuple(map(question_from_row, stored["questions"]))
        return cls(stored["source"], stored["digest"], stored["corpus"], questions)

    def write(self, folder: RunFolder) -> None:
        write_json(folder / TUNING_QUESTIONS, {"format": FORMAT.version, **asdict(self)})

    def of(self, split: Split) -> list[Question]:
        return [question for question in self.questions if question.split == split]
