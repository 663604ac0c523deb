"""The OpenAPI document, and the examples of ``/docs``. It needs no key, so they fit any run and quote none."""

from fastapi import FastAPI

_QUESTION = "What are the documents about?"
EXAMPLES = {
    "/ask": {"question": _QUESTION},
    "/search": {"query": _QUESTION, "k": 3},
    "/grade": {"rows": [{"passage": "A refund takes 14 days.", "answer": "A refund takes 30 days."}]},
    "/v1/chat/completions": {"model": "selfrag", "messages": [{"role": "user", "content": _QUESTION}]},
    "/v1/completions": {"model": "selfrag", "prompt": _QUESTION},
    "/v1/responses": {"model": "selfrag", "input": _QUESTION},
    "/feedback": {"question": _QUESTION, "answer": "This is only an example.", "helpful": False},
}
SWAGGER_FOLDER = "/docs/static"
DOCS_PATHS = (
    *("/docs", "/openapi.json"),
    *(f"{SWAGGER_FOLDER}/{name}" for name in ("swagger-ui-bundle.js", "swagger-ui.css", "favicon.png")),
)


def complete_document(app: FastAPI, *, needs_key: bool) -> None:
    """Call it once all routes are added."""
    document = app.openapi()
    for path, example in EXAMPLES.items():
        document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["example"] = example
    if needs_key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"], document["paths"]["/health"]["get"]["security"] = [{"key": []}], []
