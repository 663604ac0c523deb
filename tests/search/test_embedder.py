"""An embedder is used as it was trained."""

import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from selfrag.errors import ModelError
from selfrag.files import write_json
from selfrag.models import embedder as module
from selfrag.models.embedder import Embedder
from selfrag.models.loading import model_files
from selfrag.records import Passage, Query

TEXTS = ["river " * 500, "apple", "", "violin piano drum"]


@pytest.fixture
def packaged(tiny_encoder, tmp_path):
    """The tiny encoder with the files of Sentence Transformers."""

    def make(pooling, prompts=None, more=()):
        folder = shutil.copytree(tiny_encoder, tmp_path / "model")
        (folder / "1_Pooling").mkdir()
        paths = {"Transformer": "", "Pooling": "1_Pooling", **dict.fromkeys(more, "2")}
        modules = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in paths.items()]
        write_json(folder / "modules.json", modules)
        write_json(folder / "1_Pooling" / "config.json", pooling)
        write_json(folder / "config_sentence_transformers.json", {"prompts": prompts, "default_prompt_name": None})
        return folder

    return make


def states(folder, text):
    with torch.inference_mode():
        inputs = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
        return AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[0].numpy()


@pytest.mark.parametrize(
    ("stated", "pool"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda rows: rows.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda rows: rows[0]),
        ({"pooling_mode_max_tokens": True}, lambda rows: rows.max(0)),
        ({"pooling_mode": "lasttoken"}, lambda rows: rows[-1]),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda rows: rows[2:].mean(0)),
    ],
)
def test_the_stated_pooling_and_prompts_apply_in_any_batch(packaged, stated, pool):
    folder = packaged(stated, {"query": "ocean ", "document": "wheel "})
    embedder = Embedder(str(folder), "cpu")
    for queries, text in ((True, "ocean apple"), (False, "wheel apple")):
        expected = pool(states(folder, text))
        vectors = embedder.embed(TEXTS, queries=queries)
        np.testing.assert_allclose(vectors[1], expected / np.linalg.norm(expected), atol=1e-5)
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


def test_the_files_that_an_export_copies_give_the_same_recipe(packaged, tmp_path):
    folder = packaged({"pooling_mode_cls_token": True}, {"query": "ocean "})
    (tmp_path / "copy" / "1_Pooling").mkdir(parents=True)
    for path in model_files(folder):
        shutil.copy(path, tmp_path / "copy" / path.relative_to(folder))
    assert Embedder(str(tmp_path / "copy"), "cpu").recipe == module.Recipe("cls", "ocean ")


def test_a_layer_that_we_lack_is_named_unless_the_pooling_is_set(packaged):
    folder = str(packaged({"pooling_mode_weightedmean_tokens": True}, more=["Dense"]))
    with pytest.raises(ModelError, match=r'a Dense layer and "weightedmean_tokens" pooling.*index\.pooling'):
        Embedder(folder, "cpu").embed(["apple"])
    assert Embedder(folder, "cpu", "mean").embed(["apple"]).shape == (1, 32)


def test_e5_gets_the_prefixes_of_its_card_unless_they_are_set(tiny_encoder, monkeypatch):
    monkeypatch.setattr(module, "fetch", lambda _: module.Path(tiny_encoder))
    assert Embedder("intfloat/e5-small-v2@abc", "cpu").recipe == module.Recipe("mean", "query: ", "passage: ")
    assert Embedder("intfloat/e5-small-v2", "cpu", "auto", "", "p ").recipe == module.Recipe("mean", "", "p ")


def test_a_query_prefix_needs_no_new_vectors_and_a_pooling_does(make_index, tiny_encoder):
    dense = {"mode": "dense", "embedder": tiny_encoder}
    make_index(**dense).sync(lambda: [Passage(word, "d", "", word) for word in ("apple", "drum")], "v1")
    assert make_index(**dense, query_prefix="drum " * 9).search([Query("apple")], 1)[0][0].passage.id == "drum"
    assert make_index(**dense, pooling="cls").digest() is make_index(**dense, passage_prefix="a").digest() is None
