import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import httpx
import pytest
from matplotlib.figure import Figure

import selfrag
from selfrag.cli.main import main
from selfrag.domain.discovery import bundled_root

MIRROR = Path(os.environ.get("SELFRAG_MIRROR") or Path(__file__).parents[2] / "shared" / "mirror").resolve()
RENDER = Figure.draw
TOML = """name = "clinic"
[card]
title = "A <script>alert(1)</script> {{ 7*7 }} 병원"
limits = ["Not | medical *advice*."]
[data.own]
documents = "documents"
questions = "questions.jsonl"
"""


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SELFRAG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _blank_plots():
    """Rendering takes a fifth of a tiny run. Plots are still built and saved, and within ``rendering()`` rendered."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "draw", lambda *_: None)
        yield


@pytest.fixture(scope="session")
def rendering():
    return partial(mock.patch.object, Figure, "draw", RENDER)


@pytest.fixture
def mirror(monkeypatch):
    """The real data sets, where a local copy of them exists."""
    if not MIRROR.is_dir():
        pytest.skip("no mirror of the real data sets: set SELFRAG_MIRROR")
    monkeypatch.setenv("SELFRAG_MIRROR", str(MIRROR))
    return MIRROR


@pytest.fixture(scope="session")
def small_tokenizer(tmp_path_factory):
    """The folder of SmolLM2's tokenizer, learnt anew with 4,096 tokens: the whole one takes a second to load."""
    from selfrag.models.loading import load_tokenizer

    root, folder = Path(__file__).parents[1], tmp_path_factory.mktemp("tokenizer")
    paths = sorted([*root.glob("corpora/*/starter/documents/*"), *root.glob("domains/*/prompts/*")])
    texts = [path.read_text(encoding="utf-8") for path in paths]
    load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct").train_new_from_iterator(texts, 4096).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, small_tokenizer):
    """Folders of real, untrained models of each kind, with tokenizers of the pretrained ones' kinds."""
    import torch
    import transformers as hf

    from selfrag.models.loading import load_tokenizer

    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    t5 = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    nli = dict(enumerate(["contradiction", "entailment", "neutral"]))
    flan, smol, bert = "google/flan-t5-small", small_tokenizer, "cross-encoder/ms-marco-MiniLM-L6-v2"
    kinds = {
        "t5": (hf.T5ForConditionalGeneration, hf.T5Config(vocab_size=32128, **t5), flan),
        "t5-tied": (hf.T5ForConditionalGeneration, hf.T5Config(vocab_size=32100, **t5), flan),
        "llama": (hf.LlamaForCausalLM, hf.LlamaConfig(vocab_size=4096, tie_word_embeddings=False, **small), smol),
        "llama-tied": (hf.LlamaForCausalLM, hf.LlamaConfig(vocab_size=4096, tie_word_embeddings=True, **small), smol),
        "reranker": (hf.BertForSequenceClassification, hf.BertConfig(num_labels=1, **small), bert),
        "nli": (hf.BertForSequenceClassification, hf.BertConfig(id2label=nli, **small), bert),
    }
    folders = {}
    for name, (architecture, config, tokenizer) in kinds.items():
        torch.manual_seed(0)
        model = architecture(config)
        if name == "t5":
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
            model.config.tie_word_embeddings = False
        folders[name] = str(tmp_path_factory.mktemp(name))
        model.save_pretrained(folders[name])
        load_tokenizer(tokenizer).save_pretrained(folders[name])
    return folders


@pytest.fixture(scope="session")
def quick(tiny):
    """Settings under which every stage runs in seconds."""
    return {
        "generator.model": tiny["t5"],
        "reflection.enabled": False,
        "tune.wrong_cost": 0,
        "eval.rag_k": [1, 2, 3],
        "eval.setup_questions": 0,
        "decoding.grounded": False,
        "critic.model": tiny["reranker"],
        "critic.support_model": tiny["nli"],
        "teacher.reranker": tiny["reranker"],
        "teacher.nli": tiny["nli"],
        "search.reranker": "",
        "search.adapt": "never",
        "listwise.weight": 0.0,
        "critic.learning_rate": 0.02,
        "generator.min_steps": 0,
        "generator.epochs": 1,
        "generator.learning_rate": 0.01,
        "training.precision": "float32",
        "engine.precision": "float32",
        "decoding.max_new_tokens": 4,
        "decoding.depth": 2,
        "decoding.threshold": 0.0,
        "eval.max_new_tokens": 4,
        "eval.judged": 0,
        "tune.trials": 8,
        "tune.judged": 0,
    }


@pytest.fixture(scope="session")
def make_domain():
    def make(folder, plugin="def normalise_answer(text):\n    return text\n"):
        shutil.copytree(bundled_root() / "corpora" / "biomedical" / "starter", folder)
        (folder / "domain.toml").write_text(TOML, encoding="utf-8")
        (folder / "plugin.py").write_text(plugin, encoding="utf-8")
        return folder

    return make


