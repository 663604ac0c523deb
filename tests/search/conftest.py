import os
import runpy
import uuid
from pathlib import Path

import httpx
import pytest

from selfrag.domain.plugin import Domain
from selfrag.search.backends import open_index
from selfrag.search.elastic import connection

HERE = Path(__file__).parent
POSES = {"opensearch": None, "elasticsearch-8-client": "8.19.0", "elasticsearch-9-client": "9.1.0"}
VOCABULARY = "apple banana cherry river mountain ocean engine wheel brake violin piano drum"


@pytest.fixture(scope="session")
def opensearch_url():
    """A live OpenSearch: started from SELFRAG_TEST_OPENSEARCH, or already up at SELFRAG_TEST_OPENSEARCH_URL."""
    if url := os.environ.get("SELFRAG_TEST_OPENSEARCH_URL"):
        yield url
        return
    if not (prefix := os.environ.get("SELFRAG_TEST_OPENSEARCH")):
        pytest.skip("no OpenSearch: set SELFRAG_TEST_OPENSEARCH to what scripts/install-server.sh opensearch prints")
    with runpy.run_path(HERE / "opensearch_server.py")["running"](prefix) as url:
        yield url


@pytest.fixture
def admin(opensearch_url):
    with httpx.Client(base_url=opensearch_url, timeout=60, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
def front(opensearch_url, monkeypatch):
    """Starts proxies in front of OpenSearch."""
    monkeypatch.setattr(connection, "RETRY_WAITS", (0, 0, 0, 0))
    for name in ("API_KEY", "USER", "PASSWORD"):
        monkeypatch.delenv(f"SELFRAG_SEARCH_{name}", raising=False)
    started = []

    def start(version=None, **options):
        started.append(runpy.run_path(HERE / "front_server.py")["Front"](opensearch_url, version, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture(params=["embedded", *POSES, "elasticsearch"])
def url(request):
    """``index.url`` for each back end."""
    if request.param == "embedded":
        return ""
    if request.param == "elasticsearch":
        return os.environ.get("SELFRAG_TEST_ELASTICSEARCH_URL") or pytest.skip("set SELFRAG_TEST_ELASTICSEARCH_URL")
    if request.param == "opensearch":
        return request.getfixturevalue("opensearch_url")
    return request.getfixturevalue("front")(POSES[request.param]).url


@pytest.fixture
def make_task(tmp_path):
    def make(overrides, plugin=""):
        folder = tmp_path / "domain"
        folder.mkdir(exist_ok=True)
        (folder / "domain.toml").write_text('name = "t"\n[data.main]\ndocuments = "docs"\n', encoding="utf-8")
        (folder / "plugin.py").write_text(plugin, encoding="utf-8")
        return Domain.read(folder).task(profile="laptop", overrides={"device": "cpu", **overrides})

    return make


@pytest.fixture
def index_name():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def make_index(make_task, tmp_path, index_name):
    """Opens this test's index with the given index settings, and removes it from any server afterwards."""
    opened = []

    def make(url="", folder="index", **settings):
        if ca_certs := os.environ.get("SELFRAG_TEST_ELASTICSEARCH_CA"):
            settings.setdefault("ca_certs", ca_certs)
        task = make_task({"index": {"url": url, **settings}})
        opened.append((task, open_index(task, tmp_path / folder, name=f"{index_name}-{folder}")))
        return opened[-1][1]

    yield make
    for task, index in opened:
        index.close()
        if task.settings.index.url == os.environ.get("SELFRAG_TEST_ELASTICSEARCH_URL"):
            server = connection.Connection(task.settings.index)
            server.call("DELETE", f"/{index.alias}.a,{index.alias}.b?ignore_unavailable=true")
            server.close()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A real, untrained BERT whose vectors mostly reflect which words a text has."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("encoder")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *VOCABULARY.split()]
    BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    model = BertModel(BertConfig(vocab_size=len(words), max_position_embeddings=64, **sizes))
    model.embeddings.word_embeddings.weight.data[5:] *= 20
    model.save_pretrained(folder)
    return str(folder)
