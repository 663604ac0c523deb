import json
import os
import sys
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch
import transformers as hf

from selfrag import tokens
from selfrag.errors import ModelError, RunError, SettingsError
from selfrag.inference.chat_generator import ChatGenerator
from selfrag.inference.factory import check_engine, open_engine
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.inference.vllm import VllmCompleter
from selfrag.models.export.merged import write_merged
from selfrag.segments import Annotated, Step
from selfrag.settings.schema import EngineSettings, Settings
from selfrag.training.generator import train_generator
from selfrag.training.reflection import train_reflection

CHOICES = ["yes", "not known", "병원"]


@pytest.fixture(scope="module")
def adapter(architecture, requests, tmp_path_factory):
    """Half trained: some segments end by themselves, and others ramble in stray tokens up to the limit."""
    folder = tmp_path_factory.mktemp("adapter")
    step = Step(tokens.RETRIEVAL, "mice 병원", requests[0].passage, tokens.RELEVANT, tokens.FULLY)
    rows = [Annotated("1", requests[0].instruction, (step,), "[Utility:5]")]
    own = {"model": architecture("llama"), "epochs": 40, "learning_rate": 0.02}
    train_generator(rows, Settings(generator=own, training={"precision": "float32"}), folder)
    return folder


def generator_on(adapter, architecture, choices=(), **engine):
    engine = {"precision": "float32"} | engine
    settings = Settings(generator={"model": architecture("llama")}, decoding={"max_new_tokens": 8}, engine=engine)
    return ReflectiveGenerator(open_engine(adapter, settings, "version"), choices)


@pytest.fixture
def agrees(adapter, architecture, requests, assert_alike):
    def check(tolerance=1e-3, choices=CHOICES, **engine):
        for closed in ((), choices):
            ours, theirs = (generator_on(adapter, architecture, closed, **each) for each in ({}, engine))
            assert_alike(theirs.segments(requests), ours.segments(requests), tolerance)
        assert theirs.gates(["Why?"])[0] == pytest.approx(ours.gates(["Why?"])[0], abs=tolerance)

    return check


class Weights:
    """Merged weights, loaded and run by transformers alone."""

    def __init__(self, folder):
        self.model, self.tokenizer = (
            auto.from_pretrained(folder) for auto in (hf.AutoModelForCausalLM, hf.AutoTokenizer)
        )
        self.after = cache(self._after)

    @torch.no_grad()
    def _after(self, ids):
        return self.model(torch.tensor([ids]), logits_to_keep=1).logits[0, -1].log_softmax(0)

    def write(self, ids, count, bias, listed, *, raw=True):
        """Each token, with its log-probability and those of the likeliest."""
        for _ in range(count):
            biased = self.after(tuple(ids)).clone()
            biased[list(bias)] += torch.tensor(list(bias.values()))
            token, shown = int(biased.argmax()), self.after(tuple(ids)) if raw else biased.log_softmax(0)
            yield token, {index: float(shown[index]) for index in (*shown.topk(listed).indices.tolist(), token)}
            ids = [*ids, token]


class Handler(BaseHTTPRequestHandler):
    """The older form of reply, from a server that lists five tokens at most."""

    def do_POST(self):
        body, kind = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.kind
        refused = body["logprobs"] > 5 or (body.get("echo") and "echo" not in kind)
        self.send_response(400 if refused else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"error": "no"} if refused else self.complete(body, kind)).encode())

    def complete(self, body, kind):
        weights, prompt = self.server.weights, body["prompt"]
        bias = {int(token): value for token, value in body.get("logit_bias", {}).items()}
        places = list(weights.write(prompt, body["max_tokens"], bias, body["logprobs"], raw="raw" in kind))
        if body.get("echo"):
            last = prompt[-1], {prompt[-1]: float(weights.after(tuple(prompt[:-1]))[prompt[-1]])}
            places = [*((token, {token: None}) for token in prompt[:-1]), last, *places]
        name = (lambda token: weights.tokenizer.decode([token])) if "text" in kind else "token_id:{}".format
        logs = {
            "tokens": [name(token) for token, _ in places],
            "token_logprobs": [tops[token] for token, tops in places],
            "top_logprobs": [{name(token): score for token, score in tops.items()} for _, tops in places],
        }
        return {"choices": [{"logprobs": None if "silent" in kind else logs}]}

    def log_message(self, *_):
        pass


