"""Taking a run's accepted feedback as questions, with no overlap between what trains, tunes and tests."""

from collections.abc import Sequence

from selfrag.corpus.questions.prepare import locate_questions
from selfrag.errors import DataError, FilterError
from selfrag.feedback.questions import UNKNOWN, as_questions, unlike
from selfrag.feedback.store import FeedbackStore
from selfrag.progress import note, warn
from selfrag.records import SPLITS, Question
from selfrag.run.components import Components
from selfrag.run.corrected import with_resolved_filters
from selfrag.run.feedback_questions import FeedbackQuestions
from selfrag.run.stored_run import StoredRun


def take_feedback(components: Components, *, training: bool) -> bool:
    """Store what ``sorted_feedback`` gives, and return whether that changed anything."""
    folder = components.run.folder
    taken = sorted_feedback(components, training=training)
    if changed := taken != FeedbackQuestions.read(folder):
        taken.write(folder)
        train, dev, test = (len(taken.of(split)) for split in SPLITS)
        note(f"Questions from accepted feedback: {train} train, {dev} tune, and {test} are held out as test.")
    return changed


def sorted_feedback(components: Components, *, training: bool = False) -> FeedbackQuestions:
    """Where two splits have questions that are alike, the one that a model has already seen keeps its own."""
    run = components.run
    accepted = with_resolved_filters(FeedbackStore(run.folder.path).accepted(), components.indexes)
    earlier = FeedbackQuestions.read(run.folder)
    if not accepted:
        return FeedbackQuestions(() if training else earlier.train)
    questions = _located([q for q in as_questions(accepted) if _can_be_asked(q, components)], run)
    ours = {split: [q for q in questions if q.split == split] for split in SPLITS}
    theirs = {split: [*run.corpus.questions(split), *_of_file(run, split)] for split in SPLITS}
    seen = [*earlier.train, *theirs["train"]]
    test = unlike(ours["test"], [*seen, *theirs["dev"], *earlier.dev])
    held_out = [*test, *theirs["test"]]
    dev = unlike(ours["dev"], [*seen, *theirs["dev"], *held_out])
    waiting = unlike(ours["train"], [*theirs["train"], *theirs["dev"], *dev, *held_out])
    if training:
        return FeedbackQuestions(tuple(waiting), tuple(dev), tuple(test))
    return FeedbackQuestions(earlier.train, (*dev, *unlike(waiting, earlier.train)), tuple(test))


def _of_file(run: StoredRun, split: str) -> list[Question]:
    given = run.tuning_questions
    return [question for question in given.questions if question.split == split] if given else []


def _can_be_asked(question: Question, components: Components) -> bool:
    """Anyone may have written it, so one that does not fit the run must not stop a study."""
    run = components.run
    try:
        if question.filter:
            components.indexes.passages.search([question.query], 1)
        if run.settings.answer.choices and question.answers != UNKNOWN:
            locate_questions([question], list, run.settings)
    except (FilterError, DataError) as error:
        warn(f'The feedback on "{question.text[:60]}" is left out. {error}')
        return False
    return True


def _located(questions: Sequence[Question], run: StoredRun) -> list[Question]:
    known = [question for question in questions if question.answers != UNKNOWN]
    located = iter(locate_questions(known, run.corpus.passages, run.settings).questions if known else ())
    return [q if q.answers == UNKNOWN else next(located) for q in questions]
