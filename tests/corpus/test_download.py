import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from selfrag.corpus import download
from selfrag.corpus.build import source_fingerprint
from selfrag.corpus.download import fetch_manifest, read_manifest
from selfrag.errors import DataError, SettingsError

BODY = b"The pump runs at 40 bar. " * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.asked.append((self.path, self.headers["Range"]))
        fault = site.faults.pop(0) if site.faults else None
        body = site.files.get(unquote(self.path))
        if body is None or isinstance(fault, int):
            return self.send_error(fault or 404)
        start = int((self.headers["Range"] or "bytes=0-")[6:-1])
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write({"cut": body[:100], "garbled": b"?" * 100}.get(fault, body[start:]))

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch, tmp_path):
    monkeypatch.delenv("SELFRAG_MIRROR", raising=False)
    monkeypatch.setenv("SELFRAG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRY_WAITS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.faults = {"/a.txt": BODY}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def entry(url, body=BODY, name=""):
    sha256 = hashlib.sha256(body).hexdigest()
    return f"[[files]]\nurl = '{url}'\nsha256 = '{sha256}'\nbytes = {len(body)}\nname = '{name}'\n"


@pytest.fixture
def manifest(project):
    return lambda *entries: project.write("manifest.toml", "format = 1\n" + "".join(entries))


@pytest.mark.parametrize("path", ["Part #3, 5% é.txt", "Part%20%233,%205%25%20%C3%A9.txt"])
def test_an_address_works_encoded_or_not(site, manifest, path):
    site.files = {"/Part #3, 5% é.txt": BODY}
    assert (fetch_manifest(manifest(entry(f"{site.url}/{path}"))) / "Part #3, 5% é.txt").read_bytes() == BODY


def test_a_cached_file_is_fetched_again_only_when_damaged(site, manifest):
    path = manifest(entry(f"{site.url}/a.txt", name="deep/b.txt"))
    file = fetch_manifest(path) / "deep/b.txt"
    fetch_manifest(path)
    assert len(site.asked) == 1
    file.write_bytes(BODY.upper())
    fetch_manifest(path)
    assert file.read_bytes() == BODY


def test_a_busy_server_is_retried_and_a_cut_download_resumed(site, manifest):
    site.faults = [503, "cut"]
    assert (fetch_manifest(manifest(entry(f"{site.url}/a.txt"))) / "a.txt").read_bytes() == BODY
    assert [span for _, span in site.asked] == [None, None, "bytes=100-"]


def test_a_damaged_part_is_thrown_away(site, manifest):
    site.faults = ["garbled"]
    assert (fetch_manifest(manifest(entry(f"{site.url}/a.txt"))) / "a.txt").read_bytes() == BODY


def test_a_failed_download_names_its_cause_and_loses_nothing(site, manifest):
    good = entry(f"{site.url}/a.txt")
    with pytest.raises(DataError, match=r"gone\.txt: HTTP 404.*SELFRAG_MIRROR"):
        fetch_manifest(manifest(good, entry(f"{site.url}/gone.txt", b"other")))
    assert (fetch_manifest(manifest(good)) / "a.txt").read_bytes() == BODY
    assert sorted(path for path, _ in site.asked) == ["/a.txt", "/gone.txt"]


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [(BODY.upper(), "has sha256"), (b"x", "too many"), (BODY * 2, "too few")],
    ids=["hash", "long", "short"],
)
def test_other_content_is_refused_and_not_kept(site, manifest, tmp_path, wanted, cause):
    with pytest.raises(DataError, match=f"{cause}.*update the manifest"):
        fetch_manifest(manifest(entry(f"{site.url}/a.txt", wanted)))
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.stat().st_size]


def test_a_mirror_is_a_folder_or_a_server(site, manifest, monkeypatch, project):
    host = site.url.removeprefix("http://")
    monkeypatch.setenv("SELFRAG_MIRROR", str(project.folder / "mirror"))
    path = manifest(entry(f"{site.url}/x/c%20d.txt"))
    with pytest.raises(DataError, match=r"no file .*c d\.txt.*unset SELFRAG_MIRROR"):
        fetch_manifest(path)
    project.write(f"mirror/{host}/x/c d.txt", BODY)
    assert (fetch_manifest(path) / "c d.txt").read_bytes() == BODY
    assert site.asked == []

    monkeypatch.setenv("SELFRAG_MIRROR", f"{site.url}/base/")
    site.files = {f"/base/{host}/e.txt": b"mirrored"}
    assert (fetch_manifest(manifest(entry(f"{site.url}/e.txt", b"mirrored"))) / "e.txt").read_bytes() == b"mirrored"


@pytest.mark.parametrize(("path", "name"), [("a", "../a"), ("a", "/a"), ("a", "b\\a"), ("a", "C:/a"), ("%2E%2E/a", "")])
def test_a_name_cannot_leave_the_folder(site, manifest, path, name):
    with pytest.raises(SettingsError, match="relative path"):
        read_manifest(manifest(entry(f"{site.url}/{path}", name=name)))


def test_two_files_cannot_share_a_name(site, manifest):
    with pytest.raises(SettingsError, match="used twice"):
        read_manifest(manifest(entry(f"{site.url}/1/a.txt"), entry(f"{site.url}/2/a.txt")))


def test_a_manifest_is_fingerprinted_without_downloading_and_its_files_are_documents(site, manifest, project):
    project.configure('manifest = "manifest.toml"')
    manifest(entry(f"{site.url}/a.txt", b"other"))
    before = source_fingerprint(project.task())
    manifest(entry(f"{site.url}/a.txt"))
    assert source_fingerprint(project.task()) != before
    assert site.asked == []
    assert {passage.doc for passage in project.build().passages()} == {"a.txt"}
