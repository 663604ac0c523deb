"""Questions to show to a newcomer, as candidates: the caller keeps those that the model answers."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from selfrag.corpus.snapshot import QUESTIONS
from selfrag.files import fingerprint, read_rows
from selfrag.records import Passage, Question, question_from_row
from selfrag.run.folder import SYNTHETIC_QUESTIONS
from selfrag.run.stored_run import StoredRun

MAX_CHARACTERS = 140
PASSAGES_READ = 2000


def example_candidates(run: StoredRun) -> list[Question]:
    """The card's examples; or else training questions, and then questions made of headings.

    No dev, test or tuning question is ever among them. People's own training questions are, only if the data set is
    public: anyone who may ask can read the documents, but not what others have asked.
    """
    if examples := run.task.domain.spec.card.examples:
        return [Question(f"card-{number}", text) for number, text in enumerate(examples)]
    headings = filter(None, map(_from_heading, islice(run.corpus.passages(), PASSAGES_READ)))
    return list({q.text: q for q in (*_varied(_training_questions(run)), *_varied(headings))}.values())


def _training_questions(run: StoredRun) -> list[Question]:
    synthetic, data = run.documents / "label" / SYNTHETIC_QUESTIONS, run.task.data
    questions = list(map(question_from_row, read_rows(synthetic))) if synthetic.is_file() else []
    # Whether another run's questions are public is not this data set's to say.
    if (
        (data.public or data.model_written)
        and not run.other_documents
        and (run.folder / "corpus" / QUESTIONS).is_file()
    ):
        questions += run.corpus.questions("train")
    return [
        question for question in questions if question.split == "train" and question.answers and not question.history
    ]


def _from_heading(passage: Passage) -> Question | None:
    heading = (passage.section or "").rpartition(" > ")[2]
    question = Question(passage.id, heading or passage.title, doc=passage.doc)
    if question.text.endswith("?"):
        return question
    if heading and passage.title and heading != passage.title:
        return replace(question, text=f"What does “{passage.title}” say about “{heading}”?")
    return replace(question, text=f"What is “{question.text}” about?") if question.text else None


def _varied(questions: Iterable[Question]) -> list[Question]:
    """One for each document, in a fixed order. Those that are written as whole questions go first."""
    short = (question for question in questions if len(question.text) <= MAX_CHARACTERS)
    firsts: dict[str, Question] = {}
    for question in sorted(
        short, key=lambda q: (not (q.text[0].isupper() and q.text.endswith("?")), fingerprint(q.id))
    ):
        firsts.setdefault(question.doc or question.id, question)
    return list(firsts.values())
