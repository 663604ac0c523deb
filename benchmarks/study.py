"""What a study costs from an empty store, against evaluating settings one at a time. The run is left as it is.

python benchmarks/study.py runs/biomedical --trials 1000 --again --one
python benchmarks/study.py runs/support --trials 200 --live 3
python benchmarks/study.py runs/biomedical --more 1000    # on top of the run's own study and cache
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from selfrag.models.device import tune_process


def empty_copy(run: Path, target: Path) -> Path:
    return shutil.copytree(run, target, ignore=shutil.ignore_patterns("*.sqlite3", "rag-finetuned"))


def tune(run: Path, trials: int) -> float:
    command = [Path(sys.executable).with_name("selfrag"), "tune", run, "--trials", str(trials), "--json"]
    start = time.perf_counter()
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    seconds = time.perf_counter() - start
    print(f"{report['added']} trials: {seconds:.1f} s, of which {report['model_seconds']:.1f} s model time", flush=True)
    return seconds


def one_evaluation(run: Path, study_seconds: float) -> None:
    """The configured weights on dev, with the study's own metrics and batches. Loading counts, as in the study."""
    start = time.perf_counter()
    from selfrag.run.components import Components
    from selfrag.run.open import locate_run, open_run
    from selfrag.stages.tune import objective_of

    opened = open_run(locate_run(run), False, {})
    objective = objective_of(Components.of(opened))
    for name, work in (("answers alone", objective.decode), ("with the judge", objective.measure)):
        work(opened.settings.decoding)
        seconds = time.perf_counter() - start
        print(f"one dev evaluation, {name}: {seconds:.1f} s; the study took {study_seconds / seconds:.2f} times that")


def live_trials(run: Path, count: int, study_seconds: float) -> None:
    """Loading and the judge are left out here, though the study paid for them."""
    from selfrag.files import read_json
    from selfrag.records import Query
    from selfrag.run.cached import NoCache
    from selfrag.run.components import Components
    from selfrag.run.open import locate_run, open_run
    from selfrag.settings.schema import DecodingSettings

    opened, trials = open_run(locate_run(run), False, {}), read_json(run / "tune" / "study.json")["trials"]
    decoder, base = Components.of(opened).behind(NoCache()).decoder(), opened.settings.decoding
    queries = [Query(q.text, q.filter) for q in opened.questions("dev", opened.settings.tune.questions)]
    decoder.decode(queries[:1], base)
    times = []
    for trial in random.Random(0).sample(trials, count):
        start = time.perf_counter()
        decoded = decoder.decode(queries, DecodingSettings(**base.model_dump() | trial["params"]))
        times.append(time.perf_counter() - start)
        print(
            f"trial {trial['number']} live: {times[-1]:.1f} s; {statistics.fmean(d.tokens for d in decoded):.1f} tokens"
            f" against {trial['figures']['cost']:.1f} replayed; "
            f"{sum(len(d.answer.segments) > 1 for d in decoded)} of {len(decoded)} answers have several segments"
        )
    print(f"the study is {statistics.fmean(times) * len(trials) / study_seconds:.0f} times as fast as its trials live")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--again", action="store_true", help="add as many trials once more")
    parser.add_argument("--more", type=int, help="only add this many to a whole copy of the run")
    parser.add_argument("--one", action="store_true", help="time one dev evaluation")
    parser.add_argument("--live", type=int, default=0, help="time this many of the trials with no store")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the tuned copy")
    options = parser.parse_args()
    tune_process()
    with tempfile.TemporaryDirectory() as scratch:
        if options.more:
            tune(shutil.copytree(options.run, Path(scratch, "study")), options.more)
            raise SystemExit
        copy = empty_copy(options.run, options.keep or Path(scratch, "study"))
        first = tune(copy, options.trials)
        if options.one:
            one_evaluation(empty_copy(options.run, Path(scratch, "one")), first)
        if options.live:
            live_trials(copy, options.live, first)
        if options.again:
            tune(copy, options.trials)
