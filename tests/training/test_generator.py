from dataclasses import replace

import pytest
import torch

from selfrag import tokens
from selfrag.errors import ModelError
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.inference.local import LocalEngine
from selfrag.inference.padded import PaddedBatch
from selfrag.models.adapter import load_adapted
from selfrag.models.backbone import Backbone
from selfrag.models.export.merged import write_merged
from selfrag.records import Passage
from selfrag.segments import Annotated, Request, Step
from selfrag.settings.schema import EngineSettings, Settings
from selfrag.training.distributed import DistributedState
from selfrag.training.generator import group_examples, train_generator
from selfrag.training.loss import batch_loss
from selfrag.training.setup import TrainingSetup
from selfrag.training.text_examples import EMPHASIS, text_examples
from selfrag.training.trainer import TrainingPlan, fit, interleaved

OWLS, TAX = Passage("1", "d", "Owls", "Owls hunt mice at night."), Passage("2", "d", "Tax", "Forms are due in May.")
FIRST = Step(tokens.RETRIEVAL, "mice", OWLS, tokens.RELEVANT, tokens.FULLY)
ROWS = [
    Annotated(
        "1", "What do owls hunt?", (FIRST, Step(tokens.CONTINUE, "at night", OWLS, None, tokens.FULLY)), "[Utility:5]"
    ),
    Annotated("2", "What do owls hunt?", (Step(tokens.RETRIEVAL, "", TAX, tokens.IRRELEVANT),)),
    Annotated("3", "Hello", (Step(tokens.NO_RETRIEVAL, "Hello there"),), "[Utility:4]"),
]
DECOY = Annotated(
    "4", ROWS[0].instruction, (replace(FIRST, text="forms", support=tokens.NO_SUPPORT),), "[Utility:1]", True
)
REQUESTS = [
    Request("What do owls hunt?", (), tokens.RETRIEVAL, OWLS),
    Request("What do owls hunt?", (FIRST,), tokens.CONTINUE, OWLS),
    Request("What do owls hunt?", (), tokens.RETRIEVAL, TAX),
    Request("Hello", (), tokens.NO_RETRIEVAL),
]
FAMILIES = ["t5", "t5-tied", "llama", "llama-tied"]


def reflection_logits(backbone):
    with torch.no_grad():
        logits = PaddedBatch(backbone, [backbone.layout.prompt(request) for request in REQUESTS]).prefill()
    return torch.cat(list(logits.values())).log_softmax(1)[:, backbone.token_ids]


def train(name, folder, watch=lambda _: None, **training):
    """The model as it stands after the last step, and the report."""
    generator, seen = {"model": name, "epochs": 6, "min_steps": 0, "learning_rate": 0.02}, []
    settings = Settings(generator=generator, training={"precision": "float32", **training}, device="cpu")
    report = train_generator(
        [*ROWS, DECOY], settings, folder, watch=lambda backbone, done: (seen.append(backbone), watch(done))
    )
    return seen[-1], report


@pytest.mark.parametrize("family", FAMILIES)
def test_reflection_logits_survive_saving_merging_and_reloading(tiny, family, tmp_path):
    untrained = Backbone.load(tiny[family], "cpu", 128, 8)
    untrained.add_reflection_tokens()
    backbone, _ = train(tiny[family], tmp_path / "adapter")
    merged = load_adapted(tmp_path / "adapter", 8)
    write_merged(tmp_path / "adapter", tmp_path / "merged")
    for other in (merged, Backbone.load(str(tmp_path / "merged"), "cpu", 128, 8)):
        torch.testing.assert_close(reflection_logits(other), reflection_logits(backbone), atol=1e-4, rtol=0)
    assert (merged.tables()[0] is merged.tables()[1]) == family.endswith("tied")
    for before, after in zip(untrained.tables(), merged.tables(), strict=True):
        changed = (before != after).any(1).nonzero().flatten().tolist()
        assert merged.codec.token(tokens.RELEVANT) in changed
        assert set(changed) <= set(merged.token_ids)


def test_interrupted_training_resumes_to_the_same_weights(tiny, tmp_path):
    def interrupt(done):
        if done > 0.6:
            raise KeyboardInterrupt

    whole, report = train(tiny["t5"], tmp_path / "a")
    with pytest.raises(KeyboardInterrupt):
        train(tiny["t5"], tmp_path / "b", interrupt, save_seconds=0)
    shares = []
    resumed, again = train(tiny["t5"], tmp_path / "b", shares.append)
    assert (shares[0], again) == (4 / 6, report)
    assert torch.equal(reflection_logits(resumed), reflection_logits(whole))


