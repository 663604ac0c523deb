"""Credentials, TLS, versions and failures, through both official clients."""

import logging
import socket
import ssl
import subprocess
import traceback

import httpx
import pytest

from selfrag.errors import SearchError, SettingsError
from selfrag.records import Passage, Query

PASSAGES = [Passage(f"p{i}", f"doc{i}.md", "", f"word{i} shared") for i in range(3)]
both_clients = pytest.mark.parametrize("version", [None, "8.19.0"], ids=["opensearch", "elasticsearch"])


def works(index):
    index.sync(lambda: PASSAGES, "v1")
    return [hit.passage.id for hit in index.search([Query("shared")], 5)[0]] == ["p0", "p1", "p2"]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 2 -subj /CN=test"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "keyUsage=digitalSignature,keyCertSign"]
    subprocess.run([*command.split(), *extensions], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context, str(folder / "cert.pem")


@pytest.mark.parametrize(("version", "agent"), [(None, "opensearch-py"), ("8.19.0", "elasticsearch-py")])
def test_the_reply_picks_the_client_even_if_the_root_page_is_forbidden(front, make_index, version, agent):
    server = front(version)
    assert make_index(server.url).digest() is None and server.agents == {"python-httpx", agent}
    server.intercept = lambda method, path, lines: (403, {"error": "no"}) if path == "/" else None
    assert works(make_index(server.url)) and server.agents == {"python-httpx", agent}


@pytest.mark.parametrize(("version", "fix"), [("7.17.0", "Use Elasticsearch 8 or 9"), ("12.0.0", "pip install")])
def test_an_unusable_version_is_named_beside_the_clients(front, make_index, version, fix):
    with pytest.raises(SearchError, match=rf"Elasticsearch {version}, which the client \d+\.\d+.*{fix}"):
        make_index(front(version).url).digest()


@both_clients
@pytest.mark.parametrize(
    ("variables", "header"),
    [({"API_KEY": "czNjcmV0"}, "ApiKey czNjcmV0"), ({"USER": "me", "PASSWORD": "s3cret"}, "Basic bWU6czNjcmV0")],
)
def test_credentials_are_sent_and_never_shown(front, make_index, monkeypatch, caplog, version, variables, header):
    caplog.set_level(logging.DEBUG)
    server = front(version, authorization=header)
    with pytest.raises(SearchError, match=r"needs credentials.*SELFRAG_SEARCH_API_KEY"):
        make_index(server.url).digest()
    for name, value in variables.items():
        monkeypatch.setenv(f"SELFRAG_SEARCH_{name}", value)
    index = make_index(server.url)
    assert works(index)
    server.intercept = lambda *request: (403, {"error": f"{header} may not"})
    with pytest.raises(SearchError, match=r"HTTP 403.*may not.*Grant") as forbidden:
        index.digest()
    server.authorization = "another"
    with pytest.raises(SearchError, match="did not accept the credentials") as refused:
        index.digest()
    shown = caplog.text + "".join(
        traceback.format_exception(forbidden.value) + traceback.format_exception(refused.value)
    )
    assert "s3cret" not in shown and "czNjcmV0" not in shown


@both_clients
def test_tls_is_verified(front, make_index, certificate, version):
    server = front(version, tls=certificate[0])
    with pytest.raises(SearchError, match=r"Cannot trust the certificate.*index\.ca_certs"):
        make_index(server.url, ca_certs="").digest()
    with pytest.raises(SettingsError, match=r"index\.ca_certs"):
        make_index(server.url, ca_certs="missing.pem")
    assert works(make_index(server.url, ca_certs=certificate[1]))


@both_clients
def test_a_named_authority_needs_no_key_usage(front, make_index, certificate, tmp_path, monkeypatch, version):
    """Elasticsearch 8.16 makes such an authority, and Python 3.13 made its checks strict."""
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1\nauthorityKeyIdentifier=keyid\n", encoding="utf-8")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for command in (
        f"req -x509 {key} -keyout ca.key -out ca.pem -days 2 -subj /CN=authority",
        f"req {key} -keyout key.pem -out request.pem -subj /CN=node",
        "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -days 2 -extfile names -out cert.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    served, default = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context
    served.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")

    def strict(*arguments, **options):
        context = default(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    server = front(version, tls=served)
    with pytest.raises(httpx.ConnectError, match="key usage"):
        httpx.get(server.url, verify=strict(cafile=tmp_path / "ca.pem"), trust_env=False)
    assert make_index(server.url, ca_certs=str(tmp_path / "ca.pem")).digest() is None
    with pytest.raises(SearchError, match=r'the authority in ".*cert\.pem" signed it'):
        make_index(server.url, ca_certs=certificate[1]).digest()


def test_a_serverless_project_gets_no_shard_settings(front, make_index):
    server = front("8.11.0")

    def serverless(method, path, lines):
        if managed := lines and {"number_of_shards", "auto_expand_replicas"} & set(lines[0].get("settings", ())):
            reason = f"Settings [{','.join(managed)}] are not available when running in serverless mode"
            return 400, {"error": {"root_cause": [{"type": "illegal_argument_exception", "reason": reason}]}}

    server.intercept = serverless
    assert works(make_index(server.url))


@both_clients
def test_busy_requests_and_busy_items_are_sent_again(front, make_index, version):
    server, sizes = front(version), []
    busy = {"status": 429, "error": {"type": "rejected", "reason": "queue full"}}

    def intercept(method, path, lines):
        if path.endswith("_bulk"):
            sizes.append(len(lines) // 2)
            if len(sizes) == 1:
                return 429, busy
            if len(sizes) == 2:
                _, reply = server.answer(method, f"{path}?", {}, lines[:2])
                return 200, {"items": [*reply["items"], {"index": busy}, {"index": busy}]}

    server.intercept = intercept
    index = make_index(server.url)
    assert works(index) and sizes == [3, 3, 2]
    server.intercept = lambda *request: (429, busy)
    with pytest.raises(SearchError, match=r"queue full.*busy for 5 attempts"):
        index.digest()


@both_clients
def test_a_failed_rebuild_names_the_documents_and_leaves_the_old_index(front, make_index, admin, version, index_name):
    server = front(version)
    old, new = make_index(server.url), make_index(server.url, stemmer="french")
    assert works(old)

    def spoil(method, path, lines):
        if path.endswith("_bulk"):
            lines[3]["unmapped"] = 1

    server.intercept = spoil
    with pytest.raises(SearchError, match=r'refused 1 of 3 passages.*"doc1\.md".*strict_dynamic_mapping'):
        new.sync(lambda: PASSAGES, "v1")
    assert old.digest() == "v1" and works(old)
    server.intercept = lambda *request: None
    assert works(new)
    alias = f"selfrag-{index_name}-index"
    assert admin.get(f"/*{index_name}*/_alias").json() == {f"{alias}.b": {"aliases": {alias: {}}}}


def test_a_small_edit_sends_only_what_changed_and_many_queries_share_a_request(front, make_index):
    server, sent = front(), []
    passages = [Passage(f"p{i}", "d", "", f"word{i}") for i in range(50)]
    index = make_index(server.url)
    index.sync(lambda: passages, "v1")
    server.intercept = lambda method, path, lines: sent.extend(lines) if path.endswith("_bulk") else None
    index.sync(lambda: [*passages[1:], PASSAGES[0]], "v2")
    assert [next(iter(line)) for line in sent] == ["index", "id", "delete"]
    found = index.search([Query(f"word{i}") for i in range(20)], 5)
    assert [[hit.passage.id for hit in hits] for hits in found] == [[f"p{i}"] for i in range(20)]
    assert sum(path.endswith("_msearch") for _, path in server.requests) == 1


@pytest.mark.parametrize("ending", ["", ".a"])
def test_an_index_that_we_did_not_make_is_left_alone(make_index, admin, opensearch_url, index_name, ending):
    name = f"selfrag-{index_name}-index{ending}"
    admin.put(f"/{name}/_doc/1?refresh=true", json={"text": "theirs"})
    with pytest.raises(SearchError, match="not made by selfrag"):
        works(make_index(opensearch_url))
    assert admin.get(f"/{name}/_count").json()["count"] == 1


def test_something_else_at_the_url_is_reported(front, make_index):
    server = front()
    server.intercept = lambda *request: (200, "a login page")
    with pytest.raises(SearchError, match="not as Elasticsearch or OpenSearch"):
        make_index(server.url).digest()


def test_an_unreachable_server_is_reported(make_index):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(SearchError, match=r"Cannot reach.*leave index\.url empty"):
            make_index(f"http://127.0.0.1:{unused.getsockname()[1]}").digest()
