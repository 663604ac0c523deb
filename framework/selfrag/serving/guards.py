"""Authentication, and the limit on a request's size."""

import ipaddress
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from selfrag.serving.api_docs import DOCS_PATHS
from selfrag.serving.static import PAGE_FILES

MAX_BODY_BYTES = 256 * 1024
# A chat client sends the whole chat with each turn, with any images that were ever in it.
MAX_CHAT_BYTES, _CHATS = 32 * 1024 * 1024, ("/v1/chat/completions", "/v1/responses")
# They hold nothing of the run, and a browser or a probe must reach them with no key.
_OPEN = frozenset(("/health", *PAGE_FILES, *DOCS_PATHS))


def refusal(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    """An error response in OpenAI's format. The message may quote a client's text, which may be invalid Unicode."""
    kind = "invalid_request_error" if status < 500 else "server_error"
    error = {"message": message.encode(errors="replace").decode(), "type": kind, "code": code}
    return JSONResponse({"error": error}, status, headers)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass
class Guard:
    """With no key, only loopback clients that also send a local Host header are served.

    The header check stops DNS rebinding: any web page can point a name of its own at 127.0.0.1.
    """

    app: ASGIApp
    key: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        if refused := self._refused(scope, headers):
            return await refused(scope, receive, send)
        body, more = bytearray(), True
        limit = MAX_CHAT_BYTES if scope["path"].endswith(_CHATS) else MAX_BODY_BYTES
        length = headers.get("content-length", "")
        too_large = length.isdecimal() and int(length) > limit
        while more and not too_large:
            message = await receive()
            if message["type"] != "http.request":
                return
            body += message.get("body", b"")
            more, too_large = message.get("more_body", False), len(body) > limit
        if too_large:
            note = f"The request is over {limit // 1024:,} kB. Send less, such as fewer earlier turns."
            return await refusal(413, "request_too_large", note)(scope, receive, send)
        pending: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return pending.pop() if pending else await receive()

        await self.app(scope, replay, send)

    def _refused(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        if self.key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            valid = scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), self.key.encode())
            if valid or scope["path"].removeprefix(scope.get("root_path", "")) in _OPEN:
                return None
            note = 'Send the server\'s key, as "Authorization: Bearer KEY".'
            return refusal(401, "invalid_api_key", note, {"WWW-Authenticate": "Bearer"})
        try:
            named = urlsplit(f"//{headers.get('host', '')}").hostname or ""
        except ValueError:
            named = ""
        if is_loopback(named) and (not scope.get("client") or is_loopback(scope["client"][0])):
            return None
        return refusal(
            403, "not_local", "With no key, this server answers only as localhost. Set SELFRAG_API_KEY on it."
        )
