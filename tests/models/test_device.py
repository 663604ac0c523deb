import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from selfrag.models.device import flush_denormals, pick_device, resolve_precision
from selfrag.settings.cards import GIB, usable_card
from selfrag.settings.profiles import default_profile
from selfrag.settings.schema import Settings
from selfrag.training.grpo import _arguments


@pytest.fixture
def card(monkeypatch):
    """Has torch report a CUDA card of that memory, in GiB, and compute capability."""

    def insert(memory, major, minor, host=64):
        properties = SimpleNamespace(name="card", total_memory=memory * GIB, major=major, minor=minor)
        monkeypatch.setattr("shutil.which", lambda name: name)
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=host * GIB))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda *_: properties)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: major >= 8)
        usable_card.cache_clear()

    yield insert
    usable_card.cache_clear()


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        pytest.param((79, 9, 0), ("gpu", "cuda", "bfloat16"), id="H100"),
        pytest.param((14.6, 7, 5), ("gpu", "cuda", "float16"), id="T4"),
        pytest.param((14.6, 7, 5, 12), ("laptop", "cuda", "float16"), id="T4 beside little main memory"),
        pytest.param((7.6, 8, 9), ("laptop", "cuda", "bfloat16"), id="RTX 4060"),
        pytest.param((2, 7, 5), ("laptop", "cpu"), id="MX550"),
        pytest.param((24, 6, 1), ("laptop", "cpu"), id="P40, for which torch has no kernels"),
    ],
)
def test_the_card_decides_the_profile_the_device_and_the_precision(card, machine, expected):
    card(*machine)
    assert (default_profile(), pick_device("auto").type, resolve_precision("auto", "auto"))[: len(expected)] == expected


def test_a_family_that_overflows_float16_gets_it_only_on_request(card):
    card(14.6, 7, 5)
    assert resolve_precision("auto", "auto", ["bert", "t5"]) == "float32"
    assert resolve_precision("float16", "auto", ["t5"]) == "float16"


def test_grpo_trains_on_one_gpu_and_on_the_one_that_was_chosen(monkeypatch, tmp_path):
    arguments = _arguments(Settings(device="cpu", training={"precision": "float32"}), tmp_path, [1.0])
    monkeypatch.setattr(arguments, "_n_gpu", 4)  # as transformers records it with four GPUs and no launcher
    monkeypatch.setattr(arguments, "cuda_index", 2)
    assert (arguments.n_gpu, arguments.device) == (1, torch.device("cuda:2"))


def test_the_callers_arithmetic_is_left_as_it_was():
    with flush_denormals():
        with flush_denormals():
            inside = sys.float_info.min / 2
        assert sys.float_info.min / 2 == inside
    assert sys.float_info.min / 2 > 0


def test_a_run_with_nothing_to_do_imports_no_torch_for_its_device_or_its_processes():
    code = "import sys, selfrag.models.device, selfrag.training.distributed; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
