"""Noticing that a client has left, so that no model works for it."""

from fastapi import Request


async def departure(request: Request) -> None:
    """Returns when the client has disconnected."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
