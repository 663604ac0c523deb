"""What a GPU relies on, with no download. ``make test-gpu`` runs it on CUDA; a CPU runs the same padded code."""

import json
import math
import time
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

import selfrag
from selfrag import tokens
from selfrag.commands.check import check_task
from selfrag.errors import ModelError
from selfrag.inference.local import LocalEngine
from selfrag.inference.protocol import Job
from selfrag.labeling.cases import Labelled
from selfrag.models.backbone import Backbone
from selfrag.models.batching import map_batches, pad
from selfrag.records import Case
from selfrag.settings.schema import EngineSettings
from selfrag.training.critic import train_critic
from selfrag.training.distributed import DistributedState
from selfrag.training.generator import train_generator
from selfrag.training.reflection import train_reflection
from selfrag.training.setup import TrainingSetup
from selfrag.training.trainer import TrainingPlan, fit

HALVES = ["bfloat16", "float16"]
TEXT = "Cholera spreads through water, and is treated with salts. "


@pytest.fixture(autouse=True)
def _padded_as_on_a_gpu(monkeypatch):
    for module in ("inference.local", "training.loss", "training.frozen_states"):
        monkeypatch.setattr(f"selfrag.{module}.packed_network", lambda _: None)


@pytest.fixture
def step(settings_for, device, tmp_path):
    """Trains one number for a step on four examples, and gives the loss and its gradient."""

    def run(loss_of, precision="float32"):
        weight = torch.nn.Parameter(torch.ones(1, 1, device=device))
        setup = TrainingSetup(settings_for("granite", {"training.precision": precision}), DistributedState())
        (loss,) = fit([weight], TrainingPlan([[1, 2, 3, 4]], partial(loss_of, weight), 0.1, ""), setup, tmp_path)
        return loss, weight.grad.item()

    return run


def exhaust(device):
    torch.empty(2**60, dtype=torch.uint8, device=device)


@pytest.mark.parametrize("train", [train_generator, train_reflection])
def test_half_precision_trains_nearly_the_same_generator(train, settings_for, rows, tmp_path):
    losses = {}
    for precision in ("float32", *HALVES):
        changes = {"training.precision": precision, "training.checkpointing": True, "generator.epochs": 4}
        losses[precision] = train(rows, settings_for("granite", changes), tmp_path / precision).last_loss
    assert len(set(losses.values())) == 3
    assert losses == pytest.approx(dict.fromkeys(losses, losses["float32"]), rel=0.05)


@pytest.mark.parametrize("precision", HALVES)
@pytest.mark.parametrize("name", ["nli", "qwen3"])
def test_half_precision_trains_and_runs_a_critic(name, precision, settings_for, tmp_path):
    changes = {"training.precision": precision, "engine.precision": precision, "critic.epochs": 16}
    claims = {"Water spreads it.": tokens.FULLY, "no no no no no no no no": tokens.NO_SUPPORT}
    labelled = [
        Labelled(Case("support", "Why?", "Water.", sentence=claim), label, held_out)
        for claim, label in claims.items()
        for held_out in (False, True)
    ]
    settings = settings_for(name, changes)
    assert train_critic("support", labelled, settings, tmp_path).agreement == 100


def test_training_in_float16_resumes_to_the_same_adapter(settings_for, rows, tmp_path):
    def interrupt(_, done):
        if done >= 0.5:
            raise KeyboardInterrupt

    changes = {"training.precision": "float16", "training.save_seconds": 0, "generator.epochs": 4}
    settings, shares = settings_for("qwen3", changes), []
    train_generator(rows, settings, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train_generator(rows, settings, tmp_path / "resumed", watch=interrupt)
    train_generator(rows, settings, tmp_path / "resumed", watch=lambda _, done: shares.append(done))
    assert shares == [0.5, 0.75, 1]
    adapters = (load_file(tmp_path / name / "adapter_model.safetensors") for name in ("whole", "resumed"))
    torch.testing.assert_close(*adapters, atol=1e-3, rtol=0)  # CUDA's kernels need not add in a fixed order


def test_float16_keeps_a_gradient_that_it_cannot_hold_unscaled(step):
    for size in (1e-9, 1e-3):
        _, gradient = step(lambda weight, _, size=size: (weight @ weight).float().sum() * size, "float16")
        assert gradient == pytest.approx(2 * size, rel=0.05)
    loss, gradient = step(lambda weight, _: (weight @ weight).float().sum() * 5000, "float16")
    assert (loss, gradient) == pytest.approx((5000, 1))  # clipped


def test_an_overflow_of_float16_names_the_fix_and_gives_no_answer(step, miniature, device):
    with pytest.raises(ModelError, match=r"training\.precision=float32"):
        step(lambda weight, _: (1000 * weight @ (1000 * weight)).sum(), "float16")
    backbone = Backbone.load(miniature("qwen3"), "cpu", 64, 4)
    backbone.model.model.norm.weight.data *= 60000
    engine = LocalEngine(backbone, EngineSettings(precision="float16"), device)
    with pytest.raises(ModelError, match=r"engine\.precision=float32"):
        engine.run([Job(engine.layout.plain(TEXT), partial(greedy, 2))])


def test_training_that_runs_out_of_memory_takes_smaller_passes_to_the_same_gradient(step, device, capsys):
    def loss_of(weight, part, most):
        if len(part) > most or part == [3, 4][:most] * (most == 2):
            exhaust(device)
        return weight.sum() * sum(part) / 100

    # With room for two, the first pass succeeds and the second fails, so a gradient is left to discard.
    assert step(partial(loss_of, most=2)) == pytest.approx((0.1, 0.1))
    assert "training.micro_batch=1" in capsys.readouterr().err
    with pytest.raises(ModelError, match=r"ran out of memory while training.*training\.qlora"):
        step(partial(loss_of, most=0))


def test_inference_that_runs_out_of_memory_halves_its_batches_and_then_gives_advice(device):
    sizes = []

    def double(batch, most):
        sizes.append(len(batch))
        if len(batch) > most:
            exhaust(device)
        return [2 * item for item in batch]

    assert map_batches(partial(double, most=3), range(7), int, 8) == [0, 2, 4, 6, 8, 10, 12]
    assert sizes == [7, 3, 3, 1]
    with pytest.raises(ModelError, match=r"ran out of memory.*device=cpu"):
        map_batches(partial(double, most=0), [1, 2], int, 8)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        map_batches(lambda _: torch.ones(1, 2) @ torch.ones(3, 1), [1, 2], int, 8)


def greedy(count, scores):
    ids = [scores.best_word()]
    while len(ids) < count:
        ids.append((yield ids[-1]).best_word())
    return ids


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("float16", 0.05), ("bfloat16", 0.3)])
def test_a_batch_scores_as_its_rows_do_alone(precision, tolerance, miniature, device):
    backbone = Backbone.load(miniature("llama3"), "cpu", 256, 8)
    engine, words = LocalEngine(backbone, EngineSettings(precision=precision), device), backbone.codec.encode(TEXT)
    assert (backbone.model.dtype, backbone.model.device.type) == (getattr(torch, precision), torch.device(device).type)

    def forced(count, scores):
        for token in words[:count]:
            scores = yield token
        return scores.of(words).tolist()

    jobs = [Job(engine.layout.plain(TEXT * row), partial(forced, 5 - row)) for row in range(1, 5)]
    for job, together in zip(jobs, engine.run(jobs), strict=True):
        assert together == pytest.approx(engine.run([job])[0], abs=tolerance)


