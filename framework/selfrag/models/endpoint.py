"""One route of an OpenAI-compatible server. The key comes from the environment alone, and is in no message."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from selfrag.errors import ModelError, Unreachable

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
R = TypeVar("R")
# A local server answers one request at a time, so the last of a batch waits for all the others.
TIMEOUT_SECONDS, CONNECT_SECONDS = 600.0, 10.0
BACK_OFF_SECONDS = (1.0, 2.0, 4.0, 8.0, 16.0)
LONGEST_WAIT_SECONDS = 60.0
API_VERSION = "api-version"  # Azure's, and the only query that a URL may have
# How llama.cpp fails when what it wrote starts or ends inside a character.
NOT_UTF8 = "Failed to parse input"

# Posts a body, and returns what the function reads from the reply's JSON.
Send = Callable[[dict[str, Any], Callable[[Any], Any]], Any]


class Refused(ModelError):
    """The server is reachable, but rejects this request (400, 413 or 422). ``reason`` is its own account of why."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class _Abandoned(Exception):
    """Another request has failed first."""


def key_variable(table: str) -> str:
    return f"SELFRAG_{table.upper()}_API_KEY"


class Endpoint:
    """POSTs with retries. ``table`` names the settings table, such as "teacher", that holds its URL and model.

    A server error whose body contains ``blank`` is treated as an empty reply.
    """

    def __init__(self, url: str, route: str, table: str, requests: int, blank: str = "") -> None:
        import httpx

        self._blank, self._has_answered = blank, False
        self._table, self._variable, self._requests = table, key_variable(table), requests
        try:
            base = httpx.URL(url.strip())
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise ModelError(f"{table}.url is not an http(s) URL. Write it like http://localhost:8000/v1.")
        if base.userinfo or set(base.params) - {API_VERSION}:
            raise ModelError(
                f"{table}.url takes no password, and no query but {API_VERSION}, as runs store it. "
                f"Put a key in {self._variable}."
            )
        self._key = os.environ.get(self._variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(f"{self._variable} holds a line break or a character that is not ASCII. Set it again.")
        self.url = base.copy_with(path=(base.path.rstrip("/").removesuffix(route) or "/v1") + route)
        self._kind = route.strip("/s").replace("/", " ")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if self._key and API_VERSION in base.params:
            headers["api-key"] = self._key  # Azure reads a key here, and an Entra token from the other
        # The requests of one ``map`` share their connections. Certificates are slow to read, so that is done once.
        self._connect = partial(
            httpx.Client,
            headers=headers,
            timeout=httpx.Timeout(TIMEOUT_SECONDS, connect=CONNECT_SECONDS),
            verify=httpx.create_ssl_context(),
            trust_env=base.host not in ("localhost", "127.0.0.1", "::1"),  # what is for this machine sees no proxy
        )

    def post(self, bodies: Sequence[dict[str, Any]], read: Callable[[Any], R]) -> list[R]:
        """Send the bodies concurrently, and return ``read`` of each reply's JSON, in order."""
        return self.map(lambda send, body: send(body, read), bodies)

    def map(
        self, work: Callable[[Send, T], R], items: Sequence[T], arrived: Callable[[int, R], None] = lambda *_: None
    ) -> list[R]:
        """``work`` on each item, concurrently, with a function that sends one request. The results keep their order.

        ``arrived`` is called with each index and result in the caller's thread, even if a later request fails.
        """
        stop = threading.Event()

        def send(body: dict[str, Any], read: Callable[[Any], Any]) -> Any:
            return self._read(self._send(client, body, stop), read)

        def attempt(item: T) -> list[R]:
            try:
                return [work(send, item)]
            except _Abandoned:
                return []
            except ModelError:
                stop.set()
                raise

        with self._connect() as client, ThreadPoolExecutor(self._requests) as pool:
            try:
                futures = {pool.submit(attempt, item): index for index, item in enumerate(items)}
                for future in as_completed(futures):
                    if not future.exception() and future.result():
                        arrived(futures[future], future.result()[0])
            finally:
                stop.set()  # after a failure or Ctrl-C, nothing more is sent or paid for
        return [result for future in futures for result in future.result()]

    def _send(self, client: "httpx.Client", body: dict[str, Any], stop: threading.Event) -> "httpx.Response":
        import httpx

        asked_wait = 0.0
        for wait in (0.0, *BACK_OFF_SECONDS):
            if stop.wait(max(wait, asked_wait)):
                raise _Abandoned
            try:
                response = client.post(self.url, json=body)
            except httpx.RequestError as error:
                fault = f"cannot be reached ({self._quote(str(error)) or type(error).__name__})"
                if wait and not self._has_answered:
                    break  # most likely a wrong address, which no waiting mends
                continue
            self._has_answered = True
            if response.is_server_error and self._blank and self._blank in response.text:
                return httpx.Response(200, json={"choices": [{}]})
            if response.status_code not in (408, 429) and response.status_code < 500:
                return response
            fault = f"keeps answering {response.status_code} ({self._quote(response.text)})"
            asked_wait = min(retry_after(response.headers), LONGEST_WAIT_SECONDS)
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
        message = f"The server at {self.url} {fault}. {fix}"
        if response.status_code in (400, 413, 422):
            raise Refused(message, self._quote(response.text, 2000))
        raise Unreachable(message)

    def _quote(self, text: str, limit: int = 200) -> str:
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:limit]


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a reply asks its client to wait: given in milliseconds, in seconds or as a date. Else 0."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
