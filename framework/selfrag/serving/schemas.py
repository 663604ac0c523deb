"""The bodies of the routes, as the OpenAPI document gives them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field, create_model

from selfrag.corpus.questions.limits import MAX_QUESTION_CHARACTERS
from selfrag.decoding.signals import SIGNALS
from selfrag.records import Conflict, Option
from selfrag.serving.controls import (
    ABSTENTION_SLIDER,
    FACT_SLIDERS,
    SCORE_BARS,
    SCORE_MEANINGS,
    SIGNAL_SLIDERS,
    PresetNote,
    ScoreBar,
    Slider,
    StrategyNote,
)
from selfrag.settings.schema import DecodingSettings

Weight = Annotated[float | None, Field(ge=0, le=100)]
Share = Annotated[float | None, Field(ge=0, le=1)]
Filter = Annotated[dict[str, str], Field(max_length=16, description='Exact values, such as {"doc": "guide.md"}.')]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _extended(base: type[BaseModel], fields: dict[str, Any]) -> Any:
    return create_model(base.__name__, __base__=base, **fields)


_SignalWeights: Any = _extended(Strict, {signal.setting: (Weight, None) for signal in SIGNALS})


class Weights(_SignalWeights):
    """Overrides: each one that is given takes precedence over the preset's."""

    beta: Weight = None
    delta: Weight = None
    threshold: Share = None
    abstain_below: Share = None
    selector: Literal["weights", "pareto", "geometric"] | None = None


class Turn(Strict):
    role: Literal["user", "assistant", "system"] = Field(description="A system message is skipped.")
    content: str


class Ask(Strict):
    question: str = Field(min_length=1, json_schema_extra={"maxLength": MAX_QUESTION_CHARACTERS})
    history: list[Turn] = Field(default=[], description="The earlier turns of the conversation, oldest first.")
    filter: Filter = {}
    preset: str | None = None
    strategy: str | None = None
    weights: Weights = Weights()


class Passage(BaseModel):
    id: str
    doc: str
    title: str
    text: str
    url: str | None = None
    page: int | None = None
    section: str | None = None


class Cited(BaseModel):
    text: str
    passage: Passage | None
    marks: list[list[int]] = Field(description="The supporting words, as [start, end] in code points of passage.text.")
    relevance: float | None
    support: float | None


class Segment(Cited):
    retrieved: bool
    passages: list[Passage] = Field(description="All that it cites; passage is the first.")


# A signal with no field in ``Option`` is absent from the candidates of other strategies than Self-RAG.
_SignalValues: Any = _extended(
    Cited, {s.name: (float | None, ... if hasattr(Option, s.name) else None) for s in SIGNALS}
)


class Candidate(_SignalValues):
    lost: str = Field(description="Why it was not taken; empty if it was.")
    score: float | None
    fluency: float | None
    conflict: Conflict | None


class Event(BaseModel):
    action: str
    note: str
    query: str
    segment: int | None
    candidates: list[Candidate]
    conflict: Conflict | None
    drafted: str
    corrected: str


class Answer(BaseModel):
    answer: str
    abstained: bool
    confidence: float
    utility: float
    from_memory: bool
    clarification: str = Field(description="A question back to the user, with which the model abstained; or empty.")
    choices: list[str] = Field(description="The options of that question.")
    missing: list[str] = Field(description="The parts of the question that found no answer; answer ends by saying so.")
    segments: list[Segment]
    nearest: list[Passage]
    alternatives: list["Answer"]
    trace: list[Event]


class Caveated(BaseModel):
    doubtful: bool = Field(description="Its confidence is low, or a cited passage does not support it.")
    caveat: str = Field(description="To show beside the answer: why it is doubtful, cites nothing or was withheld.")


class Source(BaseModel):
    number: int
    kind: Literal["document", "fact", "correction"]
    passage: Passage
    marks: list[list[int]] = Field(description="The supporting words of all the segments that cite it.")
    sentences: list[list[int]] = Field(description="The whole sentences around those, in the same form.")


class Answered(Caveated, Answer):
    question: str
    sources: list[Source] = Field(description="Each cited passage once, in the order of its first citation.")
    model_calls: int = Field(description="Results that a model or the index had to compute; 0 if all were cached.")
    seconds: float


class About(BaseModel):
    title: str
    default: str
    presets: dict[str, DecodingSettings]
    strategy: str
    strategies: list[str]
    facts: bool
    id: str = Field(default="", description="The run's; a browser keeps its conversations under it.")
    feedback: bool = Field(default=False, description="Whether /feedback stores anything; an export does not.")
    summary: str = ""
    intended_use: str = ""
    limits: list[str] = []
    language: str = "en"
    preset_notes: dict[str, PresetNote] = {}
    strategy_notes: dict[str, StrategyNote] = {}
    score_meanings: dict[str, str] = SCORE_MEANINGS
    max_question_characters: int = MAX_QUESTION_CHARACTERS

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sliders(self) -> list[Slider]:
        return [*SIGNAL_SLIDERS, *(FACT_SLIDERS if self.facts else ()), ABSTENTION_SLIDER]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score_bars(self) -> list[ScoreBar]:
        return SCORE_BARS


class Health(BaseModel):
    status: Literal["ok"]
    under_way: int


class Fault(BaseModel):
    message: str
    type: str
    code: str


class Refusal(BaseModel):
    error: Fault


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    meanings = {
        400: "A question, filter, preset or strategy that this run cannot use",
        401: "The key is missing or wrong",
        403: "The server has no key, and the client is not local",
        404: "No such model or document",
        413: "The request or its question is too long",
        422: "The body does not fit the schema",
        429: "The queue is full",
        503: "The index, the models or a server of theirs does not work",
    }
    return {status: {"model": Refusal, "description": meanings[status]} for status in (401, 403, 413, *statuses)}
