"""What accepted feedback does, for a run whose documents are SleepQA's as ``folder_data.py`` writes them.

    python benchmarks/feedback.py corrections RUN SLEEPQA [--split dev]
    python benchmarks/feedback.py calibration RUN SLEEPQA [--questions 400] [--rounds 4] [--k 3]

SLEEPQA holds ``dev.jsonl`` and ``test.jsonl``. Feedback goes to copies of the run, which gains only cached candidates.
``rewordings.jsonl`` has, for 50 questions of each split, a model-written rewording and a similar question that has
another answer.
"""

import argparse
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

import selfrag
from selfrag.commands.feedback_intake import take_feedback
from selfrag.commands.question_file import read_question_file
from selfrag.evaluation.intervals import interval, resample
from selfrag.evaluation.risk_coverage import calibration_error, error_by_chance
from selfrag.feedback.corrections import Corrections
from selfrag.feedback.store import FEEDBACK, FeedbackStore
from selfrag.files import fingerprint, read_rows
from selfrag.metrics import wilson
from selfrag.progress import track
from selfrag.records import Answer, Query, Question
from selfrag.reporting.tables import spread
from selfrag.run.answerer import Answerer
from selfrag.run.components import Components
from selfrag.run.corrected import CorrectedAnswerer
from selfrag.run.feedback_questions import FEEDBACK_QUESTIONS
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.run.presets import Preset, Presets
from selfrag.stages.tune import objective_of
from selfrag.text.refusals import I_DO_NOT_KNOW
from selfrag.tuning.abstention import fit_confidence

GRADED, BATCH = 100, 20


@contextmanager
def opened(run: Path) -> Iterator[Components]:
    with closing(Components.of(open_run(RunFolder(run), False, {}))) as components:
        yield components


@contextmanager
def copy_of(run: Path) -> Iterator[selfrag.Run]:
    with tempfile.TemporaryDirectory() as scratch:
        yield selfrag.Run(shutil.copytree(run, Path(scratch, "run")))


def gold_of(question: Question) -> str:
    return question.answers[0] if question.answers else I_DO_NOT_KNOW


def share(count: int, total: int) -> str:
    return f"{count} of {total} " + "({:.0%} to {:.0%})".format(*wilson(count, total))


def corrections(run: Path, questions: Sequence[Question]) -> None:
    """Only a question that gets a correction can change, so only those go to the generator."""
    by_key = {fingerprint(question.text): question for question in questions}
    rows = [row for row in read_rows(Path(__file__).with_name("rewordings.jsonl")) if row["split"] == OPTIONS.split]
    corrected = [by_key[row["of"]] for row in rows]
    others = [question for question in questions if question not in corrected]
    with copy_of(run) as copy, opened(copy.path) as components:
        ids = [copy.add_feedback(q.text, "", False, gold_of(q)) for q in corrected]
        copy.feedback(accept="all")
        matcher = Corrections(components.run.settings.feedback, "auto")
        matcher.follow(FeedbackStore(copy.path).accepted())

        def matched(texts: Sequence[str]) -> list[str | None]:
            return [match and match.feedback.id for match in matcher.match(list(map(Query, texts)))]

        for name, texts in {"as asked": [q.text for q in corrected], "reworded": [r["reworded"] for r in rows]}.items():
            print(f"followed {name}:", share(sum(map(str.__eq__, ids, map(str, matched(texts)))), len(ids)))
        print("similar questions taken for one:", share(sum(map(bool, matched([r["other"] for r in rows]))), len(rows)))
        taken = [q for q, key in zip(others, matched([q.text for q in others]), strict=True) if key]
        print("other questions that got a correction:", share(len(taken), len(others)), flush=True)
        before, after = (
            components.grader().grade(
                [d.answer.answer for d in kind(components).answer([q.query for q in taken])], taken
            )
            for kind in (Answerer, CorrectedAnswerer)
        )
    print(*(f"  {q.text} {old} -> {new}" for q, old, new in zip(taken, before, after, strict=True)), sep="\n")
    for grade in ("right", "wrong"):
        changes = {
            q: (new == grade) - (old == grade) for q, old, new in zip((q.id for q in taken), before, after, strict=True)
        }
        change = interval([changes.get(question.id, 0) for question in others], resample(others, 2000, 0))
        print(f"points of {grade} on the others:", spread(asdict(change), "+"))


def answers_of(components: Components, questions: Sequence[Question], preset: Preset) -> list[Answer]:
    decoder, batches = components.decoder(), [questions[at : at + BATCH] for at in range(0, len(questions), BATCH)]
    return [
        decoded.answer
        for batch in track(batches, "batches")
        for decoded in decoder.decode([question.query for question in batch], preset.weights, preset.calibration)
    ]


def outcomes(components: Components, questions: Sequence[Question], preset: Preset) -> np.ndarray:
    """Each question's confidence with abstention off, and whether that answer is right."""
    answers = answers_of(components, questions, preset.changed(abstain_below=0.0))
    grades = components.grader().grade([answer.answer for answer in answers], questions)
    return np.array([(answer.confidence, grade == "right") for answer, grade in zip(answers, grades, strict=True)])


def calibration(run: Path, questions: Sequence[Question]) -> None:
    """In each round another hundred of the questions are graded by the grader, and the others are measured.

    It fits the calibration as ``tune`` does, and leaves out the trials, which do not change that.
    """
    questions = list(questions[: OPTIONS.questions])
    with opened(run) as components:
        preset = Presets(components.run)[None].changed(k=OPTIONS.k)
        report("before feedback", [outcomes(components, questions, preset)])
        said = [answer.answer for answer in answers_of(components, questions, preset)]
        rated = list(zip(questions, said, components.grader().grade(said, questions), strict=True))
    with copy_of(run) as copy, opened(copy.path) as components:
        for name, corrects in (("ratings and corrections", True), ("ratings alone", False)):
            measured = []
            for start in range(0, len(rated), math.ceil(len(rated) / OPTIONS.rounds)):
                turned = rated[start:] + rated[:start]
                for question, text, grade in turned[:GRADED]:
                    helpful = grade == ("right" if question.answers else "refused")
                    copy.add_feedback(question.text, text, helpful, gold_of(question) * (corrects and not helpful))
                copy.feedback(accept="all")
                take_feedback(components, training=False)
                tuned = replace(preset, calibration=fit_confidence(objective_of(components), preset.weights))
                measured.append(outcomes(components, [question for question, _, _ in turned[GRADED:]], tuned))
                for file in (FEEDBACK, FEEDBACK_QUESTIONS):
                    (copy.path / file).unlink()
            report(name, measured)


def report(name: str, measured: Sequence[np.ndarray]) -> None:
    for label, rows in [*enumerate(measured, 1), *[("pooled", np.vstack(measured))] * (len(measured) > 1)]:
        confidence, right = rows.T
        # Pooled rounds repeat their questions, so chance is that of as many as are distinct.
        distinct = np.random.default_rng(0).permutation(confidence)[: OPTIONS.questions]
        print(
            f"{name}, {label}: n {len(rows)}, error {calibration_error(confidence, right):.3f}, "
            f"by chance {error_by_chance(distinct, 0):.3f}, mean confidence {confidence.mean():.3f}, "
            f"right {right.mean():.3f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["corrections", "calibration"])
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--questions", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--k", type=int, default=3, help="passages that the model reads")
    OPTIONS = parser.parse_args()
    real = read_question_file(OPTIONS.data / f"{OPTIONS.split}.jsonl", open_run(RunFolder(OPTIONS.run), False, {}))
    (corrections if OPTIONS.what == "corrections" else calibration)(OPTIONS.run, real)
