"""A multi-objective study of the decoder's settings."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from selfrag.decoding.beam import Decoder
from selfrag.files import fingerprint
from selfrag.progress import meter, note, warn
from selfrag.search.method import SearchMethod
from selfrag.settings.schema import Settings
from selfrag.tuning.abstention import fit_confidence, threshold_range, thresholds
from selfrag.tuning.alternatives import Alternatives
from selfrag.tuning.criteria import Criteria
from selfrag.tuning.objective import Objective, means
from selfrag.tuning.sampling import ROUND, propose
from selfrag.tuning.space import DEFAULTS, Params, Space, key_of
from selfrag.tuning.storage import TrialStorage

_ROUNDING = 0.01


class Study:
    """Creating one caches every first segment, and fits a confidence calibration for each search that it tries.

    ``objective`` is on the run's own search, and ``decoder_for`` gives the decoder of each of the ``alternatives``.
    """

    def __init__(
        self,
        objective: Objective,
        storage: TrialStorage,
        criteria: Criteria,
        settings: Settings,
        alternatives: Alternatives | None = None,
        decoder_for: Callable[[SearchMethod], Decoder] | None = None,
    ) -> None:
        self.objective, self.storage, self.settings = objective, storage, settings
        decoder, min_coverage = objective.decoder, settings.tune.min_coverage
        space = Space(
            settings.decoding,
            settings.answer.style == "long",
            facts=decoder.facts is not None,
            narrow=bool(objective.costs) and objective.questions[0].synthetic,
            closed=decoder.closed,
            quotes=bool(decoder.find_evidence and settings.decoding.quote_below),
            alternatives=alternatives or Alternatives(),
        )
        self._objectives = {
            method: replace(objective, decoder=decoder_for(method)) if method and decoder_for else objective
            for method in map(space.alternatives.method, space.alternatives.searches)
        }
        continues = [each.prepare(space.widest) for each in self._objectives.values()]
        gates = [] if any(continues) else decoder.generator.gates([question.text for question in objective.questions])
        reference = space.weights(space.anchors["retriever-first" if space.narrow else "with-retriever"])
        for each in self._objectives.values():
            each.calibrate(fit_confidence(each, reference))
        self.space = replace(space, abstention=threshold_range(objective, reference, min_coverage), gates=gates)
        self.anchors = {
            name: point | {"abstain_below": thresholds(self.objective_at(point), space.weights(point), min_coverage)[0]}
            for name, point in self.space.anchors.items()
        }
        self.criteria = criteria
        if objective.costs:
            return
        # The paper's decoder abstains only where dev shows that some questions have no answer.
        if "refusals" not in objective.metric_names:
            self.anchors["paper"] = space.anchors["paper"]
        defaults = {name: self.evaluate(self.anchors[name]) for name in DEFAULTS}
        coverage = _reachable_coverage(list(defaults.values()), 100 * min_coverage)
        self.criteria = criteria.with_floor(coverage)
        if "refusals" in objective.metric_names and not criteria.constraints:
            best = max(
                DEFAULTS, key=lambda n: (defaults[n]["coverage"] + _ROUNDING >= coverage, defaults[n]["quality"])
            )
            self._keep_refusals(self.anchors[best], defaults[best]["refusals"])

    def _keep_refusals(self, point: Params, share: float) -> None:
        """Quality counts answerable questions alone, so a trial could win by answering more of the others."""
        self.criteria = self.criteria.with_floor(math.floor(share), "refusals")
        low, high = self.space.abstention
        _, its_high = thresholds(self.objective_at(point), self.space.weights(point), self.settings.tune.min_coverage)
        self.space = replace(self.space, abstention=(low, max(high, its_high)))

    def objective_at(self, point: Params) -> Objective:
        """The objective with that point's search and its calibration."""
        return self._objectives[self.space.alternatives.method(point)]

    def evaluate(self, point: Params) -> dict[str, float]:
        """Evaluate a point without storing a trial."""
        return dict(zip(self.objective.metric_names, means(self._measure(point)).tolist(), strict=True))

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

    def add(self, count: int, worker: str = "") -> int:
        """Run ``count`` new trials, or as many as the space has left, and return their number.

        Workers that share a study need different names, or they propose the same points. Each round's points depend
        only on earlier rounds. So one worker's study is the same however often it is killed and resumed.
        """
        sampler, added = self.settings.tune.sampler, 0
        with meter("trials", count) as advance:
            while added < count:
                trials = self.storage.trials()
                start = len(trials) - len(trials) % ROUND
                seed = int(fingerprint(self.settings.seed, worker, start), 16) % 2**32
                tried = {self.space.key(trial.point) for trial in trials[start:]}
                proposed = propose(trials[:start], self.space, self.criteria, sampler, seed)
                if not (points := [point for point in proposed if self.space.key(point) not in tried]):
                    note(f"The study stops at {len(trials)} trials: it finds no other settings that have an effect.")
                    break
                with self.storage.together():
                    for point in points[: min(count - added, start + ROUND - len(trials))]:
                        self._run_trial(point)
                        added += 1
                        advance(1)
        return added

    def _measure(self, point: Params) -> np.ndarray:
        return self.objective_at(point).measure(self.space.weights(point))

    def _run_trial(self, point: Params) -> None:
        started = datetime.now()
        self.storage.add(point, self._measure(point), self.space, self.criteria, started)


def _reachable_coverage(defaults: Sequence[dict[str, float]], minimum: float) -> float:
    """Lower the minimum coverage if no default reaches it, as hard constraints or empty searches may cause."""
    best = max(each["coverage"] for each in defaults)
    if best + _ROUNDING >= minimum:
        return round(minimum, 6)
    warn(f"The default settings answer only {best:.0f}% of dev, so that is the minimum coverage, not {minimum:.0f}%.")
    return math.floor(best)
