"""Running the application on a port."""

import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from selfrag.errors import SettingsError
from selfrag.serving.guards import is_loopback


def listen(host: str, port: int, api_key: str, make_app: Callable[[], ASGIApp], ready: Callable[[str], None]) -> None:
    """Check and bind the address before the models load, then serve. ``ready`` is called with the URL."""
    if not api_key and not is_loopback(host):
        raise SettingsError(
            f"Others could reach {host or 'every address'}, so it needs a key. "
            "Set SELFRAG_API_KEY, or leave out --host."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise SettingsError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from error
    with listener:
        # Accepted connections inherit this. Without it a reply can wait 40 ms for the client's acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(make_app(), log_level="warning", timeout_graceful_shutdown=10))
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])
