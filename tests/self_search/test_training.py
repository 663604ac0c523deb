import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file

import selfrag
from selfrag.models.loading import load_model
from selfrag.settings.schema import Settings
from selfrag.tokens import PROMPT_CLOSE, PROMPT_OPEN
from selfrag.training import grpo
from selfrag.training.rollouts import Rollouts

ADAPTER = "self_search/adapter_model.safetensors"


@pytest.fixture
def again(equipped, tmp_path):
    def run(name, **changes):
        out = tmp_path / name
        if not out.exists():
            shutil.copytree(equipped[1].path, out)
        settings = equipped[2] | {f"self_search.{key}": value for key, value in changes.items()}
        return selfrag.adapt(equipped[0], out=out, profile="laptop", until="self_search", settings=settings)

    return run


def test_the_stage_reports_each_part_before_and_after_grpo_and_keeps_no_pickle(equipped):
    run = equipped[1]
    assert run.ran[5:8] == ("generator", "self_search", "tune")
    dev = run.metrics["self_search"]["dev"]
    assert set(dev) == {"reward", "format", "length", "rules", "correctness", "well_formed"}
    assert set(dev["reward"]) == {"warm_start", "grpo", "gain"}
    assert "self_search/rewards.png" in (run.path / "README.md").read_text("utf-8")
    assert {path.suffix for path in (run.path / "self_search").rglob("*")} == {"", ".json", ".png", ".safetensors"}


def test_grpo_resumes_to_the_same_weights_and_keeps_the_warm_start(again, equipped, monkeypatch, capsys):
    """An untrained model earns the same for every rollout, so the reward here is one that it can follow."""
    calls, fail_at = [], [0]

    def by_length(question, steps, correctness, verify):
        calls.append(question)
        if len(calls) == fail_at[0]:
            raise KeyboardInterrupt
        return grpo.Parts(len(steps.answer) / 100, 0.0, 0.0, 0.0, 0.0)

    monkeypatch.setattr(grpo, "reward_parts", by_length)
    monkeypatch.setattr("selfrag.training.warm_start.warm_start", None)
    whole = again("whole", steps=3)
    fail_at[0] = len(calls) + 25
    with pytest.raises(KeyboardInterrupt):
        again("killed", steps=3)
    resumed = again("killed", steps=3)
    assert "resuming after step 1" in capsys.readouterr().err and resumed.ran == ("self_search",)
    ours, theirs = load_file(resumed.path / ADAPTER), load_file(whole.path / ADAPTER)
    torch.testing.assert_close(ours, theirs)
    warm = load_file(whole.path / "self_search/warm/adapter_model.safetensors")
    assert any(not torch.equal(warm[name], theirs[name]) for name in warm)
    assert len(json.loads((resumed.path / "self_search/done.json").read_text())["steps"]) == 3


def test_rollouts_follow_the_adapter_as_it_changes(tiny):
    """So cold that a sample is what stock greedy decoding writes."""
    torch.manual_seed(0)
    config = LoraConfig("CAUSAL_LM", r=4, target_modules="all-linear")
    policy = get_peft_model(load_model(tiny["llama"], "AutoModelForCausalLM", "cpu"), config).eval()
    own, seen = {"model": tiny["llama"], "temperature": 1e-6, "max_new_tokens": 8}, []
    rollouts = Rollouts(policy, Settings(self_search=own))
    for _ in range(3):
        for name, weight in policy.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(weight, std=0.2)
        found = rollouts([f"{PROMPT_OPEN}What causes cholera?{PROMPT_CLOSE}"])
        (prompt,), (written,) = found["prompt_ids"], found["completion_ids"]
        stock = policy.generate(input_ids=torch.tensor([prompt]), max_new_tokens=len(written), do_sample=False)
        assert stock[0].tolist() == prompt + written and written not in seen
        seen.append(written)


@pytest.mark.parametrize("sampler", [Rollouts, lambda *_: None], ids=["ours, as on a CPU", "TRL's, as on a GPU"])
def test_grpo_raises_a_reward_that_can_be_learnt(sampler, again, monkeypatch):
    def by_letter(question, steps, correctness, verify):
        return grpo.Parts(steps.answer.count("a") / max(len(steps.answer), 1), 0.0, 0.0, 0.0, 0.0)

    monkeypatch.setattr(grpo, "reward_parts", by_letter)
    monkeypatch.setattr(grpo, "Rollouts", sampler)
    run = again("run", steps=20, rollouts=16, prompts=1, rl_learning_rate=0.02, temperature=0.02)
    rewards = [step["reward"] for step in json.loads((run.path / "self_search/done.json").read_text())["steps"]]
    assert sum(rewards[-4:]) > 1.5 * sum(rewards[:4])


@pytest.mark.slow
def test_it_trains_under_accelerate(equipped, tmp_path):
    out = shutil.copytree(equipped[1].path, tmp_path / "run")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        Path(sys.executable).with_name("accelerate"),
        "launch",
        "--multi_gpu",
        "--num_processes=2",
        f"--main_process_port={port}",
    ]
    changes = [f"--set={key}={value}" for key, value in (equipped[2] | {"self_search.rank": 2}).items()]
    run = ["-m", "selfrag", "run", equipped[0], "--out", out, "--profile=laptop", "--until=self_search", *changes]
    done = subprocess.run([*launch, *run], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("dev reward") == 1 and min(next(iter(load_file(out / ADAPTER).values())).shape) == 2


def test_a_model_of_the_wrong_kind_and_a_stage_that_is_off_are_refused_at_once(again, tiny, cli, finished):
    with pytest.raises(selfrag.SelfRAGError, match="decoder-only"):
        again("run", model=tiny["t5"])
    assert "self_search.enabled=true" in cli("run", finished[0], "--until", "self_search", code=2)
