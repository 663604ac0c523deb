"""A multi-objective study of the decoder's settings."""

import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from selfrag.files import fingerprint
from selfrag.progress import meter, warn
from selfrag.settings.schema import Settings
from selfrag.tuning.abstention import fit_confidence, threshold_range, thresholds
from selfrag.tuning.criteria import Criteria
from selfrag.tuning.objective import Objective, means
from selfrag.tuning.sampling import ROUND, propose
from selfrag.tuning.space import DEFAULTS, Params, Space
from selfrag.tuning.storage import TrialStorage, key_of


class Study:
    """Creating one caches every first segment, and fits the confidence calibration that all its trials share."""

    def __init__(self, objective: Objective, storage: TrialStorage, criteria: Criteria, settings: Settings) -> None:
        self.objective, self.storage, self.settings = objective, storage, settings
        base, min_coverage = settings.decoding, settings.tune.min_coverage
        narrow = bool(objective.costs) and objective.questions[0].synthetic
        space = Space(base, settings.answer.style == "long", facts=objective.decoder.facts is not None, narrow=narrow)
        objective.prepare(space.widest)
        reference = space.weights(space.anchors["retriever-first" if narrow else "with-retriever"])
        objective.calibration = fit_confidence(objective, reference)
        self.space = replace(space, abstention=threshold_range(objective, reference, min_coverage))
        self.anchors = {
            name: point | {"abstain_below": thresholds(objective, space.weights(point), min_coverage)[0]}
            for name, point in space.anchors.items()
        }
        self.criteria = criteria
        if objective.costs:
            return
        # The paper's decoder abstains only where dev shows that some questions have no answer.
        if "refusals" not in objective.metric_names:
            self.anchors["paper"] = space.anchors["paper"]
        self.criteria = criteria.with_floor(self._reachable_coverage(100 * min_coverage))

    def evaluate(self, point: Params) -> dict[str, float]:
        """Evaluate a point without storing a trial."""
        outcome = self.objective.measure(self.space.weights(point))
        return dict(zip(self.objective.metric_names, means(outcome).tolist(), strict=True))

    def add_anchors(self) -> int:
        """Run a trial for each anchor that the study lacks, and return their number."""
        return self._add_missing(self.anchors.values())

    def repeat(self, points: Iterable[Params], shift: float) -> int:
        """Run another study's points with their abstention thresholds moved by ``shift``, and return their number."""
        moved = (point | {"abstain_below": round(point["abstain_below"] + shift, 4)} for point in points)
        return self._add_missing(map(self.space.clipped, moved))

    def _add_missing(self, points: Iterable[Params]) -> int:
        tried = {key_of(trial.point) for trial in self.storage.trials()}
        missing = {key_of(point): point for point in points if key_of(point) not in tried}
        for point in missing.values():
            self._run_trial(point)
        return len(missing)

    def add(self, count: int, worker: str = "") -> None:
        """Run ``count`` new trials. Workers that share a study need different names, or they propose the same points.

        Each round's points depend only on earlier rounds. So one worker's study is the same however often it is killed
        and resumed.
        """
        tune = self.settings.tune
        with meter("trials", count) as advance:
            while count > 0:
                trials = self.storage.trials()
                start = len(trials) - len(trials) % ROUND
                seed = int(fingerprint(self.settings.seed, worker, start), 16) % 2**32
                tried = {key_of(trial.point) for trial in trials[start:]}
                points = [
                    p
                    for p in propose(trials[:start], self.space, self.criteria, tune.sampler, seed)
                    if key_of(p) not in tried
                ]
                for point in points[: min(count, ROUND - len(tried))]:
                    self._run_trial(point)
                    count -= 1
                    advance(1)

    def _run_trial(self, point: Params) -> None:
        started = datetime.now()
        self.storage.add(point, self.objective.measure(self.space.weights(point)), self.space, self.criteria, started)

    def _reachable_coverage(self, minimum: float) -> float:
        """Lower the minimum coverage if no default reaches it, as hard constraints or empty searches may cause."""
        best = max(self.evaluate(self.anchors[name])["coverage"] for name in DEFAULTS)
        if best + 0.01 >= minimum:
            return round(minimum, 6)
        warn(
            f"The default settings answer only {best:.0f}% of dev, so that is the minimum coverage, not {minimum:.0f}%."
        )
        return math.floor(best)
