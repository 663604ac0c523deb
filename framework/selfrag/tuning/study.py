"""A multi-objective study of the decoder's settings."""

import math
from dataclasses import replace
from datetime import datetime

from selfrag.files import fingerprint
from selfrag.progress import meter, warn
from selfrag.settings.schema import Settings
from selfrag.tuning.abstention import fit_confidence, thresholds
from selfrag.tuning.criteria import Criteria
from selfrag.tuning.objective import Objective, means
from selfrag.tuning.sampling import ROUND, propose
from selfrag.tuning.space import DEFAULTS, Params, Space
from selfrag.tuning.storage import Ledger, key_of


class Study:
    """Making one fills the store with every first segment, and fits the confidence that all its trials share."""

    def __init__(self, objective: Objective, ledger: Ledger, criteria: Criteria, settings: Settings) -> None:
        self.objective, self.ledger, self.settings = objective, ledger, settings
        base, floor = settings.decoding, settings.tune.min_coverage
        space = Space(base, settings.answer.style == "long", facts=objective.decoder.facts is not None)
        changes: list[Params] = [{"threshold": 0.0}, {"threshold": 0.0, "selector": "geometric"}, {"threshold": 1.0}]
        objective.prepare([base.model_copy(update={"selector": "weights", **change}) for change in changes])
        usual = space.weights(space.anchors["with-retriever"])
        objective.calibration = fit_confidence(objective, usual)
        self.space = replace(space, abstention=thresholds(objective, usual, floor))
        self.anchors = {
            name: point | {"abstain_below": thresholds(objective, space.weights(point), floor)[0]}
            for name, point in space.anchors.items()
        }
        # The paper's decoder abstains only where dev shows that some questions have no answer.
        if "refusals" not in objective.figures:
            self.anchors["paper"] = space.anchors["paper"]
        self.criteria = criteria.with_floor(self._reachable(100 * floor))

    def figures(self, point: Params) -> dict[str, float]:
        """Those of a point that is no trial."""
        return dict(
            zip(self.objective.figures, means(self.objective.measure(self.space.weights(point))).tolist(), strict=True)
        )

    def add_anchors(self) -> int:
        """Try the fixed settings that the study lacks, and return their number."""
        tried = {key_of(trial.point) for trial in self.ledger.trials()}
        missing = {key_of(point): point for point in self.anchors.values() if key_of(point) not in tried}
        for point in missing.values():
            self._try(point)
        return len(missing)

    def add(self, count: int, worker: str = "") -> None:
        """Try ``count`` new points. Workers that share a study need different names, or they propose the same ones.

        A round's points follow from the rounds before it. One worker's study is therefore the same however often it
        was killed or continued.
        """
        own = self.settings.tune
        with meter("trials", count) as advance:
            while count > 0:
                trials = self.ledger.trials()
                start = len(trials) - len(trials) % ROUND
                seed = int(fingerprint(self.settings.seed, worker, start), 16) % 2**32
                tried = {key_of(trial.point) for trial in trials[start:]}
                points = [
                    p
                    for p in propose(trials[:start], self.space, self.criteria, own.sampler, seed)
                    if key_of(p) not in tried
                ]
                for point in points[: min(count, ROUND - len(tried))]:
                    self._try(point)
                    count -= 1
                    advance(1)

    def _try(self, point: Params) -> None:
        began = datetime.now()
        self.ledger.add(point, self.objective.measure(self.space.weights(point)), self.space, self.criteria, began)

    def _reachable(self, floor: float) -> float:
        """The default floor must not fail a model whose hard constraints or searches leave it with fewer answers."""
        most = max(self.figures(self.anchors[name])["coverage"] for name in DEFAULTS)
        if most + 0.01 >= floor:
            return round(floor, 6)
        warn(
            f"The default settings answer only {most:.0f}% of dev, so that is the floor on coverage, not {floor:.0f}%."
        )
        return math.floor(most)
