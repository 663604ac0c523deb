"""How often a model abstains on other domains' questions, asked of its own index: with no filter, and within dev's.

python benchmarks/abstention.py runs/biomedical runs/legal runs/support     # the first answers, the rest ask
"""

import sys
from itertools import cycle

import numpy as np

from selfrag.metrics import wilson
from selfrag.records import Query
from selfrag.run.components import Components
from selfrag.run.open import locate_run, open_run
from selfrag.run.presets import Presets

EACH = 40
DROPPED_ON_DEV = 0.1

if __name__ == "__main__":
    host, *other_runs = (open_run(locate_run(name), False, {}) for name in sys.argv[1:])
    decoder, preset = Components.of(host).decoder(), Presets(host)[None]

    def confidences(queries: list[Query]) -> np.ndarray:
        return np.array([d.answer.confidence for d in decoder.decode(queries, preset.weights, preset.calibration)])

    dev, test = (
        confidences([Query(q.text, q.filter) for q in questions if q.answers])
        for questions in (host.questions("dev", host.settings.tune.questions), host.questions("test"))
    )
    texts = [q.text for other in other_runs for q in other.questions("test", EACH)]
    foreign = {"no filter": confidences(list(map(Query, texts)))}
    if any(filters := [q.filter for q in host.questions("dev", host.settings.tune.questions)]):
        foreign["within a filter"] = confidences(list(map(Query, texts, cycle(filters))))
        foreign["its own, no filter"] = confidences(
            [Query(q.text) for q in host.questions("test", 2 * EACH) if q.answers]
        )
    levels = {"the run's own": preset.weights.abstain_below, "10% of dev": float(np.quantile(dev, DROPPED_ON_DEV))}
    for name, level in levels.items():
        print(f"threshold {level:.3f} ({name}): abstains on {((test < level) | (test == 0)).mean():.0%} of its test")
        for how, values in foreign.items():
            refused = int(((values < level) | (values == 0)).sum())
            print("  {}: {} of {} ({:.0%} to {:.0%})".format(how, refused, len(values), *wilson(refused, len(values))))
