import numpy as np
import pytest

from selfrag.errors import SettingsError
from selfrag.records import Passage, Query
from selfrag.search.backends import open_index
from selfrag.search.retriever import Retriever

PASSAGES = [Passage(f"p{i}", "d", "", "apple " * (8 - i) + "river " * i) for i in range(8)]
EXPANDS = "def expand_query(query, glossary):\n    return glossary.get(query)\n"


@pytest.fixture
def make_retriever(make_task, tmp_path):
    def make(passages=PASSAGES, plugin="", rerank=True, **overrides):
        task = make_task({"search.reranker": "", "search.depth": 5, **overrides}, plugin)
        index = open_index(task, tmp_path / "index", name="t")
        index.sync(lambda: passages, "v1")
        return Retriever(index, task, {"fruit": "apple"}, rerank=rerank)

    return make


def test_rank_scores_span_all_that_was_considered(make_retriever):
    retriever = make_retriever()
    [hits, nothing] = retriever.retrieve([Query("apple"), Query("absent")], 5)
    assert [hit.passage.id for hit in hits] == ["p0", "p1", "p2", "p3", "p4"] and nothing == []
    assert hits[0].rank_score == 1 > hits[1].rank_score > hits[3].rank_score > hits[4].rank_score == 0
    assert retriever.retrieve([Query("apple")], 2) == [hits[:2]]
    assert len(retriever.retrieve([Query("apple")], 100)[0]) == 8


def test_copies_of_a_text_take_one_place(make_retriever):
    copies = [Passage(f"c{i:02}", f"d{i}", "", "apple " * 9) for i in range(50)]
    [hits] = make_retriever(copies + PASSAGES).retrieve([Query("apple")], 3)
    assert [hit.passage.id for hit in hits] == ["c00", "p0", "p1"]


def test_a_lone_hit_has_full_rank_score(make_retriever):
    assert [hit.rank_score for hit in make_retriever(PASSAGES[:1]).retrieve([Query("apple")], 3)[0]] == [1.0]


def test_the_expansion_hook_runs_only_with_hooks_on(make_retriever):
    assert len(make_retriever(plugin=EXPANDS).retrieve([Query("fruit")], 3)[0]) == 3
    with pytest.raises(SettingsError, match="expand_query returned NoneType"):
        make_retriever(plugin=EXPANDS).retrieve([Query("other")], 3)
    assert make_retriever(plugin=EXPANDS, **{"index.hooks": False}).retrieve([Query("fruit")], 3) == [[]]


def test_the_reranker_orders_by_the_question_as_asked(make_retriever, tiny_encoder, tmp_path):
    import torch
    from transformers import AutoTokenizer, BertForSequenceClassification

    from selfrag.models.pair_models import Reranker

    torch.manual_seed(0)
    model = BertForSequenceClassification.from_pretrained(tiny_encoder, num_labels=1)
    for name, weight in model.named_parameters():
        if "LayerNorm" not in name:
            torch.nn.init.normal_(weight, std=0.3)
    model.save_pretrained(tmp_path / "reranker")
    AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(tmp_path / "reranker")
    setting = {"search.reranker": str(tmp_path / "reranker"), "engine.precision": "float32"}
    scores = Reranker(setting["search.reranker"], "cpu").scores([("fruit", p.content) for p in PASSAGES[:5]])
    [hits] = make_retriever(plugin=EXPANDS, **setting).retrieve([Query("fruit")], 3)
    assert [hit.score for hit in hits] == pytest.approx(sorted(scores, reverse=True)[:3], abs=1e-5)
    assert [hit.passage for hit in hits] == [PASSAGES[i] for i in np.argsort(scores)[::-1][:3]]
    unranked = make_retriever(rerank=False, **{"search.reranker": str(tmp_path / "no-model")})
    assert unranked.retrieve([Query("apple")], 1)[0][0].passage.id == "p0"


def test_a_typo_is_corrected_before_the_hook_reads_it(make_retriever):
    plugin = "def expand_query(query, glossary):\n    return {'river': 'apple'}[query]\n"
    assert make_retriever(plugin=plugin).retrieve([Query("rivre")], 1)[0][0].passage.id == "p0"
    assert make_retriever(**{"index.typos": False}).retrieve([Query("rivre")], 1) == [[]]
