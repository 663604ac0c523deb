"""Two runs on the same questions: the paired differences, and the answers that changed."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from selfrag.commands.feedback_intake import sorted_feedback
from selfrag.commands.question_file import read_question_file, with_evidence
from selfrag.corpus.questions.splits import wording
from selfrag.domain.scorer import Scorer
from selfrag.errors import RunError
from selfrag.evaluation.grader import GRADES
from selfrag.evaluation.intervals import interval, resample
from selfrag.feedback.questions import ID_PREFIX, UNKNOWN
from selfrag.progress import meter, warn
from selfrag.records import Answer, Question
from selfrag.reporting.answers import cited_passages
from selfrag.run.answerer import Answerer
from selfrag.run.components import Components
from selfrag.run.corrected import CorrectedAnswerer
from selfrag.run.feedback_questions import FeedbackQuestions
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.run.stored_run import StoredRun

QUESTIONS_AT_ONCE = 32
# How good each grade is, for a question that has an answer and for one that has none.
_WORTH = {True: {"wrong": 0, "refused": 1, "right": 2}, False: {"wrong": 0, "refused": 2, "right": 2}}


def compare_runs(old: RunFolder, new: RunFolder, path: Path | None, trusted: bool) -> dict[str, Any]:
    """Each run answers by its default preset on its own documents, and the new one's grader grades both."""
    before, after = (Components.of(open_run(folder, trusted, {})) for folder in (old, new))
    with closing(before), closing(after):
        for side in (before, after):
            side.indexes.require_current()
        questions = _of_file(path, before.run, after.run) if path else _held_out(before, after)
        # The corrections hold the gold answers of held-out feedback.
        uncorrected = [not path and question.id.startswith(ID_PREFIX) for question in questions]
        answers = {
            name: _answers(side, questions, uncorrected, name) for name, side in (("old", before), ("new", after))
        }
        grader, scorer, settings = after.grader(), Scorer.of(after.run.task), after.run.settings
        grades = {name: grader.grade([a.answer for a in given], questions) for name, given in answers.items()}
    values: dict[str, Any] = {grade: {name: [g == grade for g in grades[name]] for name in answers} for grade in GRADES}
    scores = {name: list(map(scorer.score, [a.answer for a in given], questions)) for name, given in answers.items()}
    draws = resample(questions, settings.eval.resamples, settings.seed)
    rows = [
        _change(question, *({**_shown(answers[name][i]), "grade": grades[name][i]} for name in answers))
        for i, question in enumerate(questions)
        if answers["old"][i].answer != answers["new"][i].answer
    ]
    return {
        "old": str(old.path),
        "new": str(new.path),
        "questions": len(questions),
        "synthetic": any(question.synthetic for question in questions),
        "metric": scorer.name,
        "differences": {name: _paired(sides, draws) for name, sides in {**values, "score": scores}.items()},
        "changed": sorted(rows, key=lambda row: ("worse", "better", "same").index(row["change"])),
    }


def _of_file(path: Path, old: StoredRun, new: StoredRun) -> list[Question]:
    questions, seen = with_evidence(read_question_file(path, new), new), _seen(old) | _seen(new)
    if repeats := sum(wording(question) in seen for question in questions):
        warn(f"A run was trained or tuned on {repeats} of these {len(questions)} questions, which flatters it.")
    return questions


def _held_out(old: Components, new: Components) -> list[Question]:
    """The new run's test questions and both runs' held-out feedback. Synthetic ones serve only for want of others."""
    feedback = [question for side in (new, old) for question in sorted_feedback(side).test]
    seen, test = _seen(old.run) | _seen(new.run), new.run.questions("test")
    unseen = {wording(q): q for q in (*feedback, *test) if q.answers != UNKNOWN and wording(q) not in seen}
    real = [question for question in unseen.values() if not question.synthetic]
    if not unseen:
        raise RunError(
            "A run was trained or tuned on every test question of the new one. Give others with --questions."
        )
    return real if FeedbackQuestions(test=tuple(real)).suffice_for("test") else list(unseen.values())


def _seen(run: StoredRun) -> set[str]:
    """An export may have come without its questions."""
    try:
        return {wording(question) for split in ("train", "dev") for question in run.questions(split)}
    except RunError:
        return set()


def _answers(components: Components, questions: Sequence[Question], uncorrected: list[bool], name: str) -> list[Answer]:
    answers: dict[int, Answer] = {}
    with meter(f"answering with the {name} run", len(questions)) as advance:
        for kind, wanted in ((CorrectedAnswerer, False), (Answerer, True)):
            chosen = [index for index, each in enumerate(uncorrected) if each == wanted]
            answerer = kind(components)
            for start in range(0, len(chosen), QUESTIONS_AT_ONCE):
                batch = chosen[start : start + QUESTIONS_AT_ONCE]
                decoded = answerer.answer([questions[i].query for i in batch])
                answers.update(zip(batch, (each.answer for each in decoded), strict=True))
                advance(len(batch))
    components.models.unload(final=True)
    return [answers[index] for index in range(len(questions))]


def _shown(answer: Answer) -> dict[str, Any]:
    sources = list(dict.fromkeys(passage.doc for passage in cited_passages(answer)))
    return {"answer": answer.answer, "confidence": answer.confidence, "sources": sources}


def _change(question: Question, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    worth = _WORTH[bool(question.answers)]
    gain = worth[new["grade"]] - worth[old["grade"]]
    change = "better" if gain > 0 else "worse" if gain else "same"
    return {"id": question.id, "question": question.text, "gold": list(question.answers), "change": change} | {
        "old": old,
        "new": new,
    }


def _paired(sides: dict[str, Any], draws: np.ndarray) -> dict[str, Any]:
    old, new = (np.array(sides[name], float) for name in ("old", "new"))
    return {
        "old": 100 * float(old.mean()),
        "new": 100 * float(new.mean()),
        "difference": asdict(interval(new - old, draws)),
    }
