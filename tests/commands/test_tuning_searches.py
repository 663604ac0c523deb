"""A study that tries other search modes, rerankers and more passages, and presets that chose one."""

import json
import shutil
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

import selfrag
from selfrag.decoding.confidence import RETRIEVER_FEATURES, Calibration
from selfrag.files import read_json, read_rows, write_rows
from selfrag.records import Query
from selfrag.run.comparison import Comparison
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.run.presets import Presets
from selfrag.search.method import SearchMethod

QUESTION = "Which bacterium causes cholera?"


@pytest.fixture(scope="module")
def searched(make_domain, quick, tiny, tmp_path_factory):
    """A hybrid run with no reranker, whose default preset is the trial that reranks dense search."""
    root = tmp_path_factory.mktemp("searched")
    reranker = shutil.copytree(tiny["reranker"], root / "sorter")
    settings = quick | {"index.mode": "hybrid", "index.embedder": tiny["reranker"], "teacher.rows": 30}
    settings |= {"tune.search_modes": ["dense"], "tune.rerankers": [str(reranker)], "tune.max_k": 4}
    settings |= {"tune.trials": 14, "tune.questions": 6, "decoding.depth": 1, "eval.rag_k": [1]}
    run = selfrag.adapt(
        make_domain(root / "clinic"), out=root / "run", profile="laptop", settings=settings, until="tune"
    )
    trials = read_json(run.path / "tune" / "study.json")["trials"]
    trial = next(t for t in trials if (t["params"]["search_mode"], t["params"]["reranker"]) == ("dense", "sorter"))
    run.presets(add={"mine": trial["number"]}, default="mine")
    return run, trials, trial, SearchMethod("dense", str(reranker))


def read(answer):
    """The passages that the first search gave to the generator."""
    return sorted(candidate["passage"]["id"] for candidate in answer["trace"][0]["candidates"])


def top(run, mode, reranker):
    """The same, from a plain search with those settings."""
    opened = open_run(RunFolder(run.path), False, {"index": {"mode": mode}, "search": {"reranker": reranker}})
    with closing(Components.of(opened)) as components:
        return sorted(hit.passage.id for hit in components.indexes.retriever().retrieve([Query(QUESTION)], 3)[0])


def test_every_search_is_tried_and_calibrated_and_the_fixed_presets_keep_the_runs_own(searched):
    run, trials, _, method = searched
    summary, presets = run.metrics["tune"], Presets(open_run(RunFolder(run.path), False, {}))
    tried = {(trial["params"]["search_mode"], trial["params"]["reranker"]) for trial in trials}
    assert tried == {(mode, reranker) for mode in ("hybrid", "dense") for reranker in ("none", "sorter")}
    assert max(trial["params"]["k"] for trial in trials) == 4 and summary["presets"]["paper"]["k"] == 3
    fitted = {(row["search_mode"], row["reranker"]): row["calibration"] for row in summary["search_methods"]}
    assert len(set(map(json.dumps, fitted.values()))) == 4
    assert (presets["mine"].search, presets["mine"].calibration) == (
        method,
        Calibration.from_row(fitted["dense", "sorter"]),
    )
    assert (presets["paper"].search, presets["paper"].calibration) == (
        None,
        Calibration.from_row(summary["calibration"]),
    )


def test_ask_and_serve_search_as_the_preset_chose_unless_a_setting_says_otherwise(searched):
    run, *_, method = searched
    model = selfrag.SelfRAG.from_pretrained(run)
    answer, own = model.ask(QUESTION).to_dict(), model.ask(QUESTION, preset="paper").to_dict()
    assert read(answer) == top(run, "dense", method.reranker) != read(own) == top(run, "hybrid", "")
    with TestClient(selfrag.create_app(run.path, api_key="key"), headers={"Authorization": "Bearer key"}) as client:
        served = client.post("/ask", json={"question": QUESTION, "weights": {"w_sup": 1.0}}).json()
    assert read(served) == read(answer) and served["confidence"] == pytest.approx(answer["confidence"], abs=1e-4)
    plain = selfrag.SelfRAG.from_pretrained(run, settings={"search.reranker": ""}).ask(QUESTION).to_dict()
    assert read(plain) == top(run, "dense", "") != read(answer)


def test_eval_gives_the_trials_metrics_and_the_baselines_get_the_same_search(searched):
    run, _, trial, method = searched
    with closing(Components.of(open_run(RunFolder(run.path), False, {}))) as components:
        presets, dev = Presets(components.run), components.run.questions("dev", 6)
        comparison = Comparison(components, dev, presets["mine"].search)
        for name in ("mine", "paper"):
            comparison.add_self_rag(name, components.decoder(comparison.retriever), presets[name])
    costs = {name: sum(system.costs["cost"]) / len(dev) for name, system in comparison.systems.items()}
    paper = run.metrics["tune"]["dev"]["paper"]["figures"]["cost"]
    assert costs == pytest.approx({"mine": trial["figures"]["cost"], "paper": paper})
    as_set = run.evaluate(preset="paper", settings={"index.mode": "dense", "search.reranker": method.reranker})
    results = run.evaluate()
    assert (results["recall"], results["systems"]["rag"]["cost"]) == (
        as_set["recall"],
        as_set["systems"]["rag"]["cost"],
    )


def test_an_export_takes_the_reranker_along_and_an_index_with_no_vectors_is_announced(
    searched, finished, tmp_path, capsys
):
    run, *_, method = searched
    expected = selfrag.SelfRAG.from_pretrained(run).ask(QUESTION).to_dict()
    export = selfrag.export(run, tmp_path / "export", with_corpus=True).path.rename(tmp_path / "moved")
    assert "| search | dense, reranked by sorter |" in (export / "README.md").read_text(encoding="utf-8")
    search = Presets(open_run(RunFolder(export), False, {}))[None].search
    assert search == SearchMethod("dense", str(export / "models" / "reranker-1"))
    answer = selfrag.SelfRAG.from_pretrained(export).ask(QUESTION).to_dict()
    assert read(answer) == read(expected) and answer["confidence"] == pytest.approx(expected["confidence"], abs=1e-4)
    elsewhere = selfrag.SelfRAG.from_pretrained(export, index=finished[1].path).ask(QUESTION).to_dict()
    assert read(elsewhere) == top(finished[1], "bm25", method.reranker)
    assert 'the preset "mine" searches by bm25 and not by dense' in capsys.readouterr().err


def test_a_named_preset_keeps_its_search_when_a_later_study_has_none(searched, tmp_path):
    run = selfrag.Run(shutil.copytree(searched[0].path, tmp_path / "run"))
    results = run.tune(trials=0, settings={"tune.search_modes": [], "tune.rerankers": [], "tune.max_k": 0})
    assert "reranker" not in results["presets"]["accurate"] and results["dev"]["mine"]["trial"] is None
    mine = Presets(open_run(RunFolder(run.path), False, {}))["mine"]
    assert (mine.search, mine.calibration.ignored) == (searched[3], RETRIEVER_FEATURES)


def test_synthetic_questions_try_no_alternative(copied, tiny, capsys, reseal):
    path = copied[1] / "corpus" / "questions.jsonl"
    write_rows(path, [row | {"synthetic": True} for row in read_rows(path)])
    reseal(path.parent)
    results = selfrag.Run(copied[1]).tune(trials=0, settings={"tune.rerankers": [tiny["reranker"]], "tune.max_k": 5})
    assert "tries no other search" in capsys.readouterr().err
    assert results["trials"] == 7 and "reranker" not in results["presets"]["accurate"]
