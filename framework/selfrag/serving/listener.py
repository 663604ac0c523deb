"""Running the application on a port."""

import asyncio
import gc
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from selfrag.errors import SettingsError
from selfrag.serving.guards import is_loopback

# The time that a client has to send a whole request, or to take a reply.
STALL_SECONDS = 20.0


class _Connection(H11Protocol):
    """Closes a connection whose client has stalled. Uvicorn times only the silence after a reply."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._watch()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._stop_timer()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()

    def _waits_for_client(self) -> bool:
        cycle = self.cycle
        return not cycle or cycle.more_body or cycle.response_complete or bool(self.transport.get_write_buffer_size())

    def _watch(self) -> None:
        """More bytes do not restart the timer, so a client that trickles them is closed too."""
        if not self._waits_for_client():
            self._stop_timer()
        elif not self._timer:
            self._timer = self.loop.call_later(STALL_SECONDS, self._expire)

    def _expire(self) -> None:
        self._timer = None
        if self._waits_for_client():
            self.transport.abort()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


def make_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(app, http=_Connection, ws="none", log_level="warning", timeout_graceful_shutdown=10)
    return uvicorn.Server(config)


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
        server = make_server(make_app())
        # Python collects old cycles only once they are a quarter of all it tracks, and torch brings a million objects.
        gc.collect()
        gc.freeze()
        gc.collect()
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])
