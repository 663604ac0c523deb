"""The systems that ``eval --ablations`` adds, each as overrides of the tuned decoding settings."""

from typing import Any

from selfrag.decoding.signals import SIGNALS

ABLATIONS: dict[str, dict[str, Any]] = {
    **{f"{signal.setting}=0": {signal.setting: 0.0} for signal in SIGNALS},
    # The weight-free selectors and ``forbid`` read the critique tokens too, whatever their weights.
    "no-reflection": {**{s.setting: 0.0 for s in SIGNALS if s.critique}, "selector": "weights", "forbid": ()},
    "always-retrieve": {"threshold": 0.0},
    "never-retrieve": {"threshold": 1.0, "abstain_below": 0.0},
    "never-abstain": {"abstain_below": 0.0},
}