@pytest.fixture(scope="session")
def finished(make_domain, quick, tmp_path_factory):
    """A domain's folder, and a finished run of it that no test changes."""
    root = tmp_path_factory.mktemp("finished")
    domain = make_domain(root / "clinic")
    return domain, selfrag.adapt(domain, out=root / "run", profile="laptop", settings=quick)


@pytest.fixture
def copied(finished, tmp_path):
    """The same, moved to where a test may change both."""
    return shutil.copytree(finished[0], tmp_path / "clinic"), shutil.copytree(finished[1].path, tmp_path / "run")


@pytest.fixture(scope="session")
def reseal():
    """Records the new hashes of a stage's folder that a test has edited, which would otherwise count as damaged."""
    from selfrag.files import file_sha256, read_json, write_json
    from selfrag.run.integrity import file_hashes

    def seal(stage):
        if (summary := stage / "corpus.json").is_file():
            write_json(summary, read_json(summary) | {"questions_digest": file_sha256(stage / "questions.jsonl")[:16]})
        write_json(stage / "stage.json", read_json(stage / "stage.json") | {"files": file_hashes(stage)})

    return seal


@pytest.fixture
def no_model_loads(monkeypatch):
    """A context in which loading any model's weights fails, whoever asks for them."""
    from transformers import PreTrainedModel

    def refuse(*arguments, **_):
        raise AssertionError(f"A model was loaded: {arguments}")

    @contextmanager
    def forbidding():
        with monkeypatch.context() as patch:
            patch.setattr(PreTrainedModel, "from_pretrained", refuse)
            yield

    return forbidding


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["selfrag", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return err if code else out

    return call


class ChatHandler(BaseHTTPRequestHandler):
    """Sends the server's queued (status, text, headers), and after those its ``reply`` to each request's body.

    That gives a message's text, a whole choice, or again a (status, text).
    """

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers, body))
        reply = self.server.queue.pop(0) if self.server.queue else self.server.reply(body)
        if not isinstance(reply, tuple):
            reply = 200, json.dumps({"choices": [{"message": {"content": reply}} if isinstance(reply, str) else reply]})
        self.send_response(reply[0])
        for header in reply[2:]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply[1].encode())

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def chat_server(monkeypatch, tmp_path):
    """A scripted chat API, and an empty cache of replies. At first it echoes each prompt in capitals."""
    monkeypatch.setattr("selfrag.models.endpoint.BACK_OFF_SECONDS", (0.01, 0.01))
    monkeypatch.setattr("selfrag.models.chat_cache.cache_dir", lambda: tmp_path / "replies")
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatHandler) as server:
        server.socket.listen(64)
        server.seen, server.queue, server.reply = [], [], lambda body: body["messages"][-1]["content"].upper()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def llama_server(tmp_path):
    """Starts llama.cpp on a GGUF file, and gives its URL."""
    if not (prefix := os.environ.get("SELFRAG_TEST_LLAMA")):
        pytest.skip("no llama.cpp: set SELFRAG_TEST_LLAMA to what scripts/install-server.sh llama prints")

    @contextmanager
    def start(model):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [Path(prefix, "bin", "llama-server"), "-m", model, "--port", str(port)]
        options = ["--host", "127.0.0.1", "-t", "1", "-c", "2048", "-ctk", "f32", "-ctv", "f32", "-fa", "off"]
        with (
            (tmp_path / "log").open("w") as log,
            subprocess.Popen([*command, *options], stdout=log, stderr=log) as process,
        ):
            try:
                for _ in range(600):
                    assert process.poll() is None, (tmp_path / "log").read_text(errors="replace")[-2000:]
                    with suppress(httpx.TransportError):
                        if httpx.get(f"http://127.0.0.1:{port}/health").is_success:
                            break
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.kill()

    return start


@pytest.fixture(scope="session")
def equipped(make_domain, quick, tiny, tmp_path_factory):
    """A domain with facts, and a finished run of it that no test changes: decoder-only, with self-search."""
    root = tmp_path_factory.mktemp("equipped")
    domain = make_domain(root / "clinic")
    facts = ["Cholera is caused by the bacterium Vibrio cholerae.", "Dengue is spread by Aedes mosquitoes."]
    (domain / "facts.jsonl").write_text("\n".join(json.dumps({"text": text, "source": "WHO"}) for text in facts))
    recall = {"enabled": True, "model": tiny["llama"], "epochs": 1, "min_steps": 0, "questions": 8, "steps": 2}
    recall |= {"max_new_tokens": 8, "rollouts": 2}
    settings = quick | {"generator.model": tiny["llama-tied"], "facts.nli": tiny["nli"], "teacher.rows": 30}
    settings |= {f"self_search.{key}": value for key, value in recall.items()}
    settings |= {"strategies.questions": 4, "strategies.router_questions": 6, "eval.timed": 2, "eval.rag_k": [1]}
    return domain, selfrag.adapt(domain, out=root / "run", profile="laptop", settings=settings), settings
