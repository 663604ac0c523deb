import numpy as np
import optuna
import pytest

from selfrag.decoding.beam import Decoder
from selfrag.domain.settings import DecodingSettings, Settings
from selfrag.evaluation.intervals import resample
from selfrag.evaluation.scoring import Scorer
from selfrag.metrics import token_f1
from selfrag.models.backbone import Backbone
from selfrag.models.generator import LocalGenerator
from selfrag.records import Hit, Passage, Query, Question
from selfrag.tuning.objectives import Bench
from selfrag.tuning.presets import choose_presets, most_accurate
from selfrag.tuning.store import StoredGenerator, StoredRetriever
from selfrag.tuning.study import run_study

PASSAGES = [Passage(str(n), "d", "T", text) for n, text in enumerate(["red fox", "blue whale swims", "green frog"])]
BASE = DecodingSettings(depth=2, threshold=0)


class Shelves:
    calls = 0

    def retrieve(self, queries, k):
        self.calls += 1
        return [[Hit(passage, -n, 1 - n / 2) for n, passage in enumerate(PASSAGES[:k])] for _ in queries]


@pytest.fixture(scope="module")
def generator(tiny):
    backbone = Backbone.load(tiny["t5"], "cpu", 64, 3)
    backbone.add_reflection_tokens()
    return LocalGenerator(backbone)


def stored(path, load, retriever, version="1"):
    return Decoder(StoredGenerator(path, version, load), StoredRetriever(path, version, retriever, 3))


@pytest.fixture
def bench(generator, tmp_path):
    decoder = stored(tmp_path / "store", lambda: generator, Shelves())
    texts = [f"Which animal is number {n}?" for n in range(8)]
    said = decoder.decode([Query(text) for text in texts], BASE)
    questions = [Question(t, t, (d.answer.answer,)) for t, d in zip(texts, said, strict=True)]
    return Bench(decoder, questions, Scorer("f1", token_f1))


def test_the_store_gives_the_models_answers_and_then_needs_no_model(generator, tmp_path):
    queries, retriever = [Query("Which fox?"), Query("Which frog?", {"doc": "d"})], Shelves()
    direct = [d.answer for d in Decoder(generator, Shelves()).decode(queries, BASE)]
    first = stored(tmp_path / "store", lambda: generator, retriever).decode(queries, BASE)
    assert [d.answer.answer for d in first] == [answer.answer for answer in direct]
    assert [d.answer.confidence for d in first] == pytest.approx([answer.confidence for answer in direct], abs=1e-5)
    calls = retriever.calls
    assert stored(tmp_path / "store", lambda: 1 / 0, retriever).decode(queries, BASE) == first
    assert retriever.calls == calls
    with pytest.raises(ZeroDivisionError):
        stored(tmp_path / "store", lambda: 1 / 0, retriever, version="2").decode(queries, BASE)


def test_a_killed_and_resumed_study_equals_an_unbroken_one(bench, tmp_path):
    class Dies:
        left = 30

        def measure(self, weights):
            self.left -= 1
            return bench.measure(weights) if self.left >= 0 else 1 / 0

    def study(name, on):
        return run_study(tmp_path / "a b?%.db", name, on, BASE, ["quality", "cost"], 60, 0)

    with pytest.raises(ZeroDivisionError):
        study("broken", Dies())
    resumed = study("broken", bench)
    assert resumed == study("whole", bench)
    assert len({tuple(sorted(trial.params.items())) for trial in resumed}) == 60
    copy = (tmp_path / "a b?%.db").rename(tmp_path / "plain.db")
    states = [trial.state for trial in optuna.load_study(study_name="broken", storage=f"sqlite:///{copy}").trials]
    assert states == [optuna.trial.TrialState.COMPLETE] * 60


def test_the_front_is_not_dominated_and_the_presets_come_from_the_trials(bench, tmp_path):
    trials = run_study(tmp_path / "s.db", "s", bench, BASE, ["quality", "cost"], 20, 0)
    points = [(trial.objectives["quality"], -trial.objectives["cost"]) for trial in trials]
    for trial, point in zip(trials, points, strict=True):
        assert trial.on_front == (not any(p != point and p[0] >= point[0] and p[1] >= point[1] for p in points))
    presets, choice = choose_presets(trials, bench, Settings(decoding=BASE))
    assert trials[choice.trial].objectives["quality"] == 100
    assert presets["paper"] == {"w_rel": 1, "w_sup": 1, "w_use": 0.5, "w_rank": 0, "threshold": 0.2, "k": 3}


def test_a_gain_that_is_only_noise_is_not_taken_but_a_real_one_is():
    draws = resample([Question(str(n), "?") for n in range(100)], 500, 0)
    rng = np.random.default_rng(0)
    scores = (rng.random((200, 100)) < 0.5).astype(float)
    scores[0] = np.arange(100) < 57
    assert scores.mean(1).argmax() != 0
    assert most_accurate(scores, draws, 1).trial == 0
    scores[7] = np.arange(100) < 85
    assert most_accurate(scores, draws, 1).trial == 7