def test_decoding_writes_the_tokens_of_stock_transformers_and_beats_its_loop(miniature, device, capsys):
    backbone, count = Backbone.load(miniature("granite"), "cpu", 256, 12), 12
    engine, model = LocalEngine(backbone, EngineSettings(precision="float32"), device), backbone.model
    prompts = [engine.layout.plain(TEXT[: 3 * row + 3]) for row in range(16)]
    options = {"max_new_tokens": count, "do_sample": False, "suppress_tokens": sorted(backbone.codec.control)}

    def stock(batch):
        ids, mask = pad([prompt.target for prompt in batch], model.device, left=True)
        return model.generate(ids, attention_mask=mask, pad_token_id=0, **options)[:, ids.shape[1] :].tolist()

    ways = {
        "selfrag": lambda: engine.run([Job(prompt, partial(greedy, count)) for prompt in prompts]),
        "stock, batched": lambda: stock(prompts),
        "stock, one by one": lambda: [stock([prompt])[0] for prompt in prompts],
    }
    clock, seconds, written = time.process_time if device == "cpu" else time.perf_counter, {}, []
    for name, way in [*ways.items()] * 2:  # the first round warms up
        start = clock()
        written.append(way())
        seconds[name] = clock() - start
    assert all(each == written[0] for each in written)
    assert seconds["selfrag"] < seconds["stock, one by one"] / 2
    if device != "cpu":
        with capsys.disabled():
            print(f"\nseconds on {torch.cuda.get_device_name(device)}: {json.dumps(seconds)}")


def test_a_multimodal_model_is_checked_trained_tuned_and_evaluated(miniature, make_domain, device, tmp_path):
    reranker, nli = miniature("reranker"), miniature("nli")
    settings = {"device": device, "engine.precision": "auto", "questions.synthetic": "never", "search.reranker": ""}
    settings |= {"teacher.reranker": reranker, "teacher.nli": nli, "teacher.rows": 10, "annotate.questions": 4}
    settings |= {"critic.model": reranker, "critic.support_model": nli, "critic.min_steps": 0, "critic.max_tokens": 64}
    settings |= {"generator.model": miniature("gemma4"), "generator.max_tokens": 64, "search.adapt": "never"}
    settings |= {"reflection.questions": 2, "reflection.layers": 1, "reflection.epochs": 1, "reflection.batch_size": 8}
    settings |= {"decoding.k": 2, "decoding.threshold": 0.0, "decoding.max_new_tokens": 2, "eval.max_new_tokens": 2}
    settings |= {"tune.trials": 2, "tune.questions": 4, "tune.judged": 0, "eval.judged": 0, "eval.timed": 0}
    settings |= {"eval.rag_k": [1], "eval.setup_questions": 1, "eval.resamples": 20}
    domain = make_domain(tmp_path / "clinic")
    findings = check_task(selfrag.load_domain(domain).task(None, "laptop", settings))
    assert findings.errors == () and findings.minutes > 0
    run = selfrag.adapt(domain, out=tmp_path / "run", profile="laptop", settings=settings)
    assert math.isfinite(run.metrics["generator"]["last_loss"]) and run.metrics["eval"]
    assert selfrag.SelfRAG.from_pretrained(run.path).ask("What causes cholera?").trace[0].candidates
