"""The ``/v1`` routes, as OpenAI's clients expect them. A preset or a strategy is a model."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import StreamingResponse

from selfrag.errors import DataError, suggest
from selfrag.run.presets import UserPresets
from selfrag.serving import openai_schemas as api
from selfrag.serving import openai_wire as wire
from selfrag.serving import schemas
from selfrag.serving.chat_replies import Reply, json_fields, reply_of
from selfrag.serving.chat_requests import conversation, prompt_messages
from selfrag.serving.client_tasks import task_reply
from selfrag.serving.service import Asked, Served, Service

# The other presets and the strategies are for comparisons. They answer to their names, and are not listed.
LISTED_PRESETS = {
    "accurate": "The preset with the best answers on dev.",
    "faithful": "The preset whose answers their sources support best.",
    "fast": "The preset that costs least.",
}


def openai_routes(service: Service, serve: Callable[[Asked, Request], Awaitable[Served]]) -> APIRouter:
    router, started = APIRouter(prefix="/v1", tags=["OpenAI"]), int(time.time())
    models: dict[str, tuple[str | None, str | None]] = {api.DEFAULT_MODEL: (None, None)}
    models |= {name: (None, name) for name in service.answerer.available()}
    models |= {name: (name, None) for name in service.answerer.presets.params}
    listed = _listed(service)

    def known(name: str) -> str:
        if name not in models:
            raise HTTPException(404, f'There is no model "{name[:80]}". {suggest(name, models)}')
        return name

    async def answer(
        body: api.Body, messages: Sequence[api.Message | api.Item], wanted: api.ResponseFormat | None, request: Request
    ) -> Reply:
        (preset, strategy), (question, history) = models[known(body.model)], conversation(messages)
        if (text := task_reply(question, service.run.task.domain.name)) is not None:
            return Reply([text])
        if body.tool_choice not in (None, "auto", "none"):
            raise DataError('This model calls no tools. Leave out tool_choice, or ask for JSON with "response_format".')
        as_json = json_fields(wanted)
        return reply_of(await serve(Asked(question, body.filter, preset, strategy, {}, history), request), as_json)

    @router.get("/models", responses=schemas.refusals())
    async def list_models() -> api.Models:
        """The default and the main presets. Any other preset or strategy can be named as well."""
        return api.Models(data=[api.Model(id=name, created=started, description=text) for name, text in listed.items()])

    @router.get("/models/{name}", responses=schemas.refusals(404, 422))
    async def one_model(name: str) -> api.Model:
        kind = "preset" if models[known(name)][0] else "strategy"
        return api.Model(id=name, created=started, description=listed.get(name, f"The {kind} {name}."))

    @router.post("/chat/completions", response_model=None, responses=_replies(api.Completion))
    async def complete(chat: api.Chat, request: Request) -> wire.Json | StreamingResponse:
        """An answer to the last question of a chat."""
        return wire.chat_completion(chat, await answer(chat, chat.messages, chat.response_format, request))

    @router.post("/completions", response_model=None, responses=_replies(api.TextCompletion))
    async def complete_text(body: api.Prompt, request: Request) -> wire.Json | StreamingResponse:
        """The same, for clients that send one prompt."""
        return wire.text_completion(
            body, await answer(body, prompt_messages(body.prompt), body.response_format, request)
        )

    @router.post("/responses", response_model=None, responses=_replies(api.Response))
    async def respond(body: api.Input, request: Request) -> wire.Json | StreamingResponse:
        """The same, in the Responses API."""
        if body.previous_response_id:
            raise DataError('This server stores no response. Send the earlier turns in "input".')
        items = [api.Item(role="user", content=body.input)] if isinstance(body.input, str) else body.input
        return wire.response(body, await answer(body, items, body.text.format if body.text else None, request))

    return router


def _listed(service: Service) -> dict[str, str]:
    """Each listed model's description."""
    domain, presets = service.run.task.domain, service.answerer.presets
    named = dict.fromkeys(UserPresets.read(service.run.folder).named, "A preset that the run's owner chose.")
    return {
        api.DEFAULT_MODEL: f"{domain.spec.card.title or domain.name}: cited answers, with the default settings.",
        **{name: text for name, text in (LISTED_PRESETS | named).items() if name in presets.params},
    }


def _replies(model: type) -> dict[int | str, dict[str, Any]]:
    return {200: {"model": model, "content": {"text/event-stream": {}}}, **schemas.refusals(400, 404, 422, 429, 503)}
