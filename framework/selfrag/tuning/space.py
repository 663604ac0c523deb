"""A study's search space, and its anchors: the fixed points that it always tries."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from selfrag import tokens
from selfrag.decoding.signals import DEFAULT_WEIGHTS, SIGNALS
from selfrag.settings.schema import DecodingSettings

# Values by the names of ``decoding.*`` settings.
Params = dict[str, Any]

WIDEST_BEAM = 3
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
DEFAULTS = ("retriever-first", "with-retriever", "configured", "first-passage")


@dataclass(frozen=True)
class Space:
    """A point holds a trial's Optuna parameters. They equal the decoding settings, but ``forbid`` is a category.

    A ``narrow`` space needs no candidates but those of the top k passages: it leaves the retrieval threshold and the
    selector unsearched, and its weight-free anchors read the same passages as the others.
    """

    base: DecodingSettings
    long: bool
    abstention: tuple[float, float] = (0.0, 1.0)
    facts: bool = False
    narrow: bool = False

    @cached_property
    def distributions(self) -> dict[str, BaseDistribution]:
        base = self.base
        facts = {"beta": base.beta, "delta": base.delta}
        return {
            **{s.setting: FloatDistribution(0.0, max(s.max_weight, getattr(base, s.setting))) for s in SIGNALS},
            # Dev seldom shows what facts guard against, so a study may weaken them but never turn them off.
            **{name: FloatDistribution(value / 2, value * 2) for name, value in facts.items() if self.facts and value},
            "threshold": FloatDistribution(0.0, 1.0),
            "k": IntDistribution(1, base.k),
            "beam": IntDistribution(1, max(base.beam, WIDEST_BEAM)),
            **({"depth": IntDistribution(1, base.depth)} if self.long else {}),
            "forbid": CategoricalDistribution(list(HARD_CONSTRAINTS)),
            "abstain_below": FloatDistribution(*self.abstention),
            "selector": CategoricalDistribution(["weights", "pareto", "geometric"]),
        }

    @property
    def fixed(self) -> Params:
        """The parameters that are not searched, with their values in every trial but the anchors."""
        return {"threshold": self.base.threshold, "selector": "weights"} if self.narrow else {}

    @property
    def searched(self) -> dict[str, BaseDistribution]:
        return {name: values for name, values in self.distributions.items() if name not in self.fixed}

    @property
    def widest(self) -> list[DecodingSettings]:
        """Settings that between them reach the first segments of the trials."""
        changes: list[Params] = [{"threshold": 0.0}, {"threshold": 0.0, "selector": "geometric"}, {"threshold": 1.0}]
        needed = changes[:1] if self.narrow else changes
        return [self.base.model_copy(update={"selector": "weights", **change}) for change in needed]

    @property
    def anchors(self) -> dict[str, Params]:
        configured = {name: getattr(self.base, name) for name in self.distributions} | {"forbid": "none"}
        paper = DecodingSettings().model_dump(include={*DEFAULT_WEIGHTS, "threshold", "beam", "selector"})
        weighted = configured | {"selector": "weights"}
        if self.base.grounded and not self.base.w_align:
            weighted["w_align"] = ALIGNMENT_WEIGHT
        return {
            "retriever-first": weighted | {"w_rank": 3.0},
            "with-retriever": weighted | {"w_rank": 1.0},
            "configured": configured,
            "first-passage": configured | {"k": 1},
            "paper": configured | paper,
            "pareto": configured | {"selector": "pareto"},
            "geometric": configured | {"selector": "geometric"},
        }

    def params(self, point: Mapping[str, Any]) -> Params:
        forbid = list(dict.fromkeys([*self.base.forbid, *HARD_CONSTRAINTS[point["forbid"]]]))
        return {**point, "forbid": forbid, **({"diversity": 0.0} if self.narrow else {})}

    def weights(self, point: Mapping[str, Any]) -> DecodingSettings:
        params = self.params(point)
        return self.base.model_copy(update={**params, "forbid": tuple(params["forbid"])})

    def clipped(self, point: Mapping[str, Any]) -> Params:
        """Clip ``abstain_below`` to its range: anchors, and trials under another minimum coverage, may lie outside."""
        low, high = self.abstention
        return {**point, "abstain_below": min(max(point["abstain_below"], low), high)}
