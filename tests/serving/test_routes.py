import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.specs.openapi import checks

import selfrag
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.records import Turn
from selfrag.run.answerer import Answerer
from selfrag.search.elastic import connection
from selfrag.search.embedded import EmbeddedIndex
from selfrag.settings.schema import IndexSettings

QUESTION = "What causes cholera?"
USER = [{"role": "user", "content": QUESTION}]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_ask_gives_what_python_gives_with_the_trace_and_keeps_to_a_filter(url, http, served_run):
    found = http.post(f"{url}/ask", json={"question": QUESTION, "preset": "paper"}).json()
    model = selfrag.SelfRAG.from_pretrained(served_run, settings={"decoding.threshold": 0, "decoding.abstain_below": 0})
    expected = json.loads(json.dumps(model.ask(QUESTION, preset="paper").to_dict()))
    assert {key: found[key] for key in expected} == expected
    assert [bool(option["lost"]) for option in found["trace"][0]["candidates"]] == [False, True, True]
    filtered = http.post(f"{url}/ask", json={"question": "virus", "filter": {"doc": "dengue"}}).json()
    assert {option["passage"]["doc"] for option in filtered["trace"][0]["candidates"]} == {"dengue.md"}


def test_the_history_of_ask_reaches_the_decoder_as_it_does_from_python(start, http, monkeypatch):
    asked, answer = [], Answerer.answer
    history = [{"role": "system", "content": "Be brief."}, *USER, {"role": "assistant", "content": "A bacterium."}]
    with start() as (url, _):
        monkeypatch.setattr(Answerer, "answer", lambda self, q, *rest: asked.extend(q) or answer(self, q, *rest))
        assert http.post(f"{url}/ask", json={"question": "How is it treated?", "history": history}).is_success
    assert [query.history for query in asked] == [(Turn("user", QUESTION), Turn("assistant", "A bacterium."))]


def test_every_example_of_the_docs_works(url, http):
    posts = {
        path: ways["post"] for path, ways in http.get(f"{url}/openapi.json").json()["paths"].items() if "post" in ways
    }
    assert "/ask" in posts
    for path, post in posts.items():
        example = post["requestBody"]["content"]["application/json"]["example"]
        assert http.post(url + path, json=example).is_success, path


def test_other_weights_need_no_model(url, http):
    first, second = (
        http.post(
            f"{url}/ask", json={"question": "Which virus spreads?", "preset": "paper", "weights": {"w_rank": w}}
        ).json()
        for w in (0, 5)
    )
    assert first["model_calls"] > 0 == second["model_calls"]
    assert second["trace"][0]["candidates"][0]["rank"] == 1 and second["trace"][0]["candidates"][0]["score"] > 4


def test_the_openai_client_lists_presets_and_gets_citations_whole_or_streamed(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    assert [model.id for model in client.models.list()] == ["selfrag", "accurate", "faithful", "fast"]
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}, {"role": "assistant"}]
    whole = client.chat.completions.create(model="paper", messages=history + USER, temperature=0.3)
    content = whole.choices[0].message.content
    assert f"\n\n[1] {whole.citations[0]['title']}" in content and whole.citations[0]["text"]
    parts = [{"role": "user", "content": [{"type": "text", "text": QUESTION}]}]
    *chunks, last = client.chat.completions.create(
        model="paper", messages=parts, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == content
    assert (chunks[-1].citations, chunks[-1].choices[0].finish_reason, last.usage) == (
        whole.citations,
        "stop",
        whole.usage,
    )
    with pytest.raises(openai.NotFoundError, match="accurate"):
        client.chat.completions.create(model="gpt-4", messages=USER)


def chat_texts(url):
    """The same reply, whole and streamed."""
    chat = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0).chat.completions
    whole, chunks = (chat.create(model="paper", messages=USER, stream=stream) for stream in (False, True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    return whole, whole.choices[0].message.content


def test_doubt_is_in_the_chat_text_in_the_words_of_ask(start, http):
    with start(settings={"tune.wrong_cost": 2}) as (url, _):
        found = http.post(f"{url}/ask", json={"question": QUESTION, "preset": "paper"}).json()
        whole, text = chat_texts(url)
    assert found["doubtful"] and whole.doubtful and found["caveat"].startswith("Doubtful: confidence is low")
    assert f"\n\n{found['caveat']}\n\n[1] " in text


def test_an_abstention_lists_the_nearest_passages_in_the_chat_text_and_cites_none(start):
    with start(settings={"decoding.abstain_below": 1}) as (url, _):
        whole, text = chat_texts(url)
    assert (whole.abstained, whole.doubtful, whole.citations) == (True, False, [])
    assert "The nearest passages, which may not answer it:\n- " in text and "(cholera.md" in text and "[1]" not in text


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"question": "x" * 2001}, 413, "2,000"),
        ({"question": "x", "filter": {"doc": "y" * 300_000}}, 413, "256 kB"),
        ({"question": " "}, 400, "empty"),
        ({"question": "x", "filter": {"colour": "red"}}, 400, "colour"),
        ({"question": "x", "filter": {"\ud800": "\ud800"}}, 400, "filter"),
        ({"question": "x", "preset": "acurate"}, 400, "accurate"),
        ({"question": "x", "strategy": "self-search"}, 400, "self_search.enabled"),
        ({"question": "x", "weights": {"w_rel": -1}}, 422, "w_rel"),
        ({"question": "x", "history": [{"role": "robot", "content": "y"}]}, 422, "history.0.role"),
        ({"question": "\ud800"}, 422, "question"),
    ],
)
def test_bad_requests_are_refused_with_their_cause(url, http, body, status, said):
    # With no stated length, so that the limit holds for what arrives.
    reply = http.post(
        f"{url}/ask", content=iter([json.dumps(body).encode()]), headers={"Content-Type": "application/json"}
    )
    assert reply.status_code == status and said in reply.json()["error"]["message"]


