"""Letting pages of other origins call the server from a browser."""

import re
from collections.abc import Sequence

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from selfrag.errors import SettingsError

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/?#@*\s]+")


def checked_origins(origins: Sequence[str] | str, *, has_key: bool) -> list[str]:
    """The origins as browsers spell them."""
    spelt = [origin.strip().lower().rstrip("/") for origin in ([origins] if isinstance(origins, str) else origins)]
    for origin in spelt:
        if origin == "*" and not has_key:
            raise SettingsError(
                'With --cors "*" and no key, any web page that you visit could read the documents. '
                "Name the origins, or set SELFRAG_API_KEY."
            )
        if origin != "*" and not _ORIGIN.fullmatch(origin):
            raise SettingsError(f'--cors: "{origin}" is no origin. Write it like http://localhost:3000, with no path.')
    return spelt


def allow_origins(app: FastAPI, origins: Sequence[str]) -> None:
    """Call it after any other middleware is added: a preflight has no key, and a refusal needs these headers too."""
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
