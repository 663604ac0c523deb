"""Adding trials to the study of a trained run, beside any other workers."""

import itertools
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from selfrag.commands.card import update_card
from selfrag.commands.feedback_intake import take_feedback
from selfrag.commands.presets import list_presets
from selfrag.commands.question_file import tuning_questions
from selfrag.commands.tune_guest import store_guest_study
from selfrag.errors import RunError, SettingsError
from selfrag.files import fingerprint
from selfrag.progress import warn
from selfrag.reporting.study_report import REPORT
from selfrag.run.components import Components
from selfrag.run.folder import STUDY_DETAILS, RunFolder
from selfrag.run.indexes import ranked_hits
from selfrag.run.llm_tuning import is_guest, tuning_folder
from selfrag.run.open import open_run
from selfrag.run.stored_run import StoredRun
from selfrag.run.tuning_questions import TuningQuestions
from selfrag.settings.schema import Settings
from selfrag.stages.runner import amend_stage, upstream_outputs
from selfrag.stages.tune import STAGE, open_study, write_study

# Any other would tune a model that ``ask`` does not run.
_CHANGEABLE = ("device", "seed", "tune", "tracking", "eval.judge", "decoding.k", "decoding.beam", "llm")


def tune_run(
    folder: RunFolder,
    trials: int | None,
    url: str | None,
    overrides: Mapping[str, Any],
    trusted: bool,
    questions: Path | None = None,
) -> dict[str, Any]:
    """Only the last step, which writes the presets, the report and any new questions, takes the run's lock."""
    began = time.perf_counter()
    if trials is not None and trials < 0:
        raise SettingsError(f"Cannot add {trials} trials. Give 0 or more; 0 only chooses the presets again.")
    folder.require_run()
    stored, changed = (Components.of(open_run(folder, trusted, each)) for each in ({}, overrides))
    with closing(stored), closing(changed):
        _check_overrides(overrides, stored.run.settings, changed.run.settings)
        changed.indexes.require_current()
        inputs = upstream_outputs(STAGE, folder)
        earlier = stored.run.tuning_questions
        given = tuning_questions(questions, stored) if questions else changed.run.tuning_questions
        stored, changed = (replace(each, run=replace(each.run, given=given)) for each in (stored, changed))
        more_feedback = take_feedback(changed, training=False)
        with _worker(folder, url) as worker, open_study(changed, url) as (study, anchors):
            more = max((changed.run.settings.tune.trials if trials is None else trials) - anchors, 0)
            more = study.add(more, worker)
            if is_guest(changed.run):
                store_guest_study(changed, study)
                return {**_results(changed.run), "added": anchors + more, **_timing(began, changed)}
            with folder.writing(wait=True):
                if upstream_outputs(STAGE, folder) != inputs:
                    raise RunError(f"{folder.path} was retrained or refreshed during the study. Repeat the command.")
                if TuningQuestions.read(folder) not in (earlier, given):
                    raise RunError(f"{folder.path} was given other questions during the study. Repeat the command.")
                # Plain RAG's dev score costs more than the study, so it comes from the stage or not at all.
                last = folder.record("tune")
                same = last and last.after == inputs and given == earlier and not more_feedback
                alike = same and _dev(stored.run) == _dev(changed.run) and not changed.run.settings.tune.wrong_cost
                baselines = last.metrics.get("baselines", {}) if last and alike else {}
                amend_stage("tune", stored, lambda out: write_study(changed, study, baselines, out))
                if given and given != earlier:
                    _store(given, earlier, folder)
                update_card(stored)
                results = _results(stored.run)
                if last and same:
                    _say_if_replaced(last.metrics, results)
    return {**results, "added": anchors + more, **_timing(began, changed)}


def _timing(began: float, components: Components) -> dict[str, float]:
    return {"seconds": round(time.perf_counter() - began, 2), "model_seconds": round(components.cache.seconds, 2)}


def _store(given: TuningQuestions, earlier: TuningQuestions | None, folder: RunFolder) -> None:
    given.write(folder)
    if earlier:
        warn(
            f"These {len(given.questions)} questions replace the {len(earlier.questions)} that came from "
            f"{earlier.source}. To go back to those and their study, give that file again."
        )


def _results(run: StoredRun) -> dict[str, Any]:
    folder = tuning_folder(run)
    summary, details = folder.finished("tune").metrics, folder.read(folder / "tune" / STUDY_DETAILS)
    trials = {trial["number"]: trial for trial in details["trials"]}
    front = [
        {
            "trial": trial["number"],
            "params": trial["params"],
            "objectives": {name: trial["figures"][name] for name in summary["objectives"]},
            "figures": trial["figures"],
        }
        for trial in map(trials.__getitem__, details["front"])
    ]
    shown = {key: value for key, value in summary.items() if key not in ("calibration", "search_methods")}
    return {**shown, **list_presets(run), "front": front, "report": str(folder / "tune" / REPORT)}


def _say_if_replaced(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """A study has the same name in every storage, so fewer trials mean another storage."""
    if before["study"] != now["study"] or before["trials"] > now["trials"]:
        warn(
            f"The presets now come from another study, of {now['trials']:,} trials. The last one keeps its "
            f"{before['trials']:,}: to go back, tune with its options and storage, and --trials 0."
        )


def _check_overrides(overrides: Mapping[str, Any], stored: Settings, changed: Settings) -> None:
    for table, values in overrides.items():
        for key in [f"{table}.{name}" for name in values] if isinstance(values, Mapping) else [table]:
            if key == "tune.preset":
                raise SettingsError("To change the default preset, run: selfrag presets RUN --default NAME")
            if key not in _CHANGEABLE and table not in _CHANGEABLE:
                raise SettingsError(
                    f"A study cannot change {key}; give it to selfrag run. It can change {', '.join(_CHANGEABLE)}."
                )
    if ranked_hits(changed) > ranked_hits(stored):
        raise SettingsError(
            f"This run ranks {ranked_hits(stored)} hits for a question. Lower decoding.k and tune.max_k to that, or "
            "give them to selfrag run."
        )


def _dev(run: StoredRun) -> str:
    return fingerprint(run.questions("dev", run.settings.tune.questions))


@contextmanager
def _worker(folder: RunFolder, url: str | None) -> Iterator[str]:
    """A name that no other worker on the study has now. A lone worker on the run's own storage has the stage's."""
    for slot in itertools.count():
        lock = FileLock(folder / f".worker-{slot}.lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            continue
        try:
            yield fingerprint(socket.gethostname(), str(folder.path.resolve()), slot) if url else str(slot or "")
        finally:
            lock.release()
        return
