"""A study's search space, and its anchors: the fixed points that it always tries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from selfrag import tokens
from selfrag.decoding.scores import retrieve_token
from selfrag.decoding.signals import DEFAULT_WEIGHTS, SIGNALS
from selfrag.segments import Probs
from selfrag.settings.schema import DecodingSettings
from selfrag.tuning.alternatives import MODE, RERANKER, SEARCH_PARAMS, Alternatives
from selfrag.tuning.conditions import inactive

# Values by the names of ``decoding.*`` settings, and of ``SEARCH_PARAMS``.
Params = dict[str, Any]

WIDEST_BEAM = 3
# The defaults of a model that quotes. The first was chosen on four folders' dev questions.
QUOTING_WEIGHTS = {"w_rel": 2.5, "w_rank": 3.0, "w_evidence": 4.0}, {"w_rank": 1.0, "w_evidence": 12.0}
ALIGNMENT_WEIGHT = 2.0  # in the anchors that also weigh the retriever
# Each adds to the run's own ``decoding.forbid``.
HARD_CONSTRAINTS = {
    "none": (),
    "unsupported": (tokens.NO_SUPPORT,),
    "not fully supported": (tokens.PARTIALLY, tokens.NO_SUPPORT),
    "irrelevant": (tokens.IRRELEVANT,),
    "irrelevant or unsupported": (tokens.IRRELEVANT, tokens.NO_SUPPORT),
}
BASELINES = ("paper", "first-passage", "pareto", "geometric")
# ``accurate`` falls back on the best of these. Earlier ones win ties: a dev set too small to tell them apart also
# means a weak IsRel, so the retriever leads.
DEFAULTS = ("retriever-first", "with-retriever", "configured", "first-passage", "one-segment")


def key_of(point: Params) -> tuple[Any, ...]:
    return tuple(sorted(point.items()))


@dataclass(frozen=True)
class Space:
    """A point holds a trial's Optuna parameters: decoding settings, with ``forbid`` as a category, and its search.

    A ``narrow`` space needs no candidates but those of the top k passages: it leaves the retrieval threshold and the
    selector unsearched, and its weight-free anchors read the same passages as the others. ``gates`` are the Retrieve
    token's probabilities for each dev question, given only if every answer is one segment.
    """

    base: DecodingSettings
    long: bool
    abstention: tuple[float, float] = (0.0, 1.0)
    facts: bool = False
    narrow: bool = False
    closed: bool = False
    gates: Sequence[Probs] = ()
    alternatives: Alternatives = field(default_factory=Alternatives)
    quotes: bool = False

    @property
    def max_k(self) -> int:
        return max(self.base.k, self.alternatives.max_k)

    @cached_property
    def distributions(self) -> dict[str, BaseDistribution]:
        base = self.base
        facts = {"beta": base.beta, "delta": base.delta}
        search = {MODE: self.alternatives.modes, RERANKER: tuple(self.alternatives.rerankers)}
        return {
            **{s.setting: FloatDistribution(0.0, max(s.max_weight, getattr(base, s.setting))) for s in SIGNALS},
            # Dev seldom shows what facts guard against, so a study may weaken them but never turn them off.
            **{name: FloatDistribution(value / 2, value * 2) for name, value in facts.items() if self.facts and value},
            "threshold": FloatDistribution(0.0, 1.0),
            "k": IntDistribution(1, self.max_k),
            "beam": IntDistribution(1, max(base.beam, WIDEST_BEAM)),
            **({"depth": IntDistribution(1, base.depth)} if self.long else {}),
            "forbid": CategoricalDistribution(list(HARD_CONSTRAINTS)),
            "abstain_below": FloatDistribution(*self.abstention),
            "selector": CategoricalDistribution(["weights", "pareto", "geometric"]),
            **{name: CategoricalDistribution(choices) for name, choices in search.items() if choices},
        }

    @cached_property
    def no_effect(self) -> dict[str, str]:
        """The parameters that can change no dev answer in any trial, each with the reason."""
        rules = [
            (self.max_k == 1, inactive({"k": 1}), "one passage leaves nothing to choose among"),
            (self.gates, ["beam", "depth"], "every answer is one segment"),
            (self.base.depth == 1, ["beam"], "every answer is one segment"),
            (self.closed, ["w_align"], "answers come from a closed set"),
            (not self.base.grounded, ["w_align"], "decoding.grounded is off"),
            (not self.quotes, ["w_evidence"], "no answer is a quote"),
        ]
        reasons = {name: reason for holds, names, reason in reversed(rules) if holds for name in names}
        return {name: reasons[name] for name in self.distributions if name in reasons}

    @cached_property
    def searched(self) -> dict[str, BaseDistribution]:
        fixed = {*self.no_effect, *(("threshold", "selector") if self.narrow else ())}
        return {name: values for name, values in self.distributions.items() if not (name in fixed or values.single())}

    def completed(self, values: Mapping[str, Any]) -> Params:
        """The point with those of these values that have an effect, and the configured ones for the rest.

        So two points that differ only in what has no effect complete to the same point.
        """
        defaults: Params = self.clipped(self._configured) | ({"selector": "weights"} if self.narrow else {})
        point = defaults | {name: value for name, value in values.items() if name in self.searched}
        ignored = inactive(point)
        if self.gates and self._decisions(point["threshold"]) == self._configured_decisions:
            ignored.add("threshold")
        return {name: defaults[name] if name in ignored else value for name, value in point.items()}

    def key(self, point: Params) -> tuple[Any, ...]:
        """The same for points that have the same effect. Every round asks it of every trial, so it is remembered."""
        if (items := tuple(point.items())) not in self._keys:
            self._keys[items] = key_of(self.completed(point))
        return self._keys[items]

    @cached_property
    def _keys(self) -> dict[tuple[Any, ...], tuple[Any, ...]]:
        return {}

    def _decisions(self, threshold: float) -> tuple[bool, list[str]]:
        """Whether a failed closed-book answer is retried with a search, and each question's Retrieve token."""
        return threshold < 1, [retrieve_token(gate, threshold, has_passage=False) for gate in self.gates]

    @cached_property
    def _configured_decisions(self) -> tuple[bool, list[str]]:
        return self._decisions(self.base.threshold)

    @cached_property
    def _configured(self) -> Params:
        values = self.base.model_dump() | {"forbid": "none"} | self.alternatives.searches[0]
        return {name: values[name] for name in self.distributions}

    @property
    def widest(self) -> list[DecodingSettings]:
        """Settings that between them reach the first segments of the trials."""
        changes: list[Params] = [{"threshold": 0.0}, {"threshold": 0.0, "selector": "geometric"}, {"threshold": 1.0}]
        needed = changes[:1] if self.narrow else changes
        return [self.base.model_copy(update={"selector": "weights", "k": self.max_k, **change}) for change in needed]

    @property
    def anchors(self) -> dict[str, Params]:
        configured = dict(self._configured)
        paper = DecodingSettings().model_dump(include={*DEFAULT_WEIGHTS, "threshold", "beam", "selector"})
        weighted = configured | {"selector": "weights"}
        if self.base.grounded and not (self.base.w_align or self.quotes):
            weighted["w_align"] = ALIGNMENT_WEIGHT
        leading, following = ({"w_rank": weight} for weight in (3.0, 1.0))
        if self.quotes:
            leading, following = QUOTING_WEIGHTS
        return {
            "retriever-first": weighted | leading,
            "with-retriever": weighted | following,
            "configured": configured,
            "first-passage": configured | {"k": 1},
            "paper": configured | paper,
            "pareto": configured | {"selector": "pareto"},
            "geometric": configured | {"selector": "geometric"},
            **{" ".join(each.values()): weighted | leading | each for each in self.alternatives.searches[1:]},
            **({"most passages": weighted | leading | {"k": self.max_k}} if self.max_k > self.base.k else {}),
            # A weak model that goes on to a second passage often spoils a good answer.
            "one-segment": weighted | leading | ({"depth": 1} if self.long and not self.gates else {}),
        }

    def params(self, point: Mapping[str, Any]) -> Params:
        forbid = list(dict.fromkeys([*self.base.forbid, *HARD_CONSTRAINTS[point["forbid"]]]))
        return {**point, "forbid": forbid, **({"diversity": 0.0} if self.narrow else {})}

    def weights(self, point: Mapping[str, Any]) -> DecodingSettings:
        params = {name: value for name, value in self.params(point).items() if name not in SEARCH_PARAMS}
        return self.base.model_copy(update={**params, "forbid": tuple(params["forbid"])})

    def clipped(self, point: Mapping[str, Any]) -> Params:
        """Clip ``abstain_below`` to its range: anchors, and trials under another minimum coverage, may lie outside."""
        low, high = self.abstention
        return {**point, "abstain_below": min(max(point["abstain_below"], low), high)}
