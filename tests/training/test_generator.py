import pytest
import torch

from selfrag import tokens
from selfrag.domain.settings import GeneratorSettings, Settings
from selfrag.errors import ModelError
from selfrag.models import greedy
from selfrag.models.adapter import GeneratorAdapter, load_adapted
from selfrag.models.backbone import Backbone
from selfrag.models.generator import LocalGenerator
from selfrag.models.plain import reply
from selfrag.models.rollout import Rollout
from selfrag.records import Passage
from selfrag.segments import Annotated, Request, Step
from selfrag.training import loop
from selfrag.training.generator import batch_loss, train_generator

OWLS, TAX = Passage("1", "d", "Owls", "Owls hunt mice at night."), Passage("2", "d", "Tax", "Forms are due in May.")
FIRST = Step(tokens.RETRIEVAL, "mice", OWLS, tokens.RELEVANT, tokens.FULLY)
ROWS = [
    Annotated(
        "1", "What do owls hunt?", (FIRST, Step(tokens.CONTINUE, "at night", OWLS, None, tokens.FULLY)), "[Utility:5]"
    ),
    Annotated("2", "What do owls hunt?", (Step(tokens.RETRIEVAL, "", TAX, tokens.IRRELEVANT),)),
    Annotated("3", "Hello", (Step(tokens.NO_RETRIEVAL, "Hello there"),), "[Utility:4]"),
]
REQUESTS = [
    Request("What do owls hunt?", (), tokens.RETRIEVAL, OWLS),
    Request("What do owls hunt?", (FIRST,), tokens.CONTINUE, OWLS),
    Request("What do owls hunt?", (), tokens.RETRIEVAL, TAX),
    Request("Hello", (), tokens.NO_RETRIEVAL),
]
FAMILIES = ["t5", "t5-tied", "llama", "llama-tied"]


def reflection_logits(backbone):
    with torch.no_grad():
        return Rollout(backbone, [backbone.layout.prompt(r) for r in REQUESTS]).log_probs[:, 0, backbone.token_ids]


def train(backbone, checkpoint, stop_at=None):
    torch.manual_seed(0)
    adapter = GeneratorAdapter(backbone, GeneratorSettings())
    examples = [[lesson] for row in ROWS for lesson in backbone.layout.lessons(row, 3.0)]

    def loss_of(step):
        if step == stop_at:
            raise KeyboardInterrupt
        return batch_loss(backbone, examples, 3.0)

    loop.fit(adapter.parameters(), range(6), loss_of, 0.02, checkpoint, "")
    return adapter


@pytest.mark.parametrize("family", FAMILIES)
def test_reflection_logits_survive_saving_merging_and_reloading(tiny, family, tmp_path):
    untrained = Backbone.load(tiny[family], "cpu", 128, 8)
    untrained.add_reflection_tokens()
    backbone = Backbone.load(tiny[family], "cpu", 128, 8)
    train(backbone, tmp_path / "checkpoint").save(tmp_path / "adapter", tiny[family])
    merged = load_adapted(tmp_path / "adapter", "cpu", 8)
    merged.model.save_pretrained(tmp_path / "merged")
    merged.codec.tokenizer.save_pretrained(tmp_path / "merged")
    for other in (merged, Backbone.load(str(tmp_path / "merged"), "cpu", 128, 8)):
        torch.testing.assert_close(reflection_logits(other), reflection_logits(backbone), atol=1e-4, rtol=0)
    assert (merged.tables()[0] is merged.tables()[1]) == family.endswith("tied")
    for before, after in zip(untrained.tables(), merged.tables(), strict=True):
        changed = (before != after).any(1).nonzero().flatten().tolist()
        assert merged.codec.token(tokens.RELEVANT) in changed
        assert set(changed) <= set(merged.token_ids)


