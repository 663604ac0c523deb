"""Questions to show to a newcomer, as candidates: the caller keeps those that the model answers."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from selfrag.corpus.snapshot import QUESTIONS
from selfrag.files import fingerprint, read_rows
from selfrag.records import Passage, Question, question_from_row
from selfrag.run.folder import SYNTHETIC_QUESTIONS
from selfrag.run.stored_run import StoredRun
from selfrag.text.words import words

MAX_CHARACTERS = 140
PASSAGES_READ = 2000
LONG_WORD = 5


def example_candidates(run: StoredRun) -> list[Question]:
    """The card's examples; or else training questions, and then questions made of headings.

    No dev, test or tuning question is ever among them. People's own training questions are, only if the data set is
    public: anyone who may ask can read the documents, but not what others have asked.
    """
    if examples := run.task.domain.spec.card.examples:
        return [Question(f"card-{number}", text) for number, text in enumerate(examples)]
    passages = list(islice(run.corpus.passages(), PASSAGES_READ))
    known = {word for passage in passages for word in words(passage.content)}
    kinds = _training_questions(run), filter(None, map(_from_heading, passages))
    return list({question.text: question for kind in kinds for question in _varied(kind, known)}.values())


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


def _varied(questions: Iterable[Question], known: set[str]) -> list[Question]:
    """One for each document, in a fixed order, the tidy ones first."""
    short = (question for question in questions if len(question.text) <= MAX_CHARACTERS)
    firsts: dict[str, Question] = {}
    for question in sorted(short, key=lambda q: (not _is_tidy(q, known), fingerprint(q.id))):
        firsts.setdefault(question.doc or question.id, question)
    return list(firsts.values())


def _is_tidy(question: Question, known: set[str]) -> bool:
    """Training questions are typed as people type: some are keywords, and some have a typo in a long word."""
    text, own = question.text, words(" ".join((*question.answers, *question.evidence)))
    spelt = all(word in known or word in own for word in words(text) if len(word) >= LONG_WORD)
    return spelt and text[0].isupper() and text.endswith("?")