@contextmanager
def serving(adapter, folder):
    write_merged(adapter, folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(64)
        server.weights, server.url = Weights(folder), f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def server(adapter, tmp_path_factory):
    with serving(adapter, tmp_path_factory.mktemp("merged")) as server:
        yield server


def test_an_instruct_generator_answers_alike_from_a_server(architecture, requests, assert_alike, tmp_path):
    steps = [
        Step(tokens.RETRIEVAL, "Mice.", requests[0].passage, tokens.RELEVANT, tokens.FULLY),
        Step(tokens.RETRIEVAL, "Forms.", requests[2].passage, tokens.IRRELEVANT, tokens.NO_SUPPORT),
    ]
    rows = [Annotated(step.text, requests[0].instruction, (step,), "[Utility:5]") for step in steps]
    # One token: in an untrained model, whether a text ends is always a near tie.
    own = {"generator": {"model": architecture("granite")}, "decoding": {"max_new_tokens": 1}}
    train_reflection(rows, Settings(**own, training={"precision": "float32"}), tmp_path / "adapter")
    with serving(tmp_path / "adapter", tmp_path / "merged") as server:
        server.kind, candidates = "raw", []
        for config in ({"precision": "float32"}, {"kind": "server", "url": server.url}):
            engine = open_engine(tmp_path / "adapter", Settings(**own, engine=config), "version")
            candidates.append(ChatGenerator(engine, engine.layout).segments([requests[0], *requests[2:]]))
    assert_alike(*candidates)


@pytest.mark.parametrize("kind", ["raw", "echo"])
def test_a_server_that_lists_five_tokens_gives_exact_reflection(server, agrees, kind):
    server.kind = kind
    agrees(kind="server", url=server.url)


def test_a_server_may_name_tokens_by_their_text(server, adapter, architecture, requests, assert_alike):
    server.kind = "raw text"
    engines = {}, {"kind": "server", "url": server.url}
    assert_alike(*(generator_on(adapter, architecture, CHOICES[:2], **engine).segments(requests) for engine in engines))


@pytest.mark.parametrize(("kind", "message"), [("", "reflection cannot be exact"), ("silent", "no log-probabilities")])
def test_a_score_that_a_server_cannot_give_is_never_made_up(server, adapter, architecture, requests, kind, message):
    server.kind = kind
    with pytest.raises(ModelError, match=message):
        generator_on(adapter, architecture, kind="server", url=server.url).segments(requests)


def test_merged_weights_read_reflection_tokens_in_a_text_prompt_and_overwrite_nothing(server, adapter):
    assert server.weights.tokenizer.tokenize("[Retrieval]<paragraph>") == ["[Retrieval]", "<paragraph>"]
    with pytest.raises(RunError, match="no empty folder"):
        write_merged(adapter, adapter)


def test_vllm_is_asked_for_each_missing_token(agrees, monkeypatch):
    """vLLM needs CUDA. Its stand-in has the documented interface, over the real merged weights."""

    def sampling(*, temperature, max_tokens, logprobs, detokenize, logit_bias=None, allowed_token_ids=()):
        assert len(logit_bias or ()) <= 1024
        return max_tokens, {**(logit_bias or {}), **dict.fromkeys(allowed_token_ids, 1e9)}, logprobs

    def llm(*, model, logprobs_mode, max_model_len, **_):
        assert max_model_len == -1  # the longest that fits
        weights = Weights(model)

        def complete(prompt, params):
            ids, tops = zip(
                *weights.write(prompt["prompt_token_ids"], *params, raw=logprobs_mode == "raw_logprobs"), strict=True
            )
            logs = [{token: SimpleNamespace(logprob=score) for token, score in each.items()} for each in tops]
            return SimpleNamespace(outputs=[SimpleNamespace(token_ids=ids, logprobs=logs)])

        return SimpleNamespace(generate=lambda prompts, params, use_tqdm: list(map(complete, prompts, params)))

    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(LLM=llm, SamplingParams=sampling))
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if "VLLM" not in name})
    agrees(kind="vllm")
    assert (os.environ["VLLM_LOGGING_STREAM"], os.environ["VLLM_NO_USAGE_STATS"]) == ("ext://sys.stderr", "1")


def test_vllm_takes_its_gpus_from_the_chosen_one_on(monkeypatch, tmp_path):
    given = {}
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(LLM=given.update))
    VllmCompleter(tmp_path, EngineSettings(options={"tensor_parallel_size": 2}), "float16", 2)
    assert (given["device_ids"], given["dtype"]) == ([2, 3], "float16")


def test_more_control_tokens_than_an_engine_can_ban_change_no_answer(server, agrees, monkeypatch):
    monkeypatch.setattr("selfrag.inference.remote.MAX_BANNED", 12)
    server.kind = "raw"
    agrees(kind="server", url=server.url)


def test_an_engine_that_cannot_serve_is_named_before_any_training(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    for family, message in (("t5", "runs decoder-only models"), ("llama", r'pip install "\.\[vllm\]"')):
        with pytest.raises(SettingsError, match=message):
            check_engine(Settings(generator={"model": tiny[family]}, engine={"kind": "vllm"}))


@pytest.fixture
def llama_cpp(adapter, llama_server, tmp_path):
    write_merged(adapter, tmp_path / "merged", gguf=True)
    with llama_server(tmp_path / "merged" / "model.gguf") as url:
        yield url


def test_llama_cpp_writes_and_grades_as_this_process_does(llama_cpp, agrees):
    agrees(0.01, kind="server", url=llama_cpp)
