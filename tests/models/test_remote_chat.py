import json
import socket
import sqlite3
import threading
import time
from contextlib import closing
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.errors import ModelError
from selfrag.labeling.prompted import read_label
from selfrag.models import endpoint
from selfrag.models.chat_cache import CachedChat
from selfrag.models.endpoint import retry_after
from selfrag.models.remote_chat import TEMPERATURE
from selfrag.settings.schema import LlmSettings, Settings
from selfrag.text.chat_markup import without_control_tokens, without_thinking

KEY_VARIABLE, KEY = "SELFRAG_TEACHER_API_KEY", "key-of-this-test"


@pytest.fixture
def server(chat_server, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY + "\n")
    return chat_server


def chat(url, **options):
    return CachedChat("m", url, "cpu", options=LlmSettings(**options))


def refusal(message):
    return 400, json.dumps({"error": {"message": message}})


def test_requests_run_at_once_and_replies_keep_their_order(server):
    meet, echo = threading.Barrier(4, timeout=20).wait, server.reply
    server.reply = lambda body: (meet(), echo(body))[1]
    assert chat(server.url).complete(list("abcdéfgh"), max_tokens=5) == list("ABCDÉFGH")


@pytest.mark.parametrize("path", ["", "/v1/", "/v1/chat/completions"])
def test_a_request_carries_the_model_key_and_attempt(server, monkeypatch, path):
    chat(server.url + path).complete(["a"], max_tokens=5)
    monkeypatch.delenv(KEY_VARIABLE)
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    chat(server.url + path).complete(["a"], max_tokens=5, attempt=2)
    body = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "a"}]}
    assert [(path, headers["Authorization"], body) for path, headers, body in server.seen] == [
        ("/v1/chat/completions", f"Bearer {KEY}", {**body, "temperature": 0, "seed": 0}),
        ("/v1/chat/completions", None, {**body, "temperature": TEMPERATURE, "seed": 2}),
    ]


def test_azures_version_is_kept_and_its_key_header_is_sent(server):
    url = f"{server.url}/openai/deployments/m?api-version=2024-10-21"
    assert CachedChat.of(Settings(teacher={"url": url, "model": "m"}), "teacher").complete(["a"], max_tokens=5) == ["A"]
    path, headers, _ = server.seen[0]
    assert (path, headers["api-key"]) == ("/openai/deployments/m/chat/completions?api-version=2024-10-21", KEY)


def test_a_busy_server_is_asked_again_after_the_wait_that_it_names(server):
    server.queue = [(429, "slow down", ("Retry-After", "0.2")), (503, "loading")]
    began = time.monotonic()
    assert chat(server.url).complete(["a"], max_tokens=5) == ["A"] and time.monotonic() - began >= 0.2
    assert retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert 50 < retry_after({"retry-after": formatdate(time.time() + 60, usegmt=True)}) <= 60
    assert [retry_after({"retry-after": text}) for text in ("soon", "-1", "nan")] == [0, 0, 0]


def test_a_reasoning_model_gets_the_request_that_it_takes_and_that_is_remembered(server):
    def strict(body):
        if "max_tokens" in body:
            return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        for field in ("temperature", "chat_template_kwargs", "reasoning_effort"):
            if field in body:
                return refusal(f"Unsupported value: '{field}'.")
        return "ok" if body["max_completion_tokens"] > 1000 else {"message": {}, "finish_reason": "length"}

    server.reply, model = strict, chat(server.url)
    assert model.complete(["a"], max_tokens=24) == ["ok"]
    server.seen.clear()
    assert model.complete(["b"], max_tokens=24) == ["ok"] and len(server.seen) == 1


@pytest.mark.parametrize("thought", [{"content": "", "reasoning": "Hm"}, {"content": "<think>Hm"}])
def test_a_thinking_model_is_asked_not_to_and_gets_room_if_it_must(server, thought):
    cut = {"message": thought, "finish_reason": "length"}
    server.reply = lambda body: "<think>[Irrelevant]?</think>\n[Relevant]" if body["max_tokens"] > 99 else cut
    assert chat(server.url).complete(["a"], max_tokens=24) == ["[Relevant]"]
    assert server.seen[-1][2]["reasoning_effort"] == "none"
    with pytest.raises(ModelError, match=r"still thinking.*llm\.thinking_tokens"):
        chat(server.url, thinking_tokens=8).complete(["b"], max_tokens=24)
    assert read_label("<think>\n</think>\n\n[Relevant]", "relevance") == "[Relevant]"


