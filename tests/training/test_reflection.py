import random

import pytest
import torch

from selfrag import tokens
from selfrag.inference.chat_generator import ChatGenerator, write_answers
from selfrag.inference.local import LocalEngine
from selfrag.labeling.gate_data.everyday import everyday_questions
from selfrag.labeling.gate_data.no_retrieval import no_retrieval_requests
from selfrag.metrics import auc
from selfrag.models.adapter import load_adapted
from selfrag.models.backbone import Backbone
from selfrag.models.chat_format import ChatPrompts
from selfrag.records import Passage
from selfrag.segments import Annotated, Request, Step
from selfrag.settings.schema import AnswerSettings, EngineSettings, Settings
from selfrag.training.linear_probe import fit_probe
from selfrag.training.reflection import train_reflection

THINGS = ["locker", "ticket", "shelf", "lesson", "helmet", "towel", "badge", "pass", "book", "lamp", "bike", "map"]


def asked(thing, about):
    passage = Passage(about, "d", "Prices", f"A {about} costs {THINGS.index(about) + 3} euros.")
    return Request(f"What does a {thing} cost?", (), tokens.RETRIEVAL, passage)


def rows_of(requests, texts):
    rows = []
    for request, text in zip(requests, texts, strict=True):
        right = request.passage.id in request.instruction
        labels = (tokens.RELEVANT, tokens.FULLY) if right else (tokens.IRRELEVANT, tokens.NO_SUPPORT)
        step = Step(tokens.RETRIEVAL, text, request.passage, *labels)
        rows.append(Annotated("", request.instruction, (step,), tokens.UTILITY[4 * right]))
    return rows


def gates(texts, mode):
    return [Annotated("", text, (Step(mode, ""),)) for text in texts]


@pytest.mark.slow
def test_a_real_instruct_model_learns_the_gate_and_its_grades_and_still_writes_as_its_base(tmp_path):
    name, rng = "HuggingFaceTB/SmolLM2-135M-Instruct", random.Random(0)
    requests = [asked(thing, about) for n, thing in enumerate(THINGS) for about in (thing, THINGS[n - 1])]
    base = Backbone.load(name, "cpu", 128, 12)
    base.chat = ChatPrompts.for_answers(AnswerSettings())
    texts = write_answers(LocalEngine(base, EngineSettings(precision="float32"), "cpu"), (), requests)
    idle, searching = no_retrieval_requests(48, rng), everyday_questions(48, rng)
    rows = rows_of(requests[:16], texts[:16]) + gates(idle[:36], tokens.NO_RETRIEVAL)
    rows += gates(searching[:36], tokens.RETRIEVAL)
    settings = Settings(generator={"model": name}, decoding={"max_new_tokens": 12}, training={"precision": "float32"})
    report = train_reflection(rows, settings, tmp_path)
    backbone = load_adapted(tmp_path, 12)
    generator = ChatGenerator(LocalEngine(backbone, EngineSettings(precision="float32"), "cpu"), backbone.layout)
    unseen = generator.segments(requests[16:])
    assert report.text_kept > 95
    assert sum(candidate.step.text == text for candidate, text in zip(unseen, texts[16:], strict=True)) >= 7
    searches = [gate[1] for gate in generator.gates(idle[36:] + searching[36:])]
    assert auc(searches, [False] * 12 + [True] * 12) > 0.9
    assert auc([candidate.relevance[1] for candidate in unseen], [True, False] * 4) > 0.8


@pytest.mark.parametrize("kind", ["llama", "llama-tied"])
def test_cached_lower_layers_train_what_the_models_own_pass_trains(kind, tiny, tmp_path):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(tiny[kind], num_hidden_layers=3, initializer_range=0.2)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "base")
    AutoTokenizer.from_pretrained(tiny[kind]).save_pretrained(tmp_path / "base")
    requests = [asked(thing, about) for thing in THINGS[:4] for about in THINGS[:2]]
    rows = rows_of(requests, ["It costs 3 euros."] * 8) + gates(["Hi"], tokens.NO_RETRIEVAL)
    reports = []
    for padded in (False, True):
        training = {"precision": "float32", "checkpointing": padded}
        settings = Settings(generator={"model": str(tmp_path / "base")}, reflection={"layers": 1}, training=training)
        reports.append(train_reflection(rows, settings, tmp_path / str(padded)))
    assert reports[0].last_loss == pytest.approx(reports[1].last_loss, rel=0.02)
    before, after = Backbone.load(str(tmp_path / "base"), "cpu", 64, 4), load_adapted(tmp_path / "False", 4)
    layers = zip(before.model.model.layers, after.model.model.layers, strict=True)
    assert [torch.equal(a.self_attn.v_proj.weight, b.self_attn.v_proj.weight) for a, b in layers] == [True, True, False]


def test_a_probe_learns_what_the_states_show_and_leaves_the_prior_where_they_show_nothing():
    torch.manual_seed(0)
    classes, states = torch.arange(400) % 2, 5 + torch.randn(400, 64)
    priors, groups = 2.0 * torch.nn.functional.one_hot((classes + (torch.rand(400) < 0.12)) % 2), torch.arange(200) // 2
    idle = states[200:] @ fit_probe(states[:200], classes[:200], priors[:200], groups).T
    assert (idle[:, 1] - idle[:, 0]).abs().max() < 1
    states[:, 0] += 6 * classes
    logits = states[200:] @ fit_probe(states[:200], classes[:200], torch.zeros(200, 2), groups).T
    assert (logits.argmax(1) == classes[200:]).float().mean() > 0.95


def test_states_that_differ_only_by_rounding_give_a_probe_of_ordinary_size():
    torch.manual_seed(0)
    states = torch.randn(64) + 1e-7 * torch.randn(8, 64)
    rows = fit_probe(states, torch.arange(8) % 2, torch.zeros(8, 2), torch.arange(8))
    assert rows.abs().max() < 1
