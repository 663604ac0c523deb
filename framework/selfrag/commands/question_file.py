"""A user's file of questions and answers, as ``eval --questions`` and ``tune --questions`` read it."""

from dataclasses import replace
from pathlib import Path

from selfrag.corpus.questions.limits import check_questions
from selfrag.corpus.questions.prepare import locate_questions
from selfrag.corpus.questions.reader import read_questions
from selfrag.corpus.questions.splits import hold_out, wording
from selfrag.errors import DataError
from selfrag.files import fingerprint
from selfrag.progress import note, warn
from selfrag.records import Query, Question
from selfrag.run.components import Components
from selfrag.run.stored_run import StoredRun
from selfrag.run.token_limits import TokenLimits
from selfrag.run.tuning_questions import TuningQuestions

# From this many questions on, this share is held out as test.
ENOUGH_TO_HOLD_OUT, HELD_OUT = 40, 1 / 3


def read_question_file(path: Path, run: StoredRun) -> list[Question]:
    questions = read_questions(path, run.settings.questions)
    if not any(question.answers for question in questions):
        raise DataError(f"{path.name} has no question with an answer, so nothing can be scored. Add answers.")
    check_questions(texts := [question.text for question in questions])
    TokenLimits(run).check(texts)
    return questions


def with_evidence(questions: list[Question], run: StoredRun) -> list[Question]:
    """The questions with their documents and gold passages in the run's corpus."""
    located = locate_questions(questions, run.corpus.passages, run.settings)
    if located.unresolved:
        warn(f"Evidence was not found for {len(located.unresolved)} of the questions. {located.unresolved[0]}")
    return list(located.questions)


def tuning_questions(path: Path, components: Components) -> TuningQuestions:
    """The file's questions as dev and test. Nothing is stored yet; a file that is stored already keeps its splits."""
    run = components.run
    read = read_question_file(path, run)
    if (stored := run.tuning_questions) and stored.digest == fingerprint(read):
        return stored
    questions = _split(_unseen(with_evidence(read, run), run, path), run)
    by_keys = {tuple(question.filter): Query(question.text, question.filter) for question in questions}
    components.indexes.passages.search(list(by_keys.values()), 1)  # refuses a filter that the index cannot apply
    given = TuningQuestions(path.name, fingerprint(read), run.corpus.digest, tuple(questions))
    dev, test = given.of("dev"), given.of("test")
    if not any(question.answers for question in dev):
        raise DataError(f'{path.name} leaves no question with an answer to tune on. Give some the split "dev".')
    if run.has_real_test:
        measured = "The domain's own test questions stay the test."
    elif not test:
        measured = (
            f"None is held out, so the card's figures will be in-sample. To hold some out, give {ENOUGH_TO_HOLD_OUT} "
            'or more with no "split" column, or give some the split "test".'
        )
    elif any(question.answers for question in test):
        measured = f"{len(test)} are held out as test."
    else:
        raise DataError(f'No test question of {path.name} has an answer. Give some that have one the split "test".')
    note(f"{len(dev)} questions of {path.name} are dev. {measured}")
    return given


def _unseen(questions: list[Question], run: StoredRun, path: Path) -> list[Question]:
    """Training questions would flatter the calibration, and tuning on test questions would flatter the card."""
    seen = {wording(question) for split in ("train", "test") for question in run.corpus.questions(split)}
    unseen = [question for question in questions if wording(question) not in seen]
    if not unseen:
        raise DataError(f"Every question of {path.name} is in the domain's train or test split. Give other questions.")
    if repeats := len(questions) - len(unseen):
        warn(f"Leaving out {repeats} of these {len(questions)} questions, as the domain trains or tests on them.")
    return unseen


def _split(questions: list[Question], run: StoredRun) -> list[Question]:
    """Nothing is trained here, so rows that the file calls train serve only if it has no others to tune on."""
    stated = {question.split for question in questions}
    if stated == {None} and len(questions) >= ENOUGH_TO_HOLD_OUT and not run.has_real_test:
        pairs = zip(questions, hold_out(questions, HELD_OUT, run.settings.seed), strict=True)
        return [replace(question, split="test" if held else "dev") for question, held in pairs]
    test = [question for question in questions if question.split == "test"]
    tested, tuning = set(map(wording, test)), stated & {"dev", None} or {"train"}
    return [replace(q, split="dev") for q in questions if q.split in tuning and wording(q) not in tested] + test
