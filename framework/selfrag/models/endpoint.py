"""One route of an OpenAI-compatible server. The key comes from the environment alone, and is in no message."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from selfrag.errors import ModelError, Unreachable

if TYPE_CHECKING:
    import httpx

R = TypeVar("R")
TIMEOUT_SECONDS = 120.0
BACK_OFF_SECONDS = (1.0, 2.0, 4.0, 8.0, 16.0)


class Refused(ModelError):
    """The server is reachable, but rejects this request (400 or 422)."""


class Endpoint:
    """POSTs with retries. ``table`` names the settings table, such as "teacher", that holds its URL and model.

    A server error whose body contains ``blank`` is treated as an empty reply.
    """

    def __init__(self, url: str, route: str, table: str, requests: int, blank: str = "") -> None:
        import httpx

        self._blank = blank
        self._table, self._variable, self._requests = table, f"SELFRAG_{table.upper()}_API_KEY", requests
        try:
            base = httpx.URL(url.strip())
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise ModelError(f"{table}.url is not an http(s) URL. Write it like http://localhost:8000/v1.")
        if base.userinfo or base.query:
            raise ModelError(
                f"{table}.url takes no password or query, as runs store it. Put a key in {self._variable}."
            )
        self._key = os.environ.get(self._variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(f"{self._variable} holds a line break or a character that is not ASCII. Set it again.")
        self.url = base.copy_with(path=(base.path.rstrip("/").removesuffix(route) or "/v1") + route)
        self._kind = route.strip("/s").replace("/", " ")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        # The requests of one ``post`` share their connections. Certificates are slow to read, so that is done once.
        self._connect = partial(
            httpx.Client, headers=headers, timeout=TIMEOUT_SECONDS, verify=httpx.create_ssl_context()
        )

    def post(
        self,
        bodies: Sequence[dict[str, Any]],
        read: Callable[[Any], R],
        arrived: Callable[[int, R], None] = lambda *_: None,
    ) -> list[R]:
        """Send the bodies concurrently, and return ``read`` of each reply's JSON, in order.

        ``arrived`` is called with each index and result in the caller's thread, even if a later request fails.
        """
        stop = threading.Event()

        def ask(body: dict[str, Any]) -> list[R]:
            try:
                response = self._send(client, body, stop)
                return [] if response is None else [self._read(response, read)]
            except ModelError:
                stop.set()
                raise

        with self._connect() as client, ThreadPoolExecutor(self._requests) as pool:
            try:
                futures = {pool.submit(ask, body): index for index, body in enumerate(bodies)}
                for future in as_completed(futures):
                    if not future.exception() and future.result():
                        arrived(futures[future], future.result()[0])
            finally:
                stop.set()  # after a failure or Ctrl-C, nothing more is sent or paid for
        return [result for future in futures for result in future.result()]

    def _send(self, client: "httpx.Client", body: dict[str, Any], stop: threading.Event) -> "httpx.Response | None":
        """None if another request has failed first."""
        import httpx

        asked_wait = 0.0
        for wait in (0.0, *BACK_OFF_SECONDS):
            if stop.wait(max(wait, asked_wait)):
                return None
            try:
                response = client.post(self.url, json=body)
            except httpx.RequestError as error:
                fault = f"cannot be reached ({self._quote(str(error)) or type(error).__name__})"
                continue
            if response.is_server_error and self._blank and self._blank in response.text:
                return httpx.Response(200, json={"choices": [{}]})
            if response.status_code not in (408, 429) and response.status_code < 500:
                return response
            fault = f"keeps answering {response.status_code} ({self._quote(response.text)})"
            asked_wait = min(int(after), 60) if (after := response.headers.get("retry-after", "")).isdecimal() else 0
        raise Unreachable(f"The server at {self.url} {fault}. Check {self._table}.url and the server, then run again.")

    def _read(self, response: "httpx.Response", read: Callable[[Any], R]) -> R:
        fix = f"Check {self._table}.model, and that {self._table}.url is an OpenAI-compatible API; most end in /v1."
        if response.status_code in (401, 403):
            # The body is left out, as servers quote a part of the key in it.
            fault, fix = f"refused access ({response.status_code})", f"Set {self._variable} to a valid key."
        elif not response.is_success:
            fault = f"answered {response.status_code} ({self._quote(response.text)})"
        else:
            try:
                return read(response.json())
            except (ValueError, LookupError, TypeError, AttributeError):
                fault = f"sent no {self._kind} ({self._quote(response.text)})"
        raise (Refused if response.status_code in (400, 422) else ModelError)(
            f"The server at {self.url} {fault}. {fix}"
        )

    def _quote(self, text: str) -> str:
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:200]
