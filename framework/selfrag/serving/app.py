"""The ASGI application: its routes, and the status of each fault."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from selfrag import __version__
from selfrag.api import Run, folder_of
from selfrag.commands.domain_index import open_for_answering
from selfrag.corpus.questions.limits import MAX_QUESTION_CHARACTERS
from selfrag.errors import FilterError, SearchError, SelfRAGError, SettingsError, Unreachable
from selfrag.progress import warn
from selfrag.serving import schemas
from selfrag.serving.batcher import ClientDisconnected
from selfrag.serving.feedback_routes import feedback_routes
from selfrag.serving.guards import Guard, refusal
from selfrag.serving.openai_routes import openai_routes
from selfrag.serving.service import Asked, Full, Served, Service
from selfrag.settings.layers import nest

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_SEND_JSON = 'Send JSON as /openapi.json describes it, with "Content-Type: application/json".'
_CODES = {404: "not_found", 405: "method_not_allowed", 413: "request_too_large"}


def create_app(
    run: Run | str | Path,
    *,
    index: str | Path | None = None,
    strategy: str | None = None,
    api_key: str = "",
    queue: int = 64,
    settings: Mapping[str, Any] | None = None,
    trust_plugin_code: bool = False,
) -> FastAPI:
    """With no ``api_key`` it serves loopback clients only. ``queue`` is the most requests under way at once."""
    if not 1 <= queue <= 1024:
        raise SettingsError(f"A queue of {queue} requests will not do. Give 1 to 1,024.")
    if not (api_key.isascii() and api_key.isprintable()) or " " in api_key:
        raise SettingsError("The API key holds a space, a line break or a character that is not ASCII. Set another.")
    overrides = nest(settings or {})
    opened = open_for_answering(folder_of(run), trust_plugin_code, overrides, index)
    service = Service(opened, overrides.get("decoding", ()), queue, strategy)
    service.warm_up()
    app = FastAPI(title="selfrag", version=__version__, redoc_url=None, redirect_slashes=False)
    app.state.service = service
    app.add_middleware(Guard, key=api_key)
    for kind in (SelfRAGError, RequestValidationError, HTTPException, Full, ClientDisconnected):
        app.add_exception_handler(kind, _refuse)
    _add_routes(app, service)
    for path, (name, media) in _PAGE.items():
        page = Response(files(__package__).joinpath("page", name).read_bytes(), 200, _PAGE_HEADERS, media)
        app.router.add_route(path, page, ["GET"], include_in_schema=False)  # type: ignore[arg-type]
    if api_key:
        document = app.openapi()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"], document["paths"]["/health"]["get"]["security"] = [{"key": []}], []
    return app


def _add_routes(app: FastAPI, service: Service) -> None:
    async def serve(asked: Asked, request: Request) -> Served:
        async def gone() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass

        if (size := len(asked.question)) > MAX_QUESTION_CHARACTERS:
            raise HTTPException(413, f"The question has {size:,} characters; the limit is {MAX_QUESTION_CHARACTERS:,}.")
        return await service.answer(asked, gone)

    @app.get("/health")
    async def health() -> schemas.Health:
        """The models are loaded, and the server takes requests."""
        return schemas.Health(status="ok", under_way=service.under_way)

    @app.get("/about", responses=schemas.refusals())
    async def about() -> schemas.About:
        """The presets and strategies that can be asked for."""
        presets, domain = service.answerer.presets, service.run.task.domain
        return schemas.About(
            title=domain.spec.card.title or domain.name,
            default=presets.default,
            presets={name: presets[name].weights for name in presets.params or [presets.default]},
            strategy=service.strategy,
            strategies=service.answerer.available(),
            facts=bool(service.answerer.tools.decoder.facts),
        )

    @app.post(
        "/ask",
        response_model=schemas.Answered,
        response_model_exclude_unset=True,
        responses=schemas.refusals(400, 422, 429, 503),
    )
    async def ask(body: schemas.Ask, request: Request) -> dict[str, Any]:
        """An answer with its citations and its whole trace."""
        weights = body.weights.model_dump(exclude_none=True)
        served = await serve(Asked(body.question, body.filter, body.preset, body.strategy, weights), request)
        costs = {"model_calls": served.model_calls, "seconds": round(served.seconds, 4)}
        doubt = {"doubtful": served.caveat.doubtful, "caveat": served.caveat.text}
        return {"question": body.question, **served.decoded.answer.to_dict(), **doubt, **costs}

    app.include_router(openai_routes(service, serve))
    app.include_router(feedback_routes(service.run))


async def _refuse(_: Request, error: Exception) -> Response:
    match error:
        case Full():
            return refusal(429, "queue_full", "The server is busy. Try again in a moment.", {"Retry-After": "1"})
        case ClientDisconnected():
            return Response(status_code=499)
        case RequestValidationError():
            faults = (f"{'.'.join(map(str, fault['loc']))[:80]}: {fault['msg']}" for fault in error.errors()[:5])
            return refusal(422, "invalid_body", f"{'; '.join(faults)}. {_SEND_JSON}")
        case HTTPException():
            code = _CODES.get(error.status_code, "invalid_request")
            return refusal(error.status_code, code, error.detail, dict(error.headers or {}))
        case SearchError() | Unreachable() if not isinstance(error, FilterError):
            # The cause names our own servers and folders, which are no business of a client's.
            warn(str(error))
            what = "search server" if isinstance(error, SearchError) else "model's server"
            return refusal(503, "unavailable", f"The {what} cannot be reached. Try again later.", {"Retry-After": "5"})
    return refusal(400, "invalid_request", str(error))
