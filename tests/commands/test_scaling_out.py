import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file

import selfrag
from selfrag import tokens
from selfrag.errors import ModelError, RunError
from selfrag.labeling import teachers
from selfrag.models.loading import load_tokenizer

BIN = Path(sys.executable).parent


@pytest.mark.slow
def test_two_processes_reach_the_loss_of_one_and_resume_after_a_kill(finished, quick, tmp_path):
    (domain, alone), out = finished, tmp_path / "run"
    changes = [f"--set={key}={value}" for key, value in (quick | {"device": "cpu"}).items()]
    run = ["-m", "selfrag", "run", domain, "--out", out, "--profile=laptop", "--until=generator", *changes]
    sharded = ["--set=training.parallel=fsdp", "--set=training.checkpointing=true", "--set=training.save_seconds=0"]
    torchrun = [BIN / "torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    with (tmp_path / "log").open("w") as log, psutil.Popen([*torchrun, *run, *sharded], stderr=log) as launcher:
        while not any(out.glob(".generator.*/checkpoint.safetensors")):
            assert launcher.poll() is None, (tmp_path / "log").read_text()
            time.sleep(0.01)
        workers = launcher.children()
        for process in (*workers, launcher):
            process.kill()
    assert len(workers) == 2
    psutil.wait_procs(workers, 5)
    launch = [BIN / "accelerate", "launch", "--multi_gpu", "--num_processes=2", f"--main_process_port={free_port()}"]
    done = subprocess.run([*launch, *run], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (done.stderr.count("resuming after step"), done.stdout.count("The run is in")) == (1, 1)
    run_on_all = selfrag.Run(out).metrics
    for figure in ("steps", "first_loss", "last_loss"):
        assert run_on_all["generator"][figure] == pytest.approx(alone.metrics["generator"][figure], rel=1e-3)
    assert (run_on_all["critic"], run_on_all["annotate"]) == (alone.metrics["critic"], alone.metrics["annotate"])
    for name in ("generator", "critic/support"):
        weights = (load_file(path / name / "adapter_model.safetensors") for path in (out, alone.path))
        torch.testing.assert_close(*weights, atol=5e-3, rtol=0)
    assert not list(out.glob(".*.*"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.mark.slow
def test_the_gpu_profile_runs_every_stage(finished, tiny, tmp_path, monkeypatch):
    """An untrained teacher writes no label, so each of its replies is turned into one."""
    complete = teachers.CachedChat.complete

    def with_labels(chat, prompts, **options):
        replies = complete(chat, prompts, **{**options, "max_tokens": 1})
        groups = [max(tokens.GROUPS.values(), key=lambda names: max(map(prompt.rfind, names))) for prompt in prompts]
        return [names[(len(p) + len(r)) % 2] for names, p, r in zip(groups, prompts, replies, strict=True)]

    monkeypatch.setattr(teachers.CachedChat, "complete", with_labels)
    models = {f"{name}.model": tiny["llama"] for name in ("teacher", "critic", "generator")}
    models |= {"search.reranker": tiny["reranker"], "eval.judge": tiny["nli"]}
    small = {"teacher.rows": 24, "critic.min_steps": 0, "generator.min_steps": 0, "tune.trials": 8, "search.depth": 8}
    small |= {"annotate.questions": 12, "reflection.questions": 8, "tune.questions": 6, "eval.rag_k": [1]}
    short = {"decoding.max_new_tokens": 2, "eval.max_new_tokens": 2, "decoding.depth": 1, "decoding.threshold": 0.0}
    run = selfrag.adapt(finished[0], out=tmp_path, profile="gpu", settings=models | small | short)
    assert (run.ran[-1], run.metrics["generator"]["family"]) == ("card", "decoder-only")
    assert not any(run.metrics["label"]["groups"][name]["from_gold"] for name in ("retrieve", "relevance"))
    assert json.loads((tmp_path / "critic/support/adapter_config.json").read_text())["task_type"] == "CAUSAL_LM"
    model = selfrag.SelfRAG.from_pretrained(run, settings={"decoding.abstain_below": 0, "decoding.forbid": []})
    assert model.ask("What causes cholera?", preset="paper").segments[0].passage


@pytest.fixture
def released(tmp_path):
    """Laid out as selfrag_llama2_7b is: a SentencePiece model, 16 added tokens, and weights in torch's own format."""
    import sentencepiece

    folder, texts = tmp_path / "released", Path(selfrag.load_domain("biomedical").folder).parents[1] / "corpora"
    folder.mkdir()
    lines = [
        line for path in texts.glob("biomedical/starter/documents/*") for line in path.read_text("utf-8").split(".")
    ]
    options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity", "minloglevel": 2}
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=file, vocab_size=900, **options
        )
    added = {name: 900 + index for index, name in enumerate([*tokens.ALL_TOKENS, "<pad>"])}
    special = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
    files = {
        "added_tokens.json": added,
        "special_tokens_map.json": {**special, "additional_special_tokens": tokens.ALL_TOKENS},
        "tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "legacy": False},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    model = hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=916, **sizes)).bfloat16()
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return str(folder)


def test_a_released_checkpoint_answers_from_a_domains_index_with_no_training(released, finished, quick, cli, tmp_path):
    changes = [f"--set={k}={v}" for k, v in (quick | {"generator.model": released, "generator.train": "false"}).items()]
    out = tmp_path / "run"
    said = cli("run", finished[0], "--profile=laptop", "--out", out, *changes)
    assert said.count("nothing to train") == 4
    assert "teacher" not in cli("check", finished[0], "--profile=gpu", *changes)
    assert not list(out.rglob("*.safetensors"))
    assert "with no training on this domain" in (out / "README.md").read_text(encoding="utf-8")
    answer = json.loads(cli("ask", out, "cholera", "--preset=paper", "--json"))
    assert answer["segments"][0]["passage"]["doc"] == "cholera.md"
    with pytest.raises(RunError, match="has no critic"):
        selfrag.Run(out).grade([{"passage": "a", "answer": "b"}])
    assert "convert_hf_to_gguf.py" in cli("merge", out, tmp_path / "gguf", "--gguf", code=2)
    merged = cli("merge", out, tmp_path / "merged").strip()
    assert load_tokenizer(merged).convert_tokens_to_ids(list(tokens.ALL_TOKENS)) == list(range(900, 915))


def test_a_model_with_no_reflection_tokens_cannot_go_untrained(copied, quick):
    with pytest.raises(ModelError, match="lacks the reflection token"):
        selfrag.adapt(copied[0], out=copied[1], profile="laptop", settings=quick | {"generator.train": False})
    assert selfrag.Run(copied[1]).metrics["critic"]
