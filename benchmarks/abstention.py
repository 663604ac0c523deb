"""How often a model abstains on other domains' questions, asked of its own index with no filter.

python benchmarks/abstention.py runs/biomedical runs/legal runs/support     # the first answers, the rest ask
"""

import sys

import numpy as np

from selfrag.metrics import wilson
from selfrag.pipeline.opening import locate_run, open_run
from selfrag.pipeline.presets import Presets
from selfrag.records import Query

EACH = 40
DROPPED_ON_DEV = 0.1

if __name__ == "__main__":
    own, *others = (open_run(locate_run(name), False, {}) for name in sys.argv[1:])
    decoder, preset = own.stored_decoder(), Presets(own)[None]

    def confidences(queries: list[Query]) -> np.ndarray:
        return np.array([d.answer.confidence for d in decoder.decode(queries, preset.weights, preset.calibration)])

    dev, test = (
        confidences([Query(q.text, q.filter) for q in questions if q.answers])
        for questions in (own.questions("dev", own.settings.tune.questions), own.questions("test"))
    )
    foreign = confidences([Query(q.text) for other in others for q in other.questions("test", EACH)])
    levels = {"the run's own": preset.weights.abstain_below, "10% of dev": float(np.quantile(dev, DROPPED_ON_DEV))}
    for name, level in levels.items():
        refused = int(((foreign < level) | (foreign == 0)).sum())
        low, high = wilson(refused, len(foreign))
        print(
            f"threshold {level:.3f} ({name}): abstains on {refused} of {len(foreign)} foreign questions "
            f"({low:.0%} to {high:.0%}); on {((test < level) | (test == 0)).mean():.0%} of answerable ones in test"
        )
