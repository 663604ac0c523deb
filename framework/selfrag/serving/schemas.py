"""The bodies of the routes, as the OpenAPI document gives them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from selfrag.corpus.questions.limits import MAX_QUESTION_CHARACTERS
from selfrag.records import Conflict
from selfrag.settings.schema import DecodingSettings

Weight = Annotated[float | None, Field(ge=0, le=100)]
Share = Annotated[float | None, Field(ge=0, le=1)]
Filter = Annotated[dict[str, str], Field(max_length=16, description='Exact values, such as {"doc": "guide.md"}.')]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Weights(Strict):
    """Each one that is given wins over the preset's."""

    w_rel: Weight = None
    w_sup: Weight = None
    w_use: Weight = None
    w_rank: Weight = None
    beta: Weight = None
    delta: Weight = None
    threshold: Share = None
    abstain_below: Share = None
    selector: Literal["weights", "pareto", "geometric"] | None = None


class Ask(Strict):
    question: str = Field(min_length=1, json_schema_extra={"maxLength": MAX_QUESTION_CHARACTERS})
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


class Candidate(Cited):
    lost: str = Field(description="Why it was not taken; empty if it was.")
    score: float | None
    fluency: float | None
    utility: float | None
    rank: float | None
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
    segments: list[Segment]
    nearest: list[Passage]
    alternatives: list["Answer"]
    trace: list[Event]


class Answered(Answer):
    question: str
    model_calls: int = Field(description="Results that a model or the index had to compute; 0 if all were remembered.")
    seconds: float


class About(BaseModel):
    title: str
    default: str
    presets: dict[str, DecodingSettings]
    strategy: str
    strategies: list[str]
    facts: bool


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
        404: "No such model",
        413: "The request or its question is too long",
        422: "The body does not fit the schema",
        429: "The queue is full",
        503: "The search server or a model's server cannot be reached",
    }
    return {status: {"model": Refusal, "description": meanings[status]} for status in (401, 403, 413, *statuses)}
