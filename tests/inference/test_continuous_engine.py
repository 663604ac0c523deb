import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest

from selfrag.inference import continuous
from selfrag.inference.continuous import ContinuousEngine
from selfrag.inference.factory import open_base_engine, open_local_engine
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.inference.local import LocalEngine
from selfrag.inference.protocol import Job
from selfrag.models.backbone import Backbone
from selfrag.models.generator_files import adopt
from selfrag.models.openvino import decoder, decoder_graph, runtime
from selfrag.models.prompt_format import DecoderOnly, Prompt
from selfrag.settings.schema import EngineSettings, Settings


@pytest.fixture
def engines(architecture, monkeypatch):
    """Ours with nothing rounded, so that any difference is a slip, and torch's on the same weights."""
    monkeypatch.setattr(decoder_graph, "quantised", decoder_graph.ops.constant)

    def make(kind, **settings):
        backbone = Backbone.load(architecture(kind), "cpu", 128, 6)
        backbone.add_reflection_tokens()
        for name, weight in backbone.model.named_parameters():
            if "bias" in name or "norm" in name:
                weight.data += np.linspace(-0.3, 0.3, len(weight), dtype=np.float32)
        model = decoder.Decoder(("unrounded", kind), lambda: backbone)
        ours = ContinuousEngine(model, DecoderOnly(model.codec, 128, 6, model.window), EngineSettings(**settings))
        return ours, LocalEngine(backbone, EngineSettings(precision="float32"), "cpu")

    return make


def greedy(count, scores, then=lambda _: None):
    ids = []
    for _ in range(count):
        then(len(ids))
        ids.append(scores.best_word())
        scores = yield ids[-1]
    return ids


def jobs(*lengths, count=5):
    """Their prompts repeat themselves, so that tokens are drafted."""
    return [
        Job(Prompt((), tuple(100 + (i % 7) * n for i in range(n))), partial(greedy, count + n % 4)) for n in lengths
    ]


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "granite"])
def test_the_graph_gives_what_torch_gives(kind, engines, architecture, requests, assert_alike, monkeypatch):
    monkeypatch.setattr(continuous, "PREFILL_PAIRS", 60)
    monkeypatch.setattr(continuous, "MIN_PIECE", 25)
    monkeypatch.setattr(decoder, "SLOT_GROWTH", 2)
    assert decoder.is_convertible(architecture(kind))
    ours, reference = map(ReflectiveGenerator, engines(kind))
    expected = reference.segments(requests)
    for _ in ("reading its prompts", "remembering them"):
        assert_alike(ours.segments(requests), expected)


def test_more_jobs_than_slots_from_many_threads_each_get_their_own_result(engines):
    ours, reference = engines("llama", rows=3)
    work = [jobs(*range(first, 40, 9), count=30) for first in range(1, 9)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ours.run, work)) == list(map(reference.run, work))


def test_a_job_joins_the_running_batch_and_leaves_before_it_ends(engines):
    engine, started, finished = engines("llama")[0], threading.Event(), []

    def until_the_other_is_back(scores):
        while not finished:
            started.set()
            scores = yield scores.best_word()
        return "long"

    with ThreadPoolExecutor(1) as thread:
        long = thread.submit(engine.run, [Job(Prompt((), (5, 6)), until_the_other_is_back)])
        assert started.wait(60)
        finished += engine.run(jobs(4))
    assert (long.result(), len(finished[0])) == (["long"], 5)


def test_a_fault_fails_its_own_call_and_the_engine_goes_on(engines, monkeypatch):
    ours, reference = engines("llama", rows=2)
    broken = Job(Prompt((), tuple(range(5, 50))), partial(greedy, 5, then=lambda done: 1 / (2 - done)))
    with pytest.raises(ZeroDivisionError):
        ours.run([broken, *jobs(3, 4, 5)])
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(decoder.Slots, "extend", Mock(side_effect=MemoryError))
        ours.run(jobs(3, 4, 5))
    assert ours.run(jobs(3, 9)) == reference.run(jobs(3, 9))


def test_eight_bits_move_the_reflection_probabilities_a_little(architecture, requests, tmp_path):
    adopt(tmp_path, architecture("granite"), 128)
    found = {}
    for precision in ("int8", "float32"):
        engine = open_local_engine(tmp_path, Settings(engine={"precision": precision}, device="cpu"))
        found[type(engine)] = np.array(ReflectiveGenerator(engine).gates([each.instruction for each in requests]))
    assert 0 < np.abs(found[ContinuousEngine] - found[LocalEngine]).max() < 0.02


@pytest.mark.parametrize("kind", ["t5", "sliding", "gpt2"])
def test_any_other_architecture_runs_in_torch(kind, architecture):
    assert isinstance(open_base_engine(Settings(generator={"model": architecture(kind)}, device="cpu")), LocalEngine)


def test_a_converted_model_loads_with_no_torch_and_no_telemetry(architecture, tiny, tmp_path):
    adopt(tmp_path, architecture("llama"), 128)
    script = f"""
import sys, pathlib, selfrag.api
from selfrag.inference.factory import open_local_engine
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.models.pair_models import Reranker
from selfrag.settings.schema import Settings
engine = open_local_engine(pathlib.Path({str(tmp_path)!r}), Settings(device="cpu"))
found = ReflectiveGenerator(engine).gates(["Why?"]), Reranker({tiny["reranker"]!r}, "cpu", "int8").scores([("a", "b")])
"""
    exec(script, converting := {})
    script += "print(found, [name for name in ('torch', 'peft', 'openvino_telemetry') if sys.modules.get(name)])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{converting['found']} []\n"


def test_a_damaged_conversion_is_made_again_and_the_oldest_ones_go(monkeypatch, tmp_path):
    monkeypatch.setenv("SELFRAG_CACHE", str(tmp_path))
    monkeypatch.setattr(runtime, "KEPT_BYTES", 1500)
    made = []

    def get(key):
        return runtime.converted(
            key, lambda folder: made.append(key) or (folder / "model.bin").write_bytes(bytes(1000))
        )

    (get("a") / "model.bin").write_text("wei")
    assert (get("a") / "model.bin").read_bytes() == bytes(1000)
    for key in "bacab":
        get(key)
    assert "".join(made) == "aabcb"


def test_a_pass_that_fails_raises_and_never_gives_the_last_ones_outputs(architecture):
    model = decoder.Decoder("failing", partial(Backbone.load, architecture("llama"), "cpu", 128, 6))
    model.forward([[5, 6]], slots := decoder.Slots.of([model.no_cache]))
    slots.inputs = lambda: [np.zeros((1, 1, 7, 32), np.float32)] * 4
    with pytest.raises(RuntimeError):
        model.forward([[7, 8]], slots)


def test_a_cache_that_cannot_be_written_to_does_not_stop_a_conversion(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SELFRAG_CACHE", str(tmp_path / "file" / "cache"))
    assert (runtime.converted("a", lambda folder: (folder / "model.bin").touch()) / "model.bin").is_file()
