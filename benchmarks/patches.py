"""What each patch in ``selfrag.patches`` gains alone, on the job that it is meant for. Use an idle machine.

python benchmarks/patches.py [ROUNDS]
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from selfrag.models.device import tune_process

T5, LLAMA = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
RERANKER, NLI = "cross-encoder/ms-marco-MiniLM-L6-v2", "cross-encoder/nli-deberta-v3-small"
QUESTION = "How do I pair the remote with the TV?"
ANSWER = "Hold the Return and Play buttons for three seconds."
PASSAGE = (
    "The remote pairs with the TV when you turn it on for the first time. If it does not, point it at the sensor on "
    f"the front of the set. {ANSWER} The light turns blue once the remote is paired. Replace the batteries when the "
    "warning appears on the screen, and keep the remote within six metres of the TV. Wireless devices nearby, such as "
    "routers and microwave ovens, can weaken the signal."
)


def passages(count):
    from selfrag.records import Passage

    return [Passage(str(n), "manual", f"Section {n}", PASSAGE) for n in range(count)]


def patched(model, patches):
    """The switch is on only here, so that nothing else is patched."""
    from selfrag.patches import switch

    switch.set_enabled(True)
    for patch in patches:
        patch(model)
    switch.set_enabled(False)


def decoding(name, rows, patches):
    from selfrag.inference.local import LocalEngine
    from selfrag.inference.plain import reply
    from selfrag.models.backbone import Backbone
    from selfrag.settings.schema import EngineSettings

    backbone = Backbone.load(name, "cpu", 384, 16)
    patched(backbone.model, patches)
    prompts = [f"{passage.content}\n\n{QUESTION}" for passage in passages(rows)]
    # A new engine each time, or its prefix cache would spare the prefill.
    return lambda: reply(LocalEngine(backbone, EngineSettings(precision="float32"), "cpu"), prompts, (), "")


def scoring(name, pair, patches):
    from selfrag.models.cross_encoder import CrossEncoder

    encoder = CrossEncoder.load(name, "cpu", 256)
    patched(encoder.model, patches)
    return lambda: encoder.logits([pair] * 8)


def adding_trials(folder, patches):
    import optuna

    from selfrag.patches.optuna_storage import BulkInsertStorage, add_trials

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = (BulkInsertStorage if patches else optuna.storages.RDBStorage)(
        f"sqlite:///{folder / str(len(patches))}.db"
    )
    study = optuna.create_study(storage=storage, directions=["maximize"] * 3)
    space = {f"w{n}": optuna.distributions.FloatDistribution(0, 1) for n in range(12)}
    trial = optuna.trial.create_trial(
        params=dict.fromkeys(space, 0.5),
        distributions=space,
        values=[1.0] * 3,
        user_attrs={"figures": {"quality": 1.0}},
        system_attrs={"outcome": "x" * 2000},
    )
    return lambda: add_trials(study, storage, [trial] * 10)


def compare(job, build, patches, rounds):
    """Interleave the stock code, each patch alone and all of them, after one round of warm-up."""
    variants = {"stock": [], **{name: [patch] for name, patch in patches.items()}}
    if len(patches) > 1:
        variants["all"] = list(patches.values())
    calls, seconds = {name: build(chosen) for name, chosen in variants.items()}, {name: [] for name in variants}
    for _ in range(rounds + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    stock, *_ = seconds.values()
    for name in list(variants)[1:]:
        gains = [100 * (before / after - 1) for before, after in zip(stock[1:], seconds[name][1:], strict=True)]
        times = f"{1000 * median(stock[1:]):.0f} | {1000 * median(seconds[name][1:]):.0f}"
        print(f"| {job} | {name} | {times} | {median(gains):+.0f}% | {min(gains):+.0f} to {max(gains):+.0f} |")


def main(rounds=5):
    from selfrag.patches import cross_encoders, packed_weights, switch

    switch.set_enabled(False)
    first_token = {"first token": cross_encoders.keep_first_token}
    positions = {"relative positions": cross_encoders.trim_relative_positions}
    packed = {"packed weights": packed_weights.pack_weights}
    print("| job | patch | stock, ms | patched, ms | median gain in speed | range |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for job, build, patches in [
            ("adding 10 trials", partial(adding_trials, Path(folder)), {"bulk insert": None}),
            ("reranking 8 pairs", partial(scoring, RERANKER, (QUESTION, PASSAGE)), first_token),
            ("NLI on 8 pairs", partial(scoring, NLI, (PASSAGE[:250], ANSWER)), first_token | positions),
            ("decoding 3 candidates, T5", partial(decoding, T5, 3), packed),
            ("decoding 3 candidates, Llama", partial(decoding, LLAMA, 3), packed),
        ]:
            compare(job, build, patches, rounds)


if __name__ == "__main__":
    tune_process()
    main(*map(int, sys.argv[1:]))
