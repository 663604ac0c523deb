"""The bodies of the ``/v1`` routes: the part of OpenAI's API that means something here."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from selfrag.serving import schemas

DEFAULT_MODEL = "selfrag"


class Lenient(BaseModel):
    """Clients send many fields, such as a temperature, that mean nothing to a greedy search."""

    model_config = ConfigDict(strict=True)


class Part(Lenient):
    type: str
    text: str = ""


class Message(Lenient):
    role: str
    content: str | list[Part] | None = None


class Item(Lenient):
    """Of a response's input. One with no role, such as a tool's result, is skipped."""

    role: str = ""
    content: str | list[Part] | None = None


class StreamOptions(Lenient):
    include_usage: bool = False


class JsonSchema(Lenient):
    shape: dict[str, Any] | None = Field(default=None, alias="schema")


class ResponseFormat(JsonSchema):
    """Chat completions have the schema under ``json_schema``, and responses beside ``type``."""

    type: str = "text"
    json_schema: JsonSchema | None = None


class TextOptions(Lenient):
    format: ResponseFormat | None = None


class Body(Lenient):
    model: str = DEFAULT_MODEL
    stream: bool | None = False
    filter: schemas.Filter = {}
    tool_choice: Any = Field(default=None, description='No tool is ever called, so only "auto" or "none".')


class Choosing(Body):
    stream_options: StreamOptions | None = None
    n: int | None = Field(default=1, ge=1, le=1)
    response_format: ResponseFormat | None = None


class Chat(Choosing):
    messages: list[Message] = Field(min_length=1, description="The user's last is the question, after its history.")


class Prompt(Choosing):
    prompt: str | list[str] = Field(description='A question, or lines that open with "user: " and "assistant: ".')


class Input(Body):
    input: str | list[Item]
    text: TextOptions | None = None
    previous_response_id: str | None = Field(default=None, description="Refused: no response is stored.")


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "selfrag"
    description: str = ""


class Models(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


class Citation(schemas.Passage):
    number: int


class Graded(schemas.Caveated):
    """What every reply has beyond OpenAI's fields."""

    id: str
    model: str
    citations: list[Citation]
    confidence: float
    abstained: bool
    from_memory: bool


class Choice(BaseModel):
    index: int
    message: Message
    finish_reason: Literal["stop"]


class Completion(Graded):
    object: Literal["chat.completion"]
    created: int
    choices: list[Choice]
    usage: dict[str, int]


class TextChoice(BaseModel):
    index: int
    text: str
    finish_reason: Literal["stop"]


class TextCompletion(Graded):
    object: Literal["text_completion"]
    created: int
    choices: list[TextChoice]
    usage: dict[str, int]


class Response(Graded):
    object: Literal["response"]
    created_at: int
    status: Literal["completed"]
    output: list[Message]
    usage: dict[str, Any]
