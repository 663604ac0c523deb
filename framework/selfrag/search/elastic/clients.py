"""The official Elasticsearch and OpenSearch clients behind one interface, chosen by the server's root page."""

import base64
import logging
import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from selfrag.errors import SearchError, SettingsError, require
from selfrag.settings.schema import IndexSettings

API_KEY, USER, PASSWORD = "SELFRAG_SEARCH_API_KEY", "SELFRAG_SEARCH_USER", "SELFRAG_SEARCH_PASSWORD"
TIMEOUT_SECONDS = 120
_PROBE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: Any


class Client(Protocol):
    has_knn: bool

    def send(self, method: str, path: str, body: bytes | None, kind: str) -> Reply:
        """``kind`` is "json" or "x-ndjson". Raises ConnectionError when no reply comes."""

    def close(self) -> None: ...


def credentials() -> tuple[dict[str, str], list[str]]:
    """The headers that the environment calls for, and the strings that no message may show."""
    key, user, password = os.environ.get(API_KEY, "").strip(), os.environ.get(USER), os.environ.get(PASSWORD)
    if key:
        if not (key.isascii() and key.isprintable()):
            raise SettingsError(f"{API_KEY} holds characters that no key has. Set it to the key's encoded form.")
        token = _encode(key) if ":" in key else key
        return {"authorization": f"ApiKey {token}"}, [token, key]
    if user and password:
        token = _encode(f"{user}:{password}")
        return {"authorization": f"Basic {token}"}, [token, password]
    if user or password:
        raise SettingsError(f"Only one of {USER} and {PASSWORD} is set. Set both, or neither.")
    return {}, []


def _encode(text: str) -> str:
    return base64.b64encode(os.fsencode(text)).decode()


def tls_context(settings: IndexSettings) -> ssl.SSLContext | None:
    if not settings.url.lower().startswith("https:"):
        return None
    try:
        context = ssl.create_default_context(cafile=Path(settings.ca_certs).expanduser() if settings.ca_certs else None)
    except OSError as error:
        raise SettingsError(
            f'index.ca_certs: cannot read certificates from "{settings.ca_certs}". Give the path of a PEM file.'
        ) from error
    if settings.ca_certs:
        # Python 3.13 demands a key usage of an authority, which those that Elasticsearch 8.16 makes lack. The chain,
        # the dates and the host name are still checked.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def probe_server(url: str, headers: dict[str, str], tls: ssl.SSLContext | None) -> tuple[Reply, bool]:
    """The server's root page, and whether Elasticsearch's own header came with it."""
    import httpx

    try:
        # Like the official clients, this goes through no proxy and follows no redirect.
        response = httpx.get(url, headers=headers, verify=tls or True, timeout=_PROBE_SECONDS, trust_env=False)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ConnectionError(str(error) or type(error).__name__) from None
    try:
        body = response.json()
    except ValueError:
        body = response.text
    return Reply(response.status_code, body), response.headers.get("x-elastic-product") == "Elasticsearch"


def pick_client(url: str, headers: dict[str, str], tls: ssl.SSLContext | None, root: Reply, elastic: bool) -> Client:
    if root.status == 403:  # an account for one index may not read the root page
        return _Elasticsearch(url, headers, tls, "8") if elastic else _OpenSearch(url, headers, tls)
    version = root.body.get("version") if isinstance(root.body, dict) else None
    if not isinstance(version, dict) or not str(version.get("number")).partition(".")[0].isdigit():
        raise SearchError(
            f"{url} answered with HTTP {root.status}, but not as Elasticsearch or OpenSearch does. "
            "Set index.url to the server's API, which is usually on port 9200."
        )
    if version.get("distribution") == "opensearch" or "OpenSearch" in str(root.body.get("tagline")):
        return _OpenSearch(url, headers, tls)
    return _Elasticsearch(url, headers, tls, str(version["number"]))


def _quieten(name: str) -> None:
    """The clients log each failed request, which we retry or report ourselves."""
    logger = logging.getLogger(name)
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.ERROR)


class _Elasticsearch:
    has_knn = True

    def __init__(self, url: str, headers: dict[str, str], tls: ssl.SSLContext | None, version: str) -> None:
        self._library = require("elasticsearch", "elasticsearch")
        server, client = int(version.partition(".")[0]), self._library.__version__
        # A server speaks the dialect of its own major version and of the one before.
        self._dialect = min(server, client[0])
        if server < 8 or server > self._dialect + 1:
            fix = "Use Elasticsearch 8 or 9." if server < 8 else f'Run: pip install "elasticsearch=={server}.*"'
            ours = ".".join(map(str, client))
            raise SearchError(f"{url} runs Elasticsearch {version}, which the client {ours} cannot use. {fix}")
        _quieten("elastic_transport")
        options = {"ssl_context": tls} if tls else {}
        self._client = self._library.Elasticsearch(
            url, headers=headers, request_timeout=TIMEOUT_SECONDS, max_retries=0, **options
        )

    def send(self, method: str, path: str, body: bytes | None, kind: str) -> Reply:
        media = f"application/vnd.elasticsearch+{{}}; compatible-with={self._dialect}"
        headers = {"accept": media.format("json")} | ({"content-type": media.format(kind)} if body else {})
        try:
            return Reply(200, self._client.perform_request(method, path, headers=headers, body=body).body)
        except self._library.ApiError as error:
            return Reply(error.meta.status, error.body)
        except self._library.TransportError as error:
            raise ConnectionError(str(error)) from None

    def close(self) -> None:
        self._client.close()


class _OpenSearch:
    has_knn = False  # its vector search is a plugin that many builds lack

    def __init__(self, url: str, headers: dict[str, str], tls: ssl.SSLContext | None) -> None:
        self._library = require("opensearchpy", "opensearch")
        _quieten("opensearch")
        _quieten("opensearchpy.trace")
        options = {"ssl_context": tls} if tls else {}
        self._client = self._library.OpenSearch(url, headers=headers, timeout=TIMEOUT_SECONDS, max_retries=0, **options)

    def send(self, method: str, path: str, body: bytes | None, kind: str) -> Reply:
        headers = {"content-type": f"application/{kind}"}
        try:
            return Reply(200, self._client.transport.perform_request(method, path, body=body, headers=headers))
        except self._library.ConnectionError as error:
            raise ConnectionError(str(error.error)) from None
        except self._library.TransportError as error:
            return Reply(error.status_code, error.info or error.error)
        except self._library.SerializationError:
            raise ConnectionError("its reply was not JSON") from None

    def close(self) -> None:
        self._client.close()
