import sqlite3
from contextlib import closing

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag import tokens
from selfrag.cache import VERSIONS_KEPT, Cache, Namespace
from selfrag.decoding.beam import Decoder
from selfrag.errors import RunError
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.inference.local import LocalEngine
from selfrag.models.backbone import Backbone
from selfrag.records import Query
from selfrag.settings.schema import DecodingSettings, EngineSettings

QUERIES = [Query("Which fox?"), Query("Which fox?", {"doc": "d"}), Query("Which frog?"), Query("Which frog?")]
weight = st.floats(0, 4)
any_settings = st.builds(
    DecodingSettings,
    **dict.fromkeys(("w_rel", "w_sup", "w_use", "w_rank"), weight),
    k=st.integers(1, 4),
    beam=st.integers(1, 3),
    depth=st.integers(1, 4),
    threshold=st.floats(0, 1),
    abstain_below=st.floats(0, 0.5),
    diversity=st.floats(0, 1),
    selector=st.sampled_from(["weights", "pareto", "geometric"]),
    forbid=st.lists(st.sampled_from([tokens.IRRELEVANT, tokens.NO_SUPPORT, tokens.UTILITY[0]]), max_size=2),
)


def test_replay_equals_live_decoding_whatever_was_decoded_before(make_world, stored, tmp_path):
    world, lengths = make_world(), set()
    warm = stored(tmp_path / "store", lambda: world, world)

    @settings(derandomize=True, deadline=None, max_examples=80)
    @given(any_settings)
    def check(weights):
        live = Decoder(world, world).decode(QUERIES, weights)
        assert warm.decode(QUERIES, weights) == live
        assert stored(tmp_path / "store", None, None).decode(QUERIES, weights) == live
        lengths.update(len(d.answer.segments) for d in live)

    check()
    assert {0, 1, 2, 3} <= lengths


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_replay_equals_live_decoding_with_a_real_model(family, tiny, make_world, stored, tmp_path):
    backbone = Backbone.load(tiny[family], "cpu", 64, 2)
    backbone.add_reflection_tokens()
    # Untrained, it would end every answer at once.
    head = backbone.model.get_output_embeddings()
    head.bias = torch.nn.Parameter(torch.zeros(len(head.weight)))
    head.bias.data[[backbone.codec.token(token) for token in tokens.GROUPS["retrieve"]]] = 3
    model, world, depths = (
        ReflectiveGenerator(LocalEngine(backbone, EngineSettings(precision="float32"), "cpu")),
        make_world(),
        set(),
    )
    segments = model.segments
    model.segments = lambda requests: (depths.update(len(r.prefix) for r in requests), segments(requests))[1]
    warm = stored(tmp_path / "store", lambda: model, world)

    @settings(derandomize=True, deadline=None, max_examples=12)
    @given(any_settings)
    def check(weights):
        weights = weights.model_copy(update={"abstain_below": 0.0, "depth": 2, "threshold": weights.threshold / 50})
        for live, replayed in zip(*(d.decode(QUERIES, weights) for d in (Decoder(model, world), warm)), strict=True):
            assert (replayed.tokens, replayed.searches) == (live.tokens, live.searches)
            assert (replayed.path and replayed.path.steps) == (live.path and live.path.steps)
            assert replayed.answer.confidence == pytest.approx(live.answer.confidence, abs=1e-4)

    check()
    assert depths == {0, 1}


def fetch(path, version, reply):
    return Namespace(Cache(path), "kind", version).fetch({"key": 0}, lambda _: [reply], lambda _, row: row, 1, "")[
        "key"
    ]


def test_each_version_has_its_own_results_and_the_least_recent_go(tmp_path):
    path = tmp_path / "store"
    assert [fetch(path, str(n), n) for n in range(VERSIONS_KEPT)] == list(range(VERSIONS_KEPT))
    assert (fetch(path, "0", "again"), fetch(path, "new", "new")) == (0, "new")
    assert (fetch(path, "0", "again"), fetch(path, "1", "again")) == (0, "again")


def test_workers_agree_on_the_first_result_and_only_computing_counts_as_model_time(tmp_path):
    store = Cache(tmp_path / "store")
    ours = Namespace(store, "kind", "1")
    assert ours.fetch({"key": 0}, lambda _: [fetch(store.path, "1", "theirs") and "ours"], lambda _, r: r, 1, "") == {
        "key": "theirs"
    }
    spent = store.seconds
    ours.fetch({"key": 0}, None, None, 1, "")
    assert store.seconds == spent > 0


def test_a_damaged_or_newer_store_is_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "newer")) as connection:
        connection.execute("PRAGMA user_version = 99")
    (tmp_path / "damaged").write_text("no database " * 99)
    for name in ("newer", "damaged"):
        with pytest.raises(RunError, match=f"{name}.*delete that file"):
            fetch(tmp_path / name, "1", 0)
