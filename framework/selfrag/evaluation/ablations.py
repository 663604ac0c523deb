"""The systems that ``eval --ablations`` adds, each as overrides of the tuned decoding settings."""

from selfrag.decoding.signals import SIGNALS

ABLATIONS: dict[str, dict[str, float]] = {
    **{f"{signal.setting}=0": {signal.setting: 0.0} for signal in SIGNALS},
    "no-reflection": {"w_rel": 0.0, "w_sup": 0.0, "w_use": 0.0},
    "always-retrieve": {"threshold": 0.0},
    "never-retrieve": {"threshold": 1.0, "abstain_below": 0.0},
    "never-abstain": {"abstain_below": 0.0},
}