def test_every_route_keeps_to_its_openapi_document(url):
    wanted = [schemathesis.checks.not_a_server_error, checks.status_code_conformance, checks.content_type_conformance]
    wanted += [checks.response_schema_conformance, checks.negative_data_rejection]
    operations = [found.ok() for found in schemathesis.openapi.from_url(f"{url}/openapi.json").get_all_operations()]
    assert {"/ask", "/documents/{id}", "/v1/chat/completions"} < {operation.path for operation in operations}
    for operation in operations:
        cases = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(derandomize=True, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck))
        @given(cases[0] | cases[1] if operation.method.upper() == "POST" else cases[0])
        def keeps(case):
            reply = case.call()
            # That check does not know 413 as a refusal.
            case.validate_response(reply, checks=wanted[:-1] if reply.status_code == 413 else wanted)

        keeps()


def test_another_address_needs_a_key_and_a_key_is_checked(start, url, http, cli, served_run, monkeypatch):
    monkeypatch.delenv("SELFRAG_API_KEY", raising=False)
    assert "SELFRAG_API_KEY" in cli("serve", served_run, "--host", "0.0.0.0", code=2)
    assert "another --port" in cli("serve", served_run, "--port", url.rpartition(":")[2], code=2)
    assert http.get(f"{url}/about", headers={"Host": "rebound.example"}).status_code == 403
    with start(api_key="k-1") as (locked, _):
        statuses = [http.get(locked + path).status_code for path in ("/health", "/", "/docs", "/about", "/v1/models")]
        assert statuses == [200, 200, 200, 401, 401]
        for path in ("/documents", "/documents/cholera.md", "/documents/page.js", "/examples", "/metrics"):
            assert http.get(locked + path).status_code == 401
        keys = ("k-1", "k-2")
        assert [http.get(f"{locked}/about", headers={"Authorization": f"Bearer {k}"}).status_code for k in keys] == [
            200,
            401,
        ]


def test_requests_share_batches_a_full_queue_refuses_and_a_leaver_frees_its_place(start, http, monkeypatch):
    batches, gate, gates = [], threading.Event(), ReflectiveGenerator.gates

    def held(generator, questions):
        batches.append(sorted(questions))
        gate.wait(30)
        return gates(generator, questions)

    with start(queue=4) as (url, service), ThreadPoolExecutor(3) as pool:
        monkeypatch.setattr(ReflectiveGenerator, "gates", held)
        first = pool.submit(http.post, f"{url}/ask", json={"question": "first virus"})
        until(lambda: batches)
        good = pool.submit(http.post, f"{url}/ask", json={"question": "good virus", "preset": "fast"})
        bad = pool.submit(http.post, f"{url}/ask", json={"question": "bad virus", "filter": {"colour": "red"}})
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as leaver:
            head = (
                b"POST /ask HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 21\r\n\r\n"
            )
            leaver.sendall(head + b'{"question":"leaver"}')
            until(lambda: len(service._batcher._waiting) == 3)
            refused = http.post(f"{url}/ask", json={"question": "one too many"})
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        until(lambda: http.get(f"{url}/health").json()["under_way"] == 3)
        gate.set()
        assert [reply.result().status_code for reply in (first, good, bad)] == [200, 200, 400]
    assert batches == [["first virus"], ["bad virus", "good virus"]]


def test_an_unreachable_search_server_is_503_and_memory_is_bounded(start, http, monkeypatch):
    monkeypatch.setattr("selfrag.serving.batcher.CACHE_SIZE", 8)
    with start() as (url, service), socket.socket() as closed:
        for number in range(6):
            assert http.post(f"{url}/ask", json={"question": f"virus {number}"}).is_success
        assert len(service._batcher._cache) == 8
        closed.bind(("127.0.0.1", 0))
        server = connection.Connection(IndexSettings(url=f"http://127.0.0.1:{closed.getsockname()[1]}"))
        monkeypatch.setattr(EmbeddedIndex, "search", lambda *_: server.call("GET", "/"))
        reply = http.post(f"{url}/v1/chat/completions", json={"messages": USER, "stream": True})
        assert reply.status_code == 503 and "127.0.0.1" not in reply.text
