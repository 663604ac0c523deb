import asyncio
import socket
import threading
import time
from contextlib import suppress

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from selfrag.serving import listener

STALL = 0.3
HEAD = b"POST /%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


async def reply(request):
    await request.stream().__anext__()
    what = request.path_params["what"]
    await asyncio.sleep({"slow": 3 * STALL, "stuck": 2}.get(what, 0))
    return Response(b"x" * (30_000_000 if what == "large" else 1))


@pytest.fixture(scope="module")
def served():
    server = listener.make_server(Starlette(routes=[Route("/{what}", reply, methods=["POST"])]))
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as bound:
        patch.setattr(listener, "STALL_SECONDS", STALL)
        server.config.timeout_keep_alive = 60
        thread = threading.Thread(target=server.run, args=([bound],), daemon=True)
        thread.start()
        yield server, bound.getsockname()
        server.should_exit = True
        thread.join(10)


def connected(server, wanted, meanwhile=lambda: None):
    deadline = time.monotonic() + 20
    while bool(server.server_state.connections) != wanted and time.monotonic() < deadline:
        meanwhile()
        time.sleep(0.01)
    return bool(server.server_state.connections)


@pytest.mark.parametrize(
    ("sent", "trickles"),
    [
        (b"", False),
        (b"POST /quick HTTP/1.1\r\nX-Long: ", True),
        (HEAD % (b"stuck", 100_000) + b"{", True),
        (HEAD % (b"quick", 0) + b"POST /quick HT", False),
        (HEAD % (b"large", 0), False),
    ],
    ids=["silent", "endless-header", "endless-body", "half-a-second-request", "never-reads"],
)
def test_a_stalled_client_is_disconnected(served, sent, trickles):
    server, address = served
    with socket.create_connection(address) as client:

        def trickle():
            with suppress(OSError):
                client.sendall(b"a" * trickles)

        assert connected(server, True)
        client.sendall(sent)
        assert not connected(server, False, trickle)


def test_a_client_may_wait_for_a_slow_answer_and_then_ask_again(served):
    with socket.create_connection(served[1], timeout=20) as client:
        for _ in range(2):
            client.sendall(HEAD % (b"slow", 0))
            received = b""
            while not received.endswith(b"\r\n\r\nx"):
                received += (part := client.recv(4096))
                assert part
