"""The page's sliders and score bars, as ``/about`` lists them."""

from pydantic import BaseModel, Field

from selfrag.decoding.signals import SIGNALS, TRACED_VALUES


class Slider(BaseModel):
    setting: str = Field(description="Its key in the weights of /ask.")
    label: str
    max: float
    needs_weights_selector: bool = Field(default=False, description="The other selectors ignore it.")
    every_strategy: bool = Field(default=False, description="It also applies to strategies with no critique tokens.")


class ScoreBar(BaseModel):
    name: str = Field(description="Its key in a candidate of the trace.")
    min: float
    max: float


SIGNAL_SLIDERS = [
    Slider(setting=s.setting, label=f"{s.label} ({s.setting})", max=s.max_weight, needs_weights_selector=True)
    for s in SIGNALS
]
FACT_SLIDERS = [
    Slider(setting="beta", label="Facts in search (β)", max=4, every_strategy=True),
    Slider(setting="delta", label="Facts in decoding (δ)", max=10),
]
ABSTENTION_SLIDER = Slider(setting="abstain_below", label="Abstain below", max=1)
SCORE_BARS = [ScoreBar(name=name, min=low, max=high) for name, (low, high) in TRACED_VALUES.items()]
