"""Every preset on test, with paired differences from ``accurate``. Quicker than ``eval``: it runs no baseline.

python benchmarks/presets.py runs/biomedical
"""

import sys

import numpy as np

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.intervals import interval, resample
from selfrag.models.device import tune_process
from selfrag.records import Query
from selfrag.reporting.tables import spread
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.presets import Presets

if __name__ == "__main__":
    tune_process()
    run = open_run(locate_run(sys.argv[1]), False, {})
    presets, decoder, scorer = Presets(run), Components.of(run).decoder(), Scorer.of(run.task)
    test = [question for question in run.questions("test") if question.answers]
    queries, draws = [Query(q.text, q.filter) for q in test], resample(test, run.settings.eval.resamples, 0)
    scores, costs = {}, {}
    for name in sorted(presets.params, key=lambda name: name != "accurate"):
        decoded = decoder.decode(queries, presets[name].weights, presets[name].calibration)
        scores[name] = np.array([scorer.score(d.answer.answer, q) for d, q in zip(decoded, test, strict=True)])
        costs[name] = np.mean([d.tokens for d in decoded])
        quality, gap = vars(interval(scores[name], draws)), vars(interval(scores[name] - scores["accurate"], draws))
        print(
            f"{name} | {spread(quality)} | {spread(gap, '+')} | "
            f"{costs[name]:.0f} tokens, {costs[name] / costs['accurate']:.0%}",
            flush=True,
        )
