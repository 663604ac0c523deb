"""``/documents``: browsing what the model searches."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel

from selfrag.corpus.catalogue import MAX_PAGE_SIZE, MAX_QUERY_CHARACTERS, PAGE_SIZE, DocumentList
from selfrag.run.documents import Documents
from selfrag.serving import schemas


class Document(BaseModel):
    id: str
    title: str
    url: str | None
    passages: list[schemas.Passage]


def document_routes(documents: Documents) -> APIRouter:
    router = APIRouter(tags=["Documents"])

    @router.get("/documents", responses=schemas.refusals(422, 503))
    def list_documents(
        query: Annotated[str, Query(max_length=MAX_QUERY_CHARACTERS, description="Words of its id or title.")] = "",
        offset: Annotated[int, Query(ge=0, le=10**12)] = 0,
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = PAGE_SIZE,
    ) -> DocumentList:
        """The documents, a page at a time."""
        return documents.page(query, offset, limit)

    @router.get(
        "/documents/{id:path}",
        response_model=Document,
        response_model_exclude_unset=True,
        responses=schemas.refusals(404, 422, 503),
    )
    def read_document(id: Annotated[str, Path(description="As it is listed or cited, percent-encoded.")]) -> Any:
        """One document's passages, in order."""
        document = documents.read(id)
        return vars(document) | {"passages": [passage.citation() for passage in document.passages]}

    return router