@pytest.mark.parametrize("family", ["t5", "llama"])
@pytest.mark.parametrize("training", [{"micro_batch": 2}, {"checkpointing": True}])
def test_saving_memory_changes_no_loss(tiny, family, training, tmp_path):
    """Checkpointing also takes the model's own, padded pass in place of the one that shares openings."""
    (_, plain), (_, frugal) = train(tiny[family], tmp_path / "a"), train(tiny[family], tmp_path / "b", **training)
    assert (frugal.first_loss, frugal.last_loss) == pytest.approx((plain.first_loss, plain.last_loss), rel=1e-3)


@pytest.mark.parametrize("family", ["t5", "llama"])
@pytest.mark.parametrize("training", [{"precision": "bfloat16"}, {"qlora": True}])
def test_fewer_bits_train_nearly_the_same_adapter(tiny, family, training, tmp_path):
    (_, exact), (backbone, rough) = train(tiny[family], tmp_path / "a"), train(tiny[family], tmp_path / "b", **training)
    assert (torch.uint8 if "qlora" in training else torch.bfloat16) in {p.dtype for p in backbone.model.parameters()}
    assert exact.last_loss != rough.last_loss == pytest.approx(exact.last_loss, rel=0.1)
    logits = (reflection_logits(load_adapted(tmp_path / name, 8)) for name in "ab")
    assert 0 < torch.sub(*logits).abs().mean() < 0.5


def test_an_answer_and_its_decoy_read_their_passage_once(tiny):
    backbone, read = Backbone.load(tiny["llama"], "cpu", 128, 8), []
    backbone.add_reflection_tokens()
    backbone.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    (group,) = group_examples([ROWS[0], DECOY], backbone.layout, 3.0)
    apart = batch_loss(backbone, [[example] for example in group], 3.0)
    assert batch_loss(backbone, [group], 3.0).item() == pytest.approx(apart.item(), rel=1e-5)
    assert read[0] - read[1] == len(backbone.layout.prompt(REQUESTS[0])) + 1


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_a_text_example_teaches_a_gold_segment_and_its_end_and_no_grade(tiny, family):
    backbone = Backbone.load(tiny[family], "cpu", 128, 8)
    backbone.add_reflection_tokens()
    examples = text_examples([*ROWS, DECOY], backbone.layout, 2.0, 3.0)
    taught = [backbone.codec.decode([t for t, w in zip(e.target, e.weights, strict=True) if w][:-1]) for e in examples]
    assert taught == [step.text for row in ROWS for step in row.steps if step.text]
    assert sum(sum(each.weights) for each in examples) == pytest.approx(EMPHASIS * 2.0 * len(examples))
    outputs = []
    backbone.model.get_output_embeddings().register_forward_hook(lambda *call: outputs.append(call[2]))
    loss = batch_loss(backbone, [examples[:1]], 3.0)
    *words, end, _ = outputs[0].log_softmax(1)
    ids = examples[0].target[-len(words) - 1 : -1]
    likelihood = sum(row[token] for row, token in zip(words, ids, strict=True)) + end[backbone.token_ids].logsumexp(0)
    assert loss.item() == pytest.approx(-examples[0].weights[-1] * likelihood.item(), rel=1e-4)


def test_each_text_epoch_adds_a_pass_over_the_gold_answers_and_counts_its_tokens(tiny, tmp_path):
    def report(epochs):
        generator = {"model": tiny["t5"], "min_steps": 0, "text_epochs": epochs}
        return train_generator(ROWS, Settings(generator=generator, device="cpu"), tmp_path / str(epochs))

    none, one, three = map(report, (0, 1, 3))
    assert (one.steps - none.steps, three.steps - none.steps) == (1, 3)
    assert three.tokens - none.tokens == three.text_tokens == 3 * one.text_tokens > none.text_tokens == 0


def test_interleaved_plans_keep_their_order_and_end_together():
    assert interleaved([[1], [2], [3], [4]], [["a"], ["b"]]) == [[1], ["a"], [2], [3], ["b"], [4]]


def test_a_diverging_loss_names_the_fix(tmp_path):
    weight = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(ModelError, match="Lower its learning_rate"):
        fit(
            [weight],
            TrainingPlan([[0]], lambda _: weight.sum() * torch.nan, 0.1, ""),
            TrainingSetup(Settings(), DistributedState()),
            tmp_path,
        )


@pytest.mark.parametrize("model", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
@pytest.mark.slow
def test_a_pretrained_model_of_each_family_learns_the_whole_format(model, tmp_path):
    generator = {"model": model, "epochs": 36, "min_steps": 0, "learning_rate": 3e-3}
    report = train_generator(ROWS, Settings(generator=generator, device="cpu"), tmp_path)
    assert report.last_loss < report.first_loss / 5
    adapted = ReflectiveGenerator(LocalEngine(load_adapted(tmp_path, 8), EngineSettings(precision="float32"), "cpu"))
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
