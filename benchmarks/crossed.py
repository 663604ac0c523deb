"""Each run's model on a seeded sample of each run's test set, with that set's index. No model abstains.

python benchmarks/crossed.py runs/biomedical runs/legal runs/support [--questions 100] [--on runs/legal]
"""

import argparse
from pathlib import Path

import numpy as np

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.intervals import interval, resample
from selfrag.models.device import tune_process
from selfrag.records import Query, Question
from selfrag.reporting.tables import spread
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.presets import Presets
from selfrag.run.stored_run import StoredRun


def scores_of(model: StoredRun, host: StoredRun, test: list[Question]) -> np.ndarray:
    """A threshold that was fitted to one domain would only punish the model in another."""
    preset, scorer = Presets(model, (), host.settings)[None].changed(abstain_below=0.0), Scorer.of(host.task)
    decoded = (
        Components.of(model)
        .decoder(Components.of(host).retriever())
        .decode([Query(q.text, q.filter) for q in test], preset.weights)
    )
    return np.array([scorer.score(d.answer.answer, q) for d, q in zip(decoded, test, strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--on", type=Path, help="only this run's test set")
    options = parser.parse_args()
    tune_process()
    runs = {path: open_run(locate_run(path), False, {}) for path in options.runs}
    for host in [runs[options.on]] if options.on else runs.values():
        test = host.sample([q for q in host.questions("test") if q.answers], "test", options.questions)
        in_domain, draws = scores_of(host, host, test), resample(test, host.settings.eval.resamples, 0)
        for model in runs.values():
            scores = in_domain if model is host else scores_of(model, host, test)
            quality, gap = vars(interval(scores, draws)), vars(interval(scores - in_domain, draws))
            print(
                f"{model.task.domain.name} on {host.task.data_name}: {spread(quality)}; {spread(gap, '+')}", flush=True
            )
