"""``POST /search`` and ``POST /grade``: the model's retriever and its critic, for other systems to use alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from selfrag.commands.grade import RowGrader
from selfrag.commands.passage_search import DEFAULT_HITS, MAX_HITS, PassageSearch
from selfrag.corpus.questions.limits import MAX_QUESTION_CHARACTERS
from selfrag.errors import TooLong
from selfrag.serving import schemas
from selfrag.serving.departure import departure
from selfrag.serving.service import Service

MAX_ROWS = 100


class Search(schemas.Strict):
    query: str = Field(min_length=1, json_schema_extra={"maxLength": MAX_QUESTION_CHARACTERS})
    k: int = Field(default=DEFAULT_HITS, ge=1, le=MAX_HITS)
    filter: schemas.Filter = {}


class Found(schemas.Passage):
    meta: dict[str, str]
    score: float = Field(description="The reranker's logit, or with no reranker the index's score.")


class Rows(schemas.Strict):
    rows: list[dict[str, Any]] = Field(
        description='Each has a "passage" (a text, or a list) and an "answer", and may have a "question" and an "id".',
        json_schema_extra={"maxItems": MAX_ROWS},
    )


class Mark(BaseModel):
    start: int
    end: int
    kind: str
    reason: str


class GradedSentence(BaseModel):
    text: str
    support: float
    label: str
    broken_rules: list[str]
    marks: list[Mark] = Field(description="The spans of the text that the passage does not support.")


class Graded(BaseModel):
    id: str | None = None
    relevance: float = Field(description="Of the passage to the question, from 0 to 1.")
    support: float = Field(description="Of the answer by the passage, from 0 to 1.")
    utility: float = Field(description="Of the answer, from -1 to 1.")
    labels: dict[str, str]
    sentences: list[GradedSentence]


def tool_routes(service: Service) -> APIRouter:
    router, refusals = APIRouter(tags=["Search and grading"]), schemas.refusals(400, 422, 429, 503)
    find, grader = PassageSearch(service.components), RowGrader(service.components)

    async def queued(work: Callable[[], list[dict[str, Any]]], request: Request) -> list[dict[str, Any]]:
        return await service.call(work, partial(departure, request))

    @router.post("/search", response_model=list[Found], response_model_exclude_unset=True, responses=refusals)
    async def search(body: Search, request: Request) -> list[dict[str, Any]]:
        """The best passages for a query, as ``selfrag search --json`` prints them."""
        return await queued(partial(find, body.query, body.k, body.filter), request)

    @router.post("/grade", response_model=list[Graded], response_model_exclude_unset=True, responses=refusals)
    async def grade(body: Rows, request: Request) -> list[dict[str, Any]]:
        """The critic's grades on any system's answers, as ``selfrag grade --json`` prints them."""
        if len(body.rows) > MAX_ROWS:
            raise TooLong(f"There are {len(body.rows):,} rows; the limit is {MAX_ROWS}. Send them in parts.")
        return await queued(partial(grader, body.rows), request)

    return router