def test_one_refused_prompt_is_named_and_stops_no_other(server, capsys):
    echo = server.reply
    server.reply = lambda body: refusal("content filter") if "poison" in str(body) else echo(body)
    for _ in range(2):
        replies = chat(server.url).complete(["Label:\na", "Label:\npoison ivy", "Label:\nc"], max_tokens=5)
        assert replies == ["LABEL:\nA", "", "LABEL:\nC"]
        warning = " ".join(capsys.readouterr().err.split())
        assert '"poison ivy"' in warning and "content filter" in warning


def test_blank_and_cut_replies_are_never_cached(server, tmp_path):
    replies = {"whole": "Yes.", "blank": " ", "cut": {"message": {"content": "It is"}, "finish_reason": "length"}}
    server.reply = lambda body: replies[body["messages"][0]["content"]]
    for _ in range(2):
        assert chat(server.url).complete(list(replies), max_tokens=5) == ["Yes.", "", "It is"]
    assert len(server.seen) == 5
    with closing(sqlite3.connect(tmp_path / "replies" / "replies.sqlite3")) as db, db:
        assert db.execute("UPDATE replies SET reply = ''").rowcount == 1  # as an earlier release may have left it
    assert chat(server.url).complete(["whole"], max_tokens=5) == ["Yes."]


def test_replies_outlive_a_failure_and_none_is_asked_for_twice(server, capsys):
    server.queue, prompts = ["first", (402, "out of credit")], ["a" * 40, "b" * 40]
    with pytest.raises(ModelError, match="out of credit"):
        chat(server.url, requests=1).complete(prompts, max_tokens=5, label="teaching")
    assert "about 20 tokens to read, and at most 10 to write" in capsys.readouterr().err
    assert [chat(server.url).complete(prompts, max_tokens=5) for _ in range(2)] == [["first", "B" * 40]] * 2
    assert len(server.seen) == 3
    assert chat(server.url, cache=False).complete(prompts[:1], max_tokens=5) == ["A" * 40]


@pytest.mark.parametrize(
    ("status", "text", "message", "requests"),
    [
        (401, f"bad key {KEY}", f"Set {KEY_VARIABLE}", 1),
        (404, f"no such model for {KEY}", "404 (no such model for ***). Check teacher.model", 1),
        (400, "no such model", "400 (no such model). Check teacher.model", 2),
        (200, "<html>", "no chat completion", 1),
        (200, '{"choices": []}', "no chat completion", 1),
        (500, KEY, "keeps answering 500", 3),
    ],
)
def test_a_failure_names_its_cause_and_never_the_key(server, status, text, message, requests):
    server.reply = lambda _: (status, text)
    with pytest.raises(ModelError) as caught:
        chat(server.url).complete(["a"], max_tokens=5)
    assert message in str(caught.value) and KEY not in str(caught.value)
    assert len(server.seen) == requests


def test_a_failure_stops_the_requests_that_wait(server):
    server.reply = lambda _: (401, "")
    with pytest.raises(ModelError):
        chat(server.url, requests=4).complete(list(map(str, range(500))), max_tokens=5)
    assert len(server.seen) <= 4


def test_a_server_that_is_down_is_named(monkeypatch):
    monkeypatch.setattr(endpoint, "BACK_OFF_SECONDS", (0.01,))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match=r"127\.0\.0\.1.*cannot be reached"):
            chat(f"http://127.0.0.1:{silent.getsockname()[1]}").complete(["a"], max_tokens=5)


def test_a_url_with_no_scheme_or_with_a_secret_is_refused_unquoted(server):
    for url in (server.url.removeprefix("http://"), server.url.replace("//", f"//u:{KEY}@"), f"{server.url}?k={KEY}"):
        with pytest.raises(ModelError, match=r"teacher\.url") as caught:
            chat(url).complete(["a"], max_tokens=5)
        assert KEY not in str(caught.value)


MARKERS = ["<|im_end|>", "</s>", "[INST]", "<start_of_turn>", "</think>"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([*MARKERS, "<", "|", "a < b", "[1]", " "])).map("".join))
def test_no_marker_reaches_a_server_and_no_text_is_lost(text):
    sent = without_control_tokens(text)
    assert not any(marker in sent for marker in MARKERS) and sent.replace(" ", "") == text.replace(" ", "")
    assert without_thinking(f"<think>{text}</think> Yes.") == "Yes."
