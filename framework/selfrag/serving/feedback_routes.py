"""``POST /feedback``: anyone who may ask may rate or correct an answer."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from selfrag.corpus.questions.limits import MAX_QUESTION_CHARACTERS
from selfrag.errors import RunError
from selfrag.feedback.entries import MAX_ANSWER_CHARACTERS, MAX_CORRECTION_CHARACTERS, Feedback
from selfrag.feedback.store import FeedbackStore, InboxFull
from selfrag.progress import warn
from selfrag.records import Turn
from selfrag.run.stored_run import StoredRun
from selfrag.serving import schemas
from selfrag.serving.guards import refusal
from selfrag.serving.rate_limit import RateLimit

PER_MINUTE = 120
_LIMITS = {
    "question": MAX_QUESTION_CHARACTERS,
    "answer": MAX_ANSWER_CHARACTERS,
    "correction": MAX_CORRECTION_CHARACTERS,
}


class EarlierTurn(schemas.Strict):
    role: Literal["user", "assistant"]
    content: str


class Rating(schemas.Strict):
    question: str = Field(min_length=1, json_schema_extra={"maxLength": MAX_QUESTION_CHARACTERS})
    answer: str = Field(
        description="Empty if the model abstained.", json_schema_extra={"maxLength": MAX_ANSWER_CHARACTERS}
    )
    helpful: bool
    correction: str | None = Field(
        default=None, description="The right answer.", json_schema_extra={"maxLength": MAX_CORRECTION_CHARACTERS}
    )
    filter: schemas.Filter = {}
    history: list[EarlierTurn] = Field(default=[], description="The turns before the question, as /ask had them.")


class Received(BaseModel):
    id: str
    status: Literal["pending"]


def feedback_routes(run: StoredRun) -> APIRouter:
    router, store, limit = APIRouter(), FeedbackStore(run.folder.path), RateLimit(PER_MINUTE)
    refused: dict[int | str, dict[str, Any]] = {
        status: {"model": schemas.Refusal, "description": meaning}
        for status, meaning in {
            409: "The server runs an export, which stores no feedback",
            429: "Too much feedback from this client, or too much awaits review",
            503: "The feedback cannot be written",
        }.items()
    }

    @router.post("/feedback", response_model=Received, responses={**schemas.refusals(400, 422), **refused})
    async def feedback(body: Rating, request: Request) -> Received | Response:
        """Rate or correct an answer. It has no effect until the run's owner accepts it."""
        if run.manifest.export:
            return refusal(409, "read_only", "This server runs an export, which stores no feedback.")
        for name, most in _LIMITS.items():
            if (size := len(getattr(body, name) or "")) > most:
                return refusal(413, "request_too_large", f"The {name} has {size:,} characters; the limit is {most:,}.")
        if seconds := limit.wait(request.client.host if request.client else ""):
            message = f"That is over {PER_MINUTE} pieces of feedback in a minute. Try again in {seconds} s."
            return refusal(429, "rate_limited", message, {"Retry-After": str(seconds)})
        history = tuple(Turn(turn.role, turn.content) for turn in body.history)
        given = Feedback(body.question, body.answer, body.helpful, body.correction or "", body.filter, history)
        try:
            return Received(id=(await run_in_threadpool(store.add, given)).id, status="pending")
        except InboxFull as error:
            return refusal(429, "inbox_full", str(error), {"Retry-After": "3600"})
        except RunError as error:
            warn(str(error))  # it names the run's folder, which is no business of a client's
            return refusal(
                503, "unavailable", "The feedback could not be stored. Try again later.", {"Retry-After": "5"}
            )

    return router
