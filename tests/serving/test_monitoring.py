import socket
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from selfrag.inference.generator import ReflectiveGenerator
from selfrag.search.embedded import EmbeddedIndex
from selfrag.serving.service import Service


@pytest.fixture(autouse=True)
def _nothing_is_remembered(monkeypatch):
    monkeypatch.setattr("selfrag.serving.health.FRESH_SECONDS", 0)


def test_metrics_count_requests_and_outcomes_and_hold_no_text_of_a_client(start, http):
    with start() as (url, _):
        for threshold in (0, 1, 1):
            http.post(f"{url}/ask", json={"question": "secret virus", "weights": {"abstain_below": threshold}})
        for path in ("/documents/secret", "/secret", "/v1/models"):
            http.get(url + path)
        text = http.get(f"{url}/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["selfrag_requests_total", "/ask", "200"] == values["selfrag_request_seconds_count", "/ask"] == 3
    for labels in (("/documents/{id}", "404"), ("other", "404"), ("/v1/models", "200")):
        assert values["selfrag_requests_total", *labels] == 1
    assert values["selfrag_answers_total", "abstained", "self-rag"] == 2
    assert (values["selfrag_confidence_count",], values["selfrag_under_way",]) == (1, 0)
    assert values["selfrag_tokens_total",] > 0 and "secret" not in text


def test_health_fails_while_the_index_is_gone_though_nobody_has_asked(start, http, served_run):
    marker = served_run / "index" / "index.json"
    with start() as (url, _):
        hidden = marker.rename(marker.with_name("hidden"))
        try:
            reply = http.get(f"{url}/health")
            assert reply.status_code == 503 and "the index" in reply.text and str(served_run) not in reply.text
            assert http.post(f"{url}/ask", json={"question": "virus"}).status_code == 503
        finally:
            hidden.rename(marker)
        assert http.post(f"{url}/ask", json={"question": "virus"}).is_success
        assert http.get(f"{url}/health").json() == {"status": "ok", "under_way": 0}


def test_health_fails_on_an_index_that_hangs(start, http, monkeypatch):
    monkeypatch.setattr("selfrag.serving.health.WAIT_SECONDS", 0.1)
    released, searches = threading.Event(), []
    with start() as (url, _):
        monkeypatch.setattr(EmbeddedIndex, "search", lambda *_: searches.append(1) or released.wait(30))
        assert [http.get(f"{url}/health").status_code for _ in range(3)] == [503] * 3
        released.set()
    assert searches == [1]


@pytest.mark.parametrize(("poison", "status"), [("poison", 200), ("", 503)])
def test_health_tells_a_broken_model_from_one_bad_question(start, http, monkeypatch, poison, status):
    monkeypatch.setattr("selfrag.serving.health.WAIT_SECONDS", 30)
    gates = ReflectiveGenerator.gates
    with start() as (url, _):
        with monkeypatch.context() as patch:
            patch.setattr(ReflectiveGenerator, "gates", lambda self, q: 1 / 0 if poison in q[0] else gates(self, q))
            asked = http.post(f"{url}/ask", json={"question": "poison"}, headers={"Connection": "close"})
            assert (asked.status_code, http.get(f"{url}/health").status_code) == (500, status)
        assert http.get(f"{url}/health").status_code == 200


def test_health_fails_when_a_models_server_is_down(start, http, url, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for server, status in ((f"{url}/v1", 200), (f"http://127.0.0.1:{closed.getsockname()[1]}/v1", 503)):
            monkeypatch.setattr(Service, "model_servers", [server])
            with start() as (served, _):
                assert http.get(f"{served}/health").status_code == status
