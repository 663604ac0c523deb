"""The routes behind the review page. They have a key of their own, which the key for asking never stands in for."""

import threading
from typing import Any, Literal

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from selfrag.commands.feedback import gaps_by, store_of
from selfrag.errors import DataError, SelfRAGError, SettingsError
from selfrag.feedback.store import FeedbackStore
from selfrag.models.embedder import Embedder
from selfrag.run.stored_run import StoredRun
from selfrag.serving import schemas
from selfrag.serving.guards import Guard, refusal

ROUTES = "/review/api/"
PAGE_SIZE = 50
_STATUSES = ("pending", "accepted", "rejected")
_OFF = "Review is off on this server. Start it with SELFRAG_REVIEW_KEY set, or use: selfrag feedback RUN"


class Decision(schemas.Strict):
    accept: list[str] = []
    reject: list[str] = []
    correction: str | None = None


def check_review_key(key: str, api_key: str, run: StoredRun) -> None:
    if not key:
        return
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise SettingsError("The review key holds a space, a line break or a character that is not ASCII. Set another.")
    if key == api_key:
        raise SettingsError("The review key is the API key, so anyone who asks could accept a correction. Set another.")
    store_of(run.folder)


class Review:
    """Middleware that goes outside the server's own guard, and takes the review's routes before that sees them."""

    def __init__(self, app: ASGIApp, run: StoredRun, key: str) -> None:
        self._app = app
        self._review: ASGIApp = Guard(_routes(run), key) if key else refusal(404, "review_off", _OFF)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and scope["path"].removeprefix(scope.get("root_path", "")).startswith(ROUTES)
        await (self._review if is_ours else self._app)(scope, receive, send)


def _routes(run: StoredRun) -> FastAPI:
    app, store = FastAPI(openapi_url=None, redirect_slashes=False), FeedbackStore(run.folder.path)
    embedder, embedding = Embedder(run.settings.feedback.embedder, run.settings.device), threading.Lock()
    for kind in (SelfRAGError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)

    @app.get(f"{ROUTES}feedback")
    def feedback(
        response: Response, status: Literal["pending", "accepted", "rejected"] = "pending", offset: int = Query(0, ge=0)
    ) -> dict[str, Any]:
        """What waits comes oldest first, and what is decided latest first."""
        response.headers["Cache-Control"] = "no-store"
        entries = store.entries()
        listed = sorted((e for e in entries if e.status == status), key=lambda e: e.decided, reverse=True)
        return {
            "counts": {each: sum(entry.status == each for entry in entries) for each in _STATUSES},
            "entries": [entry.to_dict() for entry in listed[offset : offset + PAGE_SIZE]],
        }

    @app.post(f"{ROUTES}feedback")
    def decide(body: Decision) -> dict[str, list[str]]:
        return {"decided": store.decide(body.accept, body.reject, body.correction)}

    @app.get(f"{ROUTES}gaps")
    def topics(response: Response) -> dict[str, Any]:
        response.headers["Cache-Control"] = "no-store"
        with embedding:
            return {"logging": run.settings.feedback.log, **gaps_by(run.folder, embedder.embed)}

    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refusal(422, "invalid_body", "; ".join(fault["msg"] for fault in error.errors()[:5]))
    return refusal(*((400, "invalid_request") if isinstance(error, DataError) else (503, "unavailable")), str(error))
