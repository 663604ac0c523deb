"""A run with the defaults that the other tests turn off for speed: lists for the critic and for the generator."""

import json
from dataclasses import replace

import pytest

import selfrag
from selfrag import tokens
from selfrag.files import read_rows
from selfrag.records import Query
from selfrag.run import versions
from selfrag.run.components import Components
from selfrag.run.folder import RECORD, TRAINING_TEXTS
from selfrag.run.open import locate_run, open_run


def components_of(path, overrides=None):
    return Components.of(open_run(locate_run(path), False, overrides or {}))


def test_a_run_trains_on_its_own_candidates_and_its_critic_reranks_if_dev_chose_it(copied, quick, cli):
    domain, path = copied
    settings = quick | {"search.adapt": "auto", "listwise.weight": 1.0, "listwise.questions": 8, "tune.trials": 2}
    run = selfrag.adapt(domain, out=path, settings=settings)
    assert run.ran[:3] == ("critic", "annotate", "generator")
    lists, choice = run.metrics["generator"]["listwise"], run.metrics["critic"]["relevance"]["reranking"]
    assert lists["candidates"] > lists["questions"] == 8
    assert choice["lists"] >= 6
    assert choice["reranks"] == (choice["critic"] > choice["before"])
    assert run.metrics["annotate"]["critics"]["retrieve"]["labelled"] == 24
    assert all(lists["critics"][group]["checked"] for group in ("relevance", "utility"))
    assert not (path / "generator" / "warm-start").exists()
    assert "trained listwise" in (path / "README.md").read_text(encoding="utf-8")
    assert selfrag.adapt(domain, out=path, settings=settings).ran == ()
    flawed = [
        row["utility"]
        for row in read_rows(path / "annotate" / TRAINING_TEXTS)
        if row["utility"] and (row["decoy"] or len(row["steps"][0]["text"].split()) > 4)  # the limit is 4 tokens
    ]
    assert len(flawed) > 10
    assert set(flawed) <= set(tokens.UTILITY[:2])

    def search(reranks, overrides=None):
        record = json.loads((path / "critic" / RECORD).read_bytes())
        record["metrics"]["relevance"]["reranking"] |= {"reranks": reranks, "first_stage_weight": 0.0}
        (path / "critic" / RECORD).write_text(json.dumps(record))
        components = components_of(path, overrides)
        (hits,) = components.indexes.retriever().retrieve([Query("What causes cholera?")], 5)
        return versions.search(components.run), [replace(hit, rank_score=0) for hit in hits]

    first_stage, reranked = search(False), search(True)
    assert (first_stage[0] != reranked[0], first_stage[1] != reranked[1]) == (True, True)
    assert search(True, {"search": {"reranker": ""}}) == first_stage == search(True, {"search": {"adapt": "never"}})
    results = run.evaluate(reflection=True)
    assert [row["k"] for row in results["reranking"]] == [1, 3, 5]
    first = results["reranking"][0]
    assert first["critic"]["score"] == pytest.approx(results["recall"]["passage"]["at"][1])
    assert first["gain"]["score"] == pytest.approx(first["critic"]["score"] - first["before"]["score"])
