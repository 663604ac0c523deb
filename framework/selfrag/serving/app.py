"""The ASGI application: its routes, and the status of each fault."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from selfrag import __version__
from selfrag.api import Run, folder_of
from selfrag.commands.domain_index import open_for_answering
from selfrag.corpus.catalogue import UnknownDocument
from selfrag.errors import (
    Damaged,
    FilterError,
    SearchError,
    SelfRAGError,
    SettingsError,
    StorageError,
    TooLong,
    Unreachable,
)
from selfrag.progress import warn
from selfrag.run.documents import Documents
from selfrag.serving.api_docs import SWAGGER_FOLDER, complete_document
from selfrag.serving.ask_routes import ask_routes
from selfrag.serving.batcher import ClientDisconnected, Crashed
from selfrag.serving.cors import allow_origins, checked_origins
from selfrag.serving.departure import departure
from selfrag.serving.document_routes import document_routes
from selfrag.serving.feedback_routes import feedback_routes
from selfrag.serving.guards import Guard, refusal
from selfrag.serving.metrics import CountRequests
from selfrag.serving.monitoring_routes import monitoring_routes
from selfrag.serving.openai_routes import openai_routes
from selfrag.serving.review import Review, check_review_key
from selfrag.serving.service import Asked, Full, Served, Service
from selfrag.serving.static import add_page
from selfrag.serving.tool_routes import tool_routes
from selfrag.settings.layers import nest

_SEND_JSON = 'Send JSON as /openapi.json describes it, with "Content-Type: application/json".'
_OUTAGES = {SearchError: "The documents cannot be searched", Unreachable: "The model's server cannot be reached"}
_CODES = {404: "not_found", 405: "method_not_allowed", 413: "request_too_large"}


def create_app(
    run: Run | str | Path,
    *,
    index: str | Path | None = None,
    strategy: str | None = None,
    api_key: str = "",
    review_key: str = "",
    queue: int = 64,
    cors: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    trust_plugin_code: bool = False,
) -> FastAPI:
    """With no ``api_key`` it serves loopback clients only. ``queue`` is the most requests under way at once.

    ``cors`` are the origins whose pages may call it from a browser.
    """
    if not 1 <= queue <= 1024:
        raise SettingsError(f"A queue of {queue} requests will not do. Give 1 to 1,024.")
    if not (api_key.isascii() and api_key.isprintable()) or " " in api_key:
        raise SettingsError("The API key holds a space, a line break or a character that is not ASCII. Set another.")
    overrides, origins = nest(settings or {}), checked_origins(cors, has_key=bool(api_key))
    opened = open_for_answering(folder_of(run), trust_plugin_code, overrides, index)
    check_review_key(review_key, api_key, opened)
    service = Service(opened, overrides.get("decoding", ()), queue, strategy)
    service.warm_up()
    app = FastAPIOffline(
        title="selfrag", version=__version__, redoc_url=None, static_url=SWAGGER_FOLDER, redirect_slashes=False
    )
    app.state.service = service
    app.add_middleware(Guard, key=api_key)
    app.add_middleware(Review, run=opened, key=review_key)
    app.add_middleware(CountRequests, metrics=service.metrics)
    allow_origins(app, origins)
    for kind in (SelfRAGError, RequestValidationError, HTTPException, Full, ClientDisconnected, Crashed):
        app.add_exception_handler(kind, _refuse)
    _add_routes(app, service)
    add_page(app)
    complete_document(app, needs_key=bool(api_key))
    return app


def _add_routes(app: FastAPI, service: Service) -> None:
    async def serve(asked: Asked, request: Request) -> Served:
        return await service.answer(asked, lambda: departure(request))

    app.include_router(ask_routes(service, serve))
    app.include_router(document_routes(Documents(service.run)))
    app.include_router(openai_routes(service, serve))
    app.include_router(tool_routes(service))
    app.include_router(feedback_routes(service.run))
    app.include_router(monitoring_routes(service))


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
        case UnknownDocument():
            return refusal(404, "not_found", str(error))
        case TooLong():
            return refusal(413, "request_too_large", str(error))
        case SearchError() | Unreachable() | Damaged() | StorageError() | Crashed() if not isinstance(
            error, FilterError
        ):
            # The cause names our own servers and folders, which are no business of a client's.
            warn(str(error))
            what = next((what for kind, what in _OUTAGES.items() if isinstance(error, kind)), "The server has a fault")
            return refusal(503, "unavailable", f"{what}. Try again later.", {"Retry-After": "5"})
    return refusal(400, "invalid_request", str(error))
