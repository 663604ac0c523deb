import os
import shutil
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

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
    def serving(settings=None, run=served_run, **options):
        settings = {"decoding.threshold": 0, "decoding.abstain_below": 0, **(settings or {})}
        app = selfrag.create_app(run, settings=settings, **options)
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


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, its event loop makes ``asyncio.run`` fail."""
    if not (program := os.environ.get("SELFRAG_TEST_CHROMIUM")):
        pytest.skip("no Chromium: set SELFRAG_TEST_CHROMIUM to what scripts/install-browser.sh prints")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A phone's screen. A dialog, a script error, a request to another host or a page too wide fails the test."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}, reduced_motion="reduce"), []
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    width = page.evaluate("document.documentElement.scrollWidth")
    page.close()
    assert faults == [] and width <= 360
