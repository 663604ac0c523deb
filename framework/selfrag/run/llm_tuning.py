"""The presets of a guest: a chat model that answers for a run which was made with another writer.

``selfrag tune`` keeps a guest's study apart, so the run's own presets and card stay. Until then it borrows them.
"""

import math
from dataclasses import dataclass, replace

from selfrag.decoding.confidence import Calibration, Features
from selfrag.errors import RunError
from selfrag.files import fingerprint
from selfrag.progress import warn
from selfrag.run.folder import RunFolder
from selfrag.run.manifest import StageRecord
from selfrag.run.stored_run import StoredRun
from selfrag.run.tuning_questions import TuningQuestions
from selfrag.settings.servers import idle_servers

GUESTS = "llm"
# A local generator's grades of itself are on another scale than the critic's.
_WRITER_FEATURES = ("relevance", "support", "utility", "fluency", "agreement")


@dataclass(frozen=True)
class BorrowedCalibration(Calibration):
    """A local generator's calibration on what no writer changes, such as the search, times the critic's support."""

    def __call__(self, features: Features, *, filtered: bool = True) -> float:
        shared = {name: value for name, value in features.items() if name not in _WRITER_FEATURES}
        return super().__call__(shared, filtered=filtered) / (1 + math.exp(-features["support"]))


def own_llm(folder: RunFolder) -> str:
    """The chat model that a run was made to answer with, in place of a generator. Empty if there is none."""
    return generator.metrics.get("llm", "") if (generator := folder.record("generator")) else ""


def is_guest(run: StoredRun) -> bool:
    return run.settings.llm.writes and run.settings.llm.model != own_llm(run.folder)


def tuning_folder(run: StoredRun) -> RunFolder:
    """Where the ``tune`` folder of the model that now writes is, or will be."""
    return RunFolder(run.folder / GUESTS / fingerprint(run.settings.llm.model)) if is_guest(run) else run.folder


def guest_study(run: StoredRun) -> StageRecord | None:
    """None unless a guest writes, and was tuned with the present critic."""
    record = tuning_folder(run).record("tune") if is_guest(run) else None
    return record if record and record.after == graded_by(run) else None


def with_its_writer(run: StoredRun) -> StoredRun:
    """An opened run, with the questions that its guest was tuned on. Raises if nothing is left to write its answers."""
    if not run.settings.llm.writes:
        require_generator(run.folder)
    return replace(run, given=TuningQuestions.read(tuning_folder(run))) if is_guest(run) else run


def require_generator(folder: RunFolder) -> None:
    """For what needs a local generator's weights or training texts."""
    if model := own_llm(folder):
        raise RunError(
            f'{folder.path} has no generator of its own: "{model}" writes its answers. '
            "To train one, repeat the selfrag run command with --set llm.role=teach."
        )


def graded_by(run: StoredRun) -> dict[str, str]:
    return {"critic": run.folder.finished("critic").output}


def as_borrowed(calibration: Calibration | None, run: StoredRun) -> Calibration | None:
    """The calibration of the run's presets, as the model that now writes can use it."""
    if not calibration or not is_guest(run) or own_llm(run.folder) or guest_study(run):
        return calibration
    return BorrowedCalibration(**vars(calibration))


def warn_of_servers(run: StoredRun) -> None:
    """Name any URL that will not be used, and a guest that is not calibrated."""
    for line in idle_servers(run.settings, run.overridden):
        warn(line)
    if is_guest(run) and not guest_study(run):
        fix = f"repeat these settings with: selfrag tune {run.folder.path}"
        if not run.folder.record("generator"):
            fix = "repeat these settings with selfrag run."
        elif run.manifest.export:
            fix = "export a run that was made with it."
        warn(f'Confidence is not calibrated for "{run.settings.llm.model}", and is rough. To calibrate it, {fix}')
