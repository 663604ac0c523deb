import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from selfrag.errors import ModelError
from selfrag.models.loading import fetch


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (403, "GatedRepo", "Accept its terms at https://huggingface.co/team/model, and log in"),
        (404, "RepoNotFound", "Check its name. If it is private, log in"),
        (404, "RevisionNotFound", "no such revision"),
    ],
)
def test_a_model_that_the_hub_refuses_gets_the_advice_that_fits(status, code, advice, monkeypatch, tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        local = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path, "token": False}
        for name in ("snapshot_download", "hf_hub_download"):
            monkeypatch.setattr(huggingface_hub, name, partial(getattr(huggingface_hub, name), **local))
        with pytest.raises(ModelError, match=advice) as refusal:
            fetch("team/model@v1")
        server.shutdown()
    assert "connection" not in str(refusal.value)
