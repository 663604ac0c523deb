"""The page's files. They hold nothing of a run."""

from pathlib import Path

from fastapi import FastAPI, Response

_FOLDER = Path(__file__).with_name("page")
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # modules of two releases must never meet
}
PAGE_FILES = {
    f"/{path.relative_to(_FOLDER).as_posix()}".removesuffix("index.html"): path
    for path in sorted(_FOLDER.rglob("*"))
    if path.suffix in _MEDIA_TYPES
}


def add_page(app: FastAPI) -> None:
    for address, path in PAGE_FILES.items():
        response = Response(path.read_bytes(), 200, _HEADERS, _MEDIA_TYPES[path.suffix])
        app.router.add_route(address, response, ["GET"], include_in_schema=False)  # type: ignore[arg-type]