def test_interrupted_training_resumes_to_the_same_weights(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    whole, broken, resumed = (Backbone.load(tiny["t5"], "cpu", 128, 8) for _ in range(3))
    train(whole, tmp_path / "a")
    with pytest.raises(KeyboardInterrupt):
        train(broken, tmp_path / "b", stop_at=4)
    train(resumed, tmp_path / "b", stop_at=0)
    assert torch.equal(reflection_logits(resumed), reflection_logits(whole))


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_training_works_under_bfloat16(tiny, family, tmp_path, monkeypatch):
    exact, mixed = (Backbone.load(tiny[family], "cpu", 128, 8) for _ in range(2))
    monkeypatch.setattr(loop, "has_bfloat16", lambda _: False)
    train(exact, tmp_path / "a")
    monkeypatch.setattr(loop, "has_bfloat16", lambda _: True)
    train(mixed, tmp_path / "b")
    assert 0 < (reflection_logits(mixed) - reflection_logits(exact)).abs().mean() < 0.5


def test_a_diverging_loss_names_the_fix(tmp_path):
    weight = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(ModelError, match="Lower its learning_rate"):
        loop.fit([weight], [0], lambda _: weight.sum() * torch.nan, 0.1, tmp_path / "c", "")


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_a_batch_gives_what_each_row_gives_alone(tiny, family):
    backbone = Backbone.load(tiny[family], "cpu", 128, 6)
    backbone.add_reflection_tokens()
    generator = LocalGenerator(backbone)
    for request, together in zip(REQUESTS, generator.segments(REQUESTS), strict=True):
        (alone,) = generator.segments([request])
        assert together.step == alone.step
        assert (together.log_prob, *together.utility) == pytest.approx((alone.log_prob, *alone.utility), abs=1e-4)
        assert sum(together.utility) == pytest.approx(1)
    closed = LocalGenerator(backbone, ["yes", "no", "not known"]).segments(REQUESTS)
    assert {candidate.step.text for candidate in closed} <= {"yes", "no", "not known"}


@pytest.mark.parametrize("model", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_guessing_ahead_saves_steps_and_changes_no_answer(model, monkeypatch):
    backbone = Backbone.load(model, "cpu", 128, 20)
    texts = ["Old owls hunt small mice in the long grass at night.", "Forms are due on the first Monday in May."]
    prompts = [f"Repeat this sentence exactly: {text}" for text in texts]
    steps = []
    backbone.model.register_forward_hook(lambda *_: steps.append(1))
    fast = reply(backbone, prompts, (), "")
    with_guesses = len(steps)
    monkeypatch.setattr(greedy, "GUESSING_ROWS", 0)
    slow = reply(backbone, prompts, (), "")
    assert [r.text for r in fast] == [r.text for r in slow]
    assert [r.probability for r in fast] == pytest.approx([r.probability for r in slow], abs=1e-4)
    assert with_guesses < len(steps) - with_guesses


def test_our_engine_answers_as_transformers_does():
    backbone = Backbone.load("google/flan-t5-small", "cpu", 128, 16)
    prompts = [
        "Owls hunt mice at night. What do owls hunt?",
        "Translate to German: The old house is very small.",
        "2+2?",
    ]
    tokenizer = backbone.codec.tokenizer
    made = [backbone.model.generate(**tokenizer(p, return_tensors="pt"), max_new_tokens=16)[0] for p in prompts]
    assert [r.text for r in reply(backbone, prompts, (), "")] == tokenizer.batch_decode(made, skip_special_tokens=True)


@pytest.mark.parametrize("model", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_pretrained_model_of_each_family_learns_the_whole_format(model, tmp_path):
    generator = {"model": model, "epochs": 36, "min_steps": 0, "learning_rate": 3e-3}
    report = train_generator(ROWS, Settings(generator=generator, device="cpu"), tmp_path)
    assert report.last_loss < report.first_loss / 5
    adapted = LocalGenerator(load_adapted(tmp_path, "cpu", 8))
    gates = [tokens.likeliest("retrieve", p) for p in adapted.gates(["What do owls hunt?", "Hello"])]
    assert gates == [tokens.RETRIEVAL, tokens.NO_RETRIEVAL]
    first, second, negative, greeting = adapted.segments(REQUESTS)
    assert (first.step, tokens.likeliest("retrieve", first.following)) == (FIRST, tokens.CONTINUE)
    assert (second.step.text, second.following, tokens.likeliest("utility", second.utility)) == (
        "at night",
        None,
        "[Utility:5]",
    )
    assert (tokens.likeliest("relevance", negative.relevance), negative.step.relevance) == tokens.GROUPS["relevance"]
    assert (greeting.step.text, greeting.support) == ("Hello there", None)
