import shutil
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

import selfrag

HOSTILE = "😀 <img src=x onerror=alert(1)> <script>alert(2)</script> Zorblax fever is caused by a purple fungus."
WARD = "# Café rules\n\n" + "\n\n".join(
    f"## Bay {n}\n\nVisitors wash their hands. The door code of bay {n} is quokka{n}. Visits end at eight."
    for n in range(40)
)


@contextmanager
def running(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started and thread.is_alive():
            time.sleep(0.01)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join(10)


@pytest.fixture(scope="session")
def served_run(finished, tmp_path_factory):
    """A run that has gained a document full of markup, and a long one with an awkward name."""
    root = tmp_path_factory.mktemp("served")
    domain, run = shutil.copytree(finished[0], root / "clinic"), shutil.copytree(finished[1].path, root / "run")
    (domain / "documents" / "zorblax.txt").write_text(HOSTILE, encoding="utf-8")
    (domain / "documents" / "wards" / "a b").mkdir(parents=True)
    (domain / "documents" / "wards" / "a b" / "50% #1?.md").write_text(WARD, encoding="utf-8")
    selfrag.Run(run).refresh()
    return run


@pytest.fixture(scope="session")
def start(served_run):
    @contextmanager
    def serving(settings=None, **options):
        settings = {"decoding.threshold": 0, "decoding.abstain_below": 0, **(settings or {})}
        app = selfrag.create_app(served_run, settings=settings, **options)
        with running(app) as url:
            yield url, app.state.service

    return serving


@pytest.fixture(scope="session")
def url(start):
    with start() as (address, _):
        yield address


@pytest.fixture(scope="session")
def http():
    with httpx.Client(timeout=60, trust_env=False) as client:
        yield client
