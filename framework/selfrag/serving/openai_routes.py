"""``/v1/models`` and ``/v1/chat/completions``, as OpenAI's clients expect them. A preset or a strategy is a model."""

import json
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from selfrag.errors import DataError, suggest
from selfrag.records import Answer, Passage
from selfrag.reporting.answers import I_DO_NOT_KNOW, Caveat, marked_segments
from selfrag.serving import schemas
from selfrag.serving.service import Asked, Served, Service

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


class StreamOptions(Lenient):
    include_usage: bool = False


class Chat(Lenient):
    model: str = DEFAULT_MODEL
    messages: list[Message] = Field(min_length=1, description="The last one of the user is the question.")
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: int | None = Field(default=1, ge=1, le=1)
    filter: schemas.Filter = {}


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "selfrag"


class Models(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


class Choice(BaseModel):
    index: int
    message: Message
    finish_reason: Literal["stop"]


class Citation(schemas.Passage):
    number: int


class Completion(schemas.Caveated):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: dict[str, int]
    citations: list[Citation]
    confidence: float
    abstained: bool
    from_memory: bool


def openai_routes(service: Service, serve: Callable[[Asked, Request], Awaitable[Served]]) -> APIRouter:
    router, started = APIRouter(prefix="/v1", tags=["OpenAI"]), int(time.time())
    models: dict[str, tuple[str | None, str | None]] = {DEFAULT_MODEL: (None, None)}
    models |= {name: (None, name) for name in service.answerer.available()}
    models |= {name: (name, None) for name in service.answerer.presets.params}

    def known(name: str) -> str:
        if name not in models:
            raise HTTPException(404, f'There is no model "{name[:80]}". {suggest(name, models)}')
        return name

    @router.get("/models", responses=schemas.refusals())
    async def list_models() -> Models:
        return Models(data=[Model(id=name, created=started) for name in models])

    @router.get("/models/{name}", responses=schemas.refusals(404, 422))
    async def one_model(name: str) -> Model:
        return Model(id=known(name), created=started)

    answered: dict[int | str, dict[str, Any]] = {200: {"model": Completion, "content": {"text/event-stream": {}}}}

    @router.post(
        "/chat/completions", response_model=None, responses=answered | schemas.refusals(400, 404, 422, 429, 503)
    )
    async def complete(chat: Chat, request: Request) -> dict[str, Any] | StreamingResponse:
        """The search picks its answer only at its end. So a stream starts then, and has a chunk for each segment."""
        served = await serve(Asked(_question(chat), chat.filter, *models[known(chat.model)], {}), request)
        answer, head = (
            served.decoded.answer,
            {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": chat.model},
        )
        pieces, extra_fields = _content(answer, served.caveat)
        completion_tokens = min(len(answer.answer.split()), served.decoded.tokens)
        usage = {
            "prompt_tokens": served.decoded.tokens - completion_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": served.decoded.tokens,
        }
        if chat.stream:
            counted = usage if chat.stream_options and chat.stream_options.include_usage else None
            events = _events({**head, "object": "chat.completion.chunk"}, pieces, extra_fields, counted)
            return StreamingResponse(events, media_type="text/event-stream")
        choice = {"index": 0, "message": {"role": "assistant", "content": "".join(pieces)}, "finish_reason": "stop"}
        return {**head, "object": "chat.completion", "choices": [choice], "usage": usage, **extra_fields}

    return router


def _question(chat: Chat) -> str:
    content = next((message.content for message in reversed(chat.messages) if message.role == "user"), None)
    if content is None:
        raise DataError('No message has the role "user" and some content. Send the question in one.')
    if isinstance(content, str):
        return content
    if any(part.type != "text" for part in content):
        raise DataError('This model reads text only. Leave out the parts whose type is not "text".')
    return "\n".join(part.text for part in content)


def _content(answer: Answer, caveat: Caveat) -> tuple[list[str], dict[str, Any]]:
    """The message in chunks, and the extra fields. Clients drop those, so the caveat and sources are in the text."""
    segments, cited = marked_segments(answer)
    pieces = [" " * bool(place) + text for place, text in enumerate(segments)] or [I_DO_NOT_KNOW]
    if caveat.text:
        pieces.append(f"\n\n{caveat.text}")
    for number, passage in enumerate(cited, 1):
        pieces.append("\n" * (1 + (number == 1)) + f"[{number}] {_source(passage)}")
    if nearest := dict.fromkeys(map(_source, answer.nearest)):
        pieces.append("\n\nThe nearest passages, which may not answer it:" + "".join(f"\n- {s}" for s in nearest))
    citations = [{"number": number, **passage.citation()} for number, passage in enumerate(cited, 1)]
    return pieces, {"citations": citations, "doubtful": caveat.doubtful, "caveat": caveat.text} | {
        key: getattr(answer, key) for key in ("confidence", "abstained", "from_memory")
    }


def _source(passage: Passage) -> str:
    return " ".join(f"{passage.heading} ({passage.place})".split())


def _events(
    head: dict[str, Any], pieces: list[str], extra_fields: dict[str, Any], usage: dict[str, int] | None
) -> Iterator[str]:
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces)]
    chunks: list[dict[str, Any]] = [{"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], **extra_fields})
    chunks += [{"choices": [], "usage": usage}] if usage else []
    yield from (f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
    yield "data: [DONE]\n\n"
