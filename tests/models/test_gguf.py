import httpx
import pytest
import torch

from selfrag.errors import ModelError
from selfrag.models.backbone import Backbone
from selfrag.models.export.gguf_file import check_writable, write_gguf
from selfrag.models.loading import load_config, load_tokenizer

QUESTION = "In 2019, didn't 12345 cases of cholera spread\n\nthrough (unclean) water? " * 3


@pytest.mark.parametrize("name", ["granite", "llama3", "qwen2", "qwen3"])
def test_llama_cpp_reads_a_chat_and_scores_it_as_transformers_does(name, miniature, llama_server, tmp_path):
    backbone = Backbone.load(miniature(name), "cpu", 256, 1)
    backbone.add_reflection_tokens()
    check_writable(backbone.model.config, backbone.codec.tokenizer)
    write_gguf(backbone, tmp_path / "model.gguf")
    ids, text = backbone.codec.chat(QUESTION), f"{QUESTION}[Retrieval]"
    with llama_server(tmp_path / "model.gguf") as url, httpx.Client(base_url=url, timeout=60) as client:
        split = client.post("/tokenize", json={"content": text}).json()["tokens"]
        template = client.get("/props").json()["chat_template"]
        word = backbone.codec.encode("water")[0]
        body = {"prompt": ids, "max_tokens": 1, "logprobs": 20, "temperature": 0, "logit_bias": {word: 100}}
        listed = client.post("/v1/completions", json=body).json()["choices"][0]["logprobs"]["content"][0]
    with torch.no_grad():
        expected = backbone.model(torch.tensor([ids])).logits[0, -1].log_softmax(0)
    scores = {each["id"]: each["logprob"] for each in listed["top_logprobs"]}
    assert len(scores) == 20
    assert list(scores.values()) == pytest.approx(expected[list(scores)].tolist(), abs=0.005)
    assert split == [*backbone.codec.encode(QUESTION), backbone.codec.token("[Retrieval]")]
    assert template == backbone.codec.tokenizer.chat_template


@pytest.mark.parametrize(
    ("name", "changes"),
    [("lfm2", {}), ("granite", {"layer_types": ["mamba", "attention"]}), ("granite", {"num_local_experts": 4})],
)
def test_a_model_that_would_be_written_wrongly_is_refused(name, changes, miniature):
    config = load_config(miniature(name))
    config.update(changes)
    with pytest.raises(ModelError, match=r"convert_hf_to_gguf\.py"):
        check_writable(config, load_tokenizer(miniature(name)))
