import pytest
import torch

from selfrag.inference import local, packed
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.inference.local import LocalEngine
from selfrag.inference.plain import reply
from selfrag.inference.prefix_cache import PrefixCache
from selfrag.models.backbone import Backbone
from selfrag.models.device import has_bfloat16
from selfrag.models.packed_forward import packed_network
from selfrag.settings.schema import EngineSettings


def engine_of(name, limit=6, **settings):
    backbone = Backbone.load(name, "cpu", 128, limit)
    backbone.add_reflection_tokens()
    return backbone, LocalEngine(backbone, EngineSettings(**{"precision": "float32"} | settings), "cpu")


@pytest.mark.parametrize("kind", ["t5", "flan", "llama", "mistral", "qwen2", "qwen3", "granite"])
def test_packed_sequences_give_what_the_padded_pass_gives(kind, architecture, requests, assert_alike, monkeypatch):
    monkeypatch.setattr(packed, "PREFILL_TOKENS", 60)
    monkeypatch.setattr(packed, "CACHE_GROWTH", 2)
    backbone, engine = engine_of(architecture(kind))
    assert packed_network(backbone.model)
    monkeypatch.setattr(local, "packed_network", lambda _: None)
    ours, padded = (
        ReflectiveGenerator(engine),
        ReflectiveGenerator(LocalEngine(backbone, EngineSettings(precision="float32"), "cpu")),
    )
    assert ours.gates(["What do owls hunt?"])[0] == pytest.approx(padded.gates(["What do owls hunt?"])[0], abs=1e-4)
    expected = padded.segments(requests)
    for _ in ("reading its prompts", "remembering them"):
        assert_alike(ours.segments(requests), expected)


@pytest.mark.parametrize("kind", ["flan", "llama", "sliding", "gpt2"])
def test_a_batch_gives_what_each_row_gives_alone(kind, architecture, requests, assert_alike):
    backbone, engine = engine_of(architecture(kind))
    assert (packed_network(backbone.model) is None) == (kind in ("sliding", "gpt2"))
    alone = ReflectiveGenerator(LocalEngine(backbone, EngineSettings(precision="float32", rows=1, cache_mb=1), "cpu"))
    batched = ReflectiveGenerator(engine).segments(requests)
    assert_alike(batched, alone.segments(requests), 1e-4)
    assert [sum(candidate.utility) for candidate in batched] == pytest.approx([1] * len(requests))
    closed = ReflectiveGenerator(engine, ["yes", "no", "not known"]).segments(requests)
    assert {candidate.step.text for candidate in closed} <= {"yes", "no", "not known"}


@pytest.mark.parametrize("kind", ["flan", "llama"])
def test_bfloat16_moves_the_gate_a_little(kind, architecture):
    engines = (engine_of(architecture(kind), precision=precision)[1] for precision in ("float32", "bfloat16"))
    exact, quick = (ReflectiveGenerator(engine).gates(["Why?"])[0] for engine in engines)
    assert exact != quick == pytest.approx(exact, abs=0.1)


def test_a_questions_candidates_reuse_the_kv_cache_of_its_prompt(architecture, requests):
    backbone, engine = engine_of(architecture("llama"))
    generator, read = ReflectiveGenerator(engine), []
    generator.gates([requests[0].instruction])
    backbone.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(len(ids[0])))
    generator.segments(requests[:1])
    assert read[0] == len(engine.layout.prompt(requests[0])) - len(engine.layout.opening(requests[0].instruction))


def test_the_prefix_cache_evicts_its_oldest_sequence():
    prefixes = PrefixCache(5, torch.clone)
    for ids in ((1, 2, 3), (4, 5, 6)):
        prefixes.add(ids, torch.zeros(1, 9, 1, 1))
    assert [prefixes.longest(ids).shape[1] for ids in ((1, 2, 3), (4, 5, 7))] == [0, 2]


@pytest.mark.parametrize("name", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_speculative_decoding_saves_steps_and_writes_what_generate_does(name, monkeypatch):
    backbone = Backbone.load(name, "cpu", 128, 16)
    texts = ["Old owls hunt small mice in the long grass at night.", "Forms are due on the first Monday in May."]
    prompts, expected, steps = [f"Repeat this sentence exactly: {text}" for text in texts], [], []
    backbone.model.get_output_embeddings().register_forward_hook(lambda *_: steps.append(1))
    for prompt in map(backbone.layout.plain, prompts):
        made = backbone.model.generate(torch.tensor([prompt.source or prompt.target]), max_new_tokens=16)[0]
        expected.append(backbone.codec.tokenizer.decode(made[len(prompt.target) :], skip_special_tokens=True).strip())
    one_by_one = len(steps)
    engine = LocalEngine(backbone, EngineSettings(precision="float32"), "cpu")
    fast = reply(engine, prompts, (), "")
    assert [answer.text for answer in fast] == expected
    assert len(steps) - one_by_one < 0.4 * one_by_one
    monkeypatch.setattr("selfrag.inference.rows.MAX_DRAFT_TOKENS", 0)
    slow = reply(engine, prompts, (), "")
    assert [answer.text for answer in slow] == expected
    assert [answer.probability for answer in fast] == pytest.approx([answer.probability for answer in slow], abs=1e-4)


def test_our_engine_answers_as_transformers_does():
    backbone = Backbone.load("google/flan-t5-small", "cpu", 128, 16)
    prompts = [
        "Owls hunt mice at night. What do owls hunt?",
        "Translate to German: The old house is very small.",
        "2+2?",
    ]
    tokenizer = backbone.codec.tokenizer
    made = [backbone.model.generate(**tokenizer(p, return_tensors="pt"), max_new_tokens=16)[0] for p in prompts]
    answer = reply(LocalEngine(backbone, EngineSettings(precision="float32"), "cpu"), prompts, (), "")
    assert [r.text for r in answer] == tokenizer.batch_decode(made, skip_special_tokens=True)


@pytest.mark.parametrize("patched", [True, False])
def test_t5_takes_bfloat16_products_by_default_and_keeps_its_grades(patched, architecture, requests, monkeypatch):
    monkeypatch.setattr(local, "has_bfloat16", lambda _: True)
    if not (patched and has_bfloat16(torch.device("cpu"))):
        monkeypatch.setattr(local, "pack_weights", lambda _: None)
    (_, exact), (backbone, quick) = (engine_of(architecture("flan"), precision=each) for each in ("float32", "int8"))
    assert backbone.model.lm_head.weight.dtype == torch.bfloat16
    asked = [request for request in requests if request.passage]
    grades = [ReflectiveGenerator(engine).grades(asked, ["Owls hunt mice."] * len(asked)) for engine in (exact, quick)]
    flat = [[p for pair in each for group in pair for p in group] for each in grades]
    assert flat[1] == pytest.approx(flat[0], abs=0.03) and flat[1] != flat[0]
