"""The page's presets, strategies, sliders and score bars, each with what it means, as ``/about`` lists them."""

from pydantic import BaseModel, Field

from selfrag.decoding.signals import SIGNALS, TRACED_VALUES
from selfrag.run.presets import Presets
from selfrag.strategies.registry import STRATEGIES

_VALUES = {
    "relevance": "The model's grade of whether the passage bears on the question.",
    "support": "The model's grade of whether the passage backs what the candidate says.",
    "utility": "The model's grade of how useful the whole answer is, from −1 to 1.",
    "fluency": "How likely the model found its own words.",
    "rank": "How well the passage matched the search, where the best match has 1.",
    "alignment": "Whether one sentence of the passage holds the words of both the question and the answer.",
    "evidence": "How well the passage's best sentence answers the question, where the best of all has 1.",
}
_PRESETS = {
    "accurate": "The best answers that tuning found.",
    "faithful": "The best-supported answers, at nearly the best quality.",
    "fast": "Nearly as good for less work, as a rule by reading fewer passages.",
    "balanced": "A compromise between quality, support and cost.",
    "paper": "The weights of the Self-RAG paper, with no tuning.",
    "first-passage": "Reads only the best match of the search.",
    "pareto": "No weights. Keeps the candidates that no other beats on relevance, support and utility at once.",
    "geometric": "No weights. Takes the best geometric mean of relevance, support and utility.",
}
_STRATEGIES = {
    "self-rag": "Writes a candidate for each passage, grades them and takes the best.",
    "one-step": "Plain RAG: answers from the best match of the search.",
    "refrag": "Drafts from memory, and corrects the draft word by word against the documents.",
    "refrag-drafts": "Answers from memory alone, with no document. It often invents things.",
    "crag": "Grades the passages, reads only their best parts, and searches again if all are poor.",
    "self-crag": "Self-RAG on the best parts of the passages.",
    "flare": "Drafts each sentence, and searches where it is unsure of a word.",
    "adaptive-rag": "A router chooses no search, one, or several.",
    "self-search": "Answers from memory where it is sure, and else as Self-RAG.",
}
_FIRST_USE = {"adaptive-rag": "Its first use trains the router, which can take minutes."}


class Slider(BaseModel):
    setting: str = Field(description="Its key in the weights of /ask.")
    label: str
    max: float
    meaning: str = ""
    needs_weights_selector: bool = Field(default=False, description="The other selectors ignore it.")
    every_strategy: bool = Field(default=False, description="It also applies to strategies with no critique tokens.")


class ScoreBar(BaseModel):
    name: str = Field(description="Its key in a candidate of the trace.")
    min: float
    max: float


class PresetNote(BaseModel):
    meaning: str
    same_as: list[str] = Field(description="The other presets that have the very same settings.")


class StrategyNote(BaseModel):
    meaning: str
    weighted: bool = Field(description="It chooses among candidates by the weights.")
    first_use: str = Field(description="A warning, if its first answer takes long.")
    abstain_below: float | None = Field(description="Its own threshold; null if it takes the preset's.")


SIGNAL_SLIDERS = [
    Slider(
        setting=signal.setting,
        label=f"{signal.label} ({signal.setting})",
        max=signal.max_weight,
        meaning=_VALUES.get(signal.name, ""),
        needs_weights_selector=True,
    )
    for signal in SIGNALS
]
FACT_SLIDERS = [
    Slider(
        setting="beta",
        label="Facts in search (β)",
        max=4,
        meaning="How far a passage drops in the search if it contradicts a verified fact.",
        every_strategy=True,
    ),
    Slider(
        setting="delta",
        label="Facts in decoding (δ)",
        max=10,
        meaning="How much score a candidate loses if it contradicts a verified fact.",
    ),
]
ABSTENTION_SLIDER = Slider(
    setting="abstain_below",
    label="Abstain below",
    max=1,
    meaning="An answer with less confidence is withheld. Higher gives fewer wrong answers, and fewer right ones.",
    every_strategy=True,
)
SCORE_BARS = [ScoreBar(name=name, min=low, max=high) for name, (low, high) in TRACED_VALUES.items()]
SCORE_MEANINGS = {
    "score": "Fluency, plus each of the other values times its weight. The highest wins.",
    **{name: _VALUES[name] for name in TRACED_VALUES if name in _VALUES},
}


def preset_notes(presets: Presets) -> dict[str, PresetNote]:
    names = list(presets.params or [presets.default])
    return {
        name: PresetNote(
            meaning=_PRESETS.get(name, "A trial that the run's owner named.")
            if presets.params
            else "The configured weights, as this run is not tuned.",
            same_as=[other for other in names if other != name and presets[other] == presets[name]],
        )
        for name in names
    }


def strategy_note(name: str, abstain_below: float | None) -> StrategyNote:
    return StrategyNote(
        meaning=_STRATEGIES.get(name, ""),
        weighted=STRATEGIES[name].needs != "index",
        first_use=_FIRST_USE.get(name, ""),
        abstain_below=abstain_below,
    )
