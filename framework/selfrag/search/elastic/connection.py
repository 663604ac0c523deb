"""Requests to a search server, with retries, and with errors that say what to do and show no secret."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from selfrag.errors import SearchError, SettingsError
from selfrag.search.elastic.clients import (
    API_KEY,
    PASSWORD,
    USER,
    Client,
    Reply,
    credentials,
    pick_client,
    probe_server,
    tls_context,
)
from selfrag.settings.schema import IndexSettings

Json = dict[str, Any]
RETRY_STATUSES = (429, 502, 503, 504)
RETRY_WAITS = (0.25, 1.0, 3.0, 8.0)  # seconds before each further attempt
_SEARCHES_AT_ONCE = 32
_PAGE = 500


def _attempts() -> Iterator[None]:
    yield
    for pause in RETRY_WAITS:
        time.sleep(pause)
        yield


class Connection:
    """Connects on first use. Every request that we make is safe to repeat."""

    def __init__(self, settings: IndexSettings) -> None:
        self.url = settings.url.strip().rstrip("/")
        try:
            parts = urlsplit(self.url)
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            usable = parts.scheme in ("http", "https") and parts.hostname
        except (ValueError, KeyError):
            usable = False
        if not usable or "@" in self.url or parts.query or parts.fragment:
            raise SettingsError(
                f"index.url must look like http://localhost:9200. "
                f"Credentials go in {API_KEY}, or {USER} and {PASSWORD}."
            )
        if not parts.port:  # one client wants a port, and the other would assume 9200
            self.url = parts._replace(netloc=f"{parts.netloc}:{port}").geturl()
        self._tls, self._ca_certs = tls_context(settings), settings.ca_certs
        self._headers, self._secrets = credentials()

    @cached_property
    def client(self) -> Client:
        for _ in _attempts():
            try:
                root, elastic = probe_server(self.url, self._headers, self._tls)
            except ConnectionError as error:
                raise self._unreachable(error) from None
            if root.status not in RETRY_STATUSES:
                break
        if root.status == 401 or root.status in RETRY_STATUSES:
            raise self._http_error("a greeting", root)
        return pick_client(self.url, self._headers, self._tls, root, elastic)

    def call(self, method: str, path: str, body: Json | list[Json] | None = None, *, missing_ok: bool = False) -> Any:
        """The reply's JSON, or None for a 404 that is allowed. A list is sent as lines."""
        rows = body if isinstance(body, list) else [body] if body else []
        data = "".join(json.dumps(row) + "\n" for row in rows).encode() or None
        for _ in _attempts():
            try:
                reply = self.client.send(method, path, data, "x-ndjson" if isinstance(body, list) else "json")
            except ConnectionError as error:
                reply = Reply(0, error)
            if reply.status and reply.status not in RETRY_STATUSES:
                break
        if not reply.status:
            raise self._unreachable(reply.body)
        if reply.status == 404 and missing_ok:
            return None
        if reply.status != 200:
            raise self._http_error(f"{method} {path.partition('?')[0]}", reply)
        return reply.body

    def bulk(self, index: str, actions: Sequence[list[Json]], names: Sequence[str]) -> None:
        """Apply each action, given as its lines. ``names`` say in an error which ones failed."""
        results = self._each(f"/{index}/_bulk", actions, lambda reply: [next(iter(i.values())) for i in reply["items"]])
        if failed := [(name, result) for name, result in zip(names, results, strict=True) if "error" in result]:
            shown = "; ".join(f"{name}: {self._reason(result)}" for name, result in failed[:3])
            raise SearchError(
                f"{self.url} refused {len(failed)} of {len(actions)} passages ({shown}). "
                "Remove the cause, then run the same command again."
            )

    def search(self, index: str, bodies: Sequence[Json]) -> list[list[Json]]:
        """The raw hits of each search."""
        hits: list[list[Json]] = []
        for start in range(0, len(bodies), _SEARCHES_AT_ONCE):
            # A fixed preference keeps to the same replicas, whose scores may differ from the others'.
            searches = [[{"preference": "selfrag"}, body] for body in bodies[start : start + _SEARCHES_AT_ONCE]]
            hits += map(self._hits, self._each(f"/{index}/_msearch", searches, lambda reply: reply["responses"]))
        return hits

    def scroll(self, index: str, source: bool | list[str]) -> Iterator[Json]:
        """Every document of an index as it stood at the start, in no set order."""
        first = {"size": _PAGE, "sort": ["_doc"], "_source": source, "track_total_hits": True}
        page = self.call("POST", f"/{index}/_search?scroll=10m", first)
        left = page["hits"]["total"]["value"]
        try:
            while hits := self._hits(page):
                yield from hits
                left -= len(hits)
                page = self.call("POST", "/_search/scroll", {"scroll": "10m", "scroll_id": page["_scroll_id"]})
        finally:
            if "_scroll_id" in page:
                with suppress(SearchError):
                    self.call("DELETE", "/_search/scroll", {"scroll_id": [page["_scroll_id"]]})
        if left:  # a page was sent but never arrived, and the retry got the next
            raise SearchError(f'{self.url} lost {left} documents while "{index}" was read. Run the command again.')

    def close(self) -> None:
        if client := self.__dict__.pop("client", None):
            client.close()

    def _each(self, path: str, items: Sequence[list[Json]], split: Callable[[Any], list[Json]]) -> list[Json]:
        """A result for each item of a request of many. Those for which the server was too busy are sent again."""
        results: dict[int, Json] = {}
        pending = list(range(len(items)))
        for _ in _attempts():
            reply = self.call("POST", path, [line for i in pending for line in items[i]])
            results.update(zip(pending, split(reply), strict=True))
            if not (pending := [i for i in pending if results[i].get("status") in RETRY_STATUSES]):
                break
        return list(results.values())

    def _hits(self, result: Json) -> list[Json]:
        if "error" in result:
            raise self._http_error("a search", Reply(result.get("status", 500), result))
        if result.get("timed_out") or result["_shards"]["failed"]:
            raise SearchError(f"{self.url} searched only part of the index. Check the cluster's health, and try again.")
        return result["hits"]["hits"]

    def _reason(self, body: Any) -> str:
        error = body.get("error", body) if isinstance(body, dict) else body
        if isinstance(error, dict):
            cause = (error.get("root_cause") or [error])[0]
            error = f"{cause.get('type')}: {cause.get('reason')}"
        text = str(error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300].rstrip(".")

    def _unreachable(self, error: ConnectionError) -> SearchError:
        reason = self._reason(error)
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            fix = "Set index.ca_certs to the PEM file of the authority that signed it"
            if self._ca_certs:
                fix = f'Check that it is in date and that the authority in "{self._ca_certs}" signed it'
            return SearchError(
                f"Cannot trust the certificate of {self.url} ({reason}). {fix}, "
                "and use the host name that it was made for."
            )
        return SearchError(
            f"Cannot reach a search server at {self.url} ({reason}). Start it, check http or https in index.url, "
            "or leave index.url empty to use the embedded index."
        )

    def _http_error(self, request: str, reply: Reply) -> SearchError:
        if reply.status == 401:
            problem = "did not accept the credentials" if self._headers else "needs credentials"
            return SearchError(f"{self.url} {problem} (HTTP 401). Set {API_KEY}, or {USER} and {PASSWORD}.")
        fix = "See the server's log."
        if reply.status == 403:
            fix = f"Grant that right, or put another account in {API_KEY}, or in {USER} and {PASSWORD}."
        elif reply.status in RETRY_STATUSES:
            fix = f"It was busy for {len(RETRY_WAITS) + 1} attempts. Run the same command again later."
        return SearchError(f"{self.url} refused {request} (HTTP {reply.status}: {self._reason(reply.body)}). {fix}")
