import csv
import json
import shutil

import httpx
import lxml.html
import optuna
import pytest
from optuna_dashboard import wsgi

import selfrag
from selfrag.corpus.snapshot import Corpus
from selfrag.files import read_rows, write_rows
from selfrag.run import versions as run_versions
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run

QUESTION = "Which bacterium causes cholera?"
PLUGIN = """
def objectives():
    return {"brevity": lambda answer, question: 1 / (1 + len(answer.answer))}
"""


def studies(run):
    found = optuna.get_all_study_summaries(f"sqlite:///{run / 'studies.sqlite3'}", include_best_trial=False)
    return {study.study_name: study.n_trials for study in found}


def test_tune_adds_trials_with_no_model_and_a_later_run_keeps_them(cli, copied, quick, no_model_loads, monkeypatch):
    domain, run = copied
    # Test has no part in a study.
    with monkeypatch.context() as patch:
        questions = Corpus.questions
        patch.setattr(Corpus, "questions", lambda *asked: [q for q in questions(*asked) if q.split != "test"])
        first = json.loads(cli("tune", run, "--trials", 30, "--set", "tune.sampler=random", "--json"))
    assert (first["trials"], first["added"], first["objectives"]) == (38, 30, ["quality", "cost"])
    assert {"accurate", "faithful", "fast", "balanced", "paper"} <= set(first["presets"])
    assert all(set(point["objectives"]) == {"quality", "cost"} and point["params"] for point in first["front"])
    assert first["seconds"] > first["model_seconds"] and "rag" in first["baselines"]
    with no_model_loads():
        assert "38 trials on 12 dev questions; 0 added" in cli("tune", run, "--trials", 0)
    assert "38 trials" in (run / "README.md").read_text(encoding="utf-8")
    with (run / "tune" / "trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 38
    assert {int(row["trial"]) for row in rows if row["on_front"] == "True"} == {p["trial"] for p in first["front"]}
    assert selfrag.adapt(domain, out=run, profile="laptop", settings=quick).ran[0] == "eval"
    assert studies(run) == {first["study"]: 38}

    selfrag.Run(run).presets(add={"mine": 20}, default="mine")
    again = selfrag.adapt(domain, out=run, profile="laptop", settings=quick | {"generator.rank": 4})
    assert studies(run) == {first["study"]: 38, again.metrics["tune"]["study"]: 8}
    listed = again.presets()
    assert (again.metrics["eval"]["preset"], listed["dev"]["mine"]["trial"]) == ("mine", None)
    assert listed["presets"]["mine"]["w_rel"] == float(rows[20]["w_rel"])
    assert "of another study" in cli("presets", run)


def test_presets_that_come_from_another_study_are_announced_and_can_be_had_back(copied, tmp_path, capsys):
    run = selfrag.Run(copied[1])
    before = run.presets()
    run.tune(trials=0, storage=f"sqlite:///{tmp_path}/other.db")
    assert "another study, of 7 trials. The last one keeps its 8" in capsys.readouterr().err
    run.tune(trials=0)
    assert run.presets() == before
    assert "another study" not in capsys.readouterr().err


def test_a_named_trial_becomes_the_default_of_ask_eval_and_the_card(cli, copied, quick):
    domain, run = copied
    trials = json.loads((run / "tune" / "study.json").read_bytes())["trials"]
    assert "mine (default)" in cli("presets", run, "--add", "mine=7", "--default", "mine")
    assert "default preset has changed" in (run / "README.md").read_text(encoding="utf-8")
    changes = {f"decoding.{key}": value for key, value in trials[7]["params"].items()}
    ours, spelled = (selfrag.SelfRAG.from_pretrained(run, settings=given) for given in ({}, changes))
    assert ours.ask(QUESTION) == spelled.ask(QUESTION, preset="paper")
    ours, spelled = ours._answerer.presets, spelled._answerer.presets
    assert ours[None].weights == spelled["paper"].weights != ours["accurate"].weights
    cli("card", run)
    card = (run / "README.md").read_text(encoding="utf-8")
    assert "is the `mine` preset" in card and "has changed" not in card
    assert selfrag.adapt(domain, out=run, profile="laptop", settings=quick).ran == ()
    systems = json.loads(cli("eval", run, "--preset", "all", "--json"))["systems"]
    assert systems["preset mine"]["cost"] == systems["self-rag-tuned"]["cost"]
    assert systems["preset first-passage"]["cost"] < systems["preset paper"]["cost"] / 2
    changed = selfrag.adapt(domain, out=run, profile="laptop", settings=quick | {"tune.preset": "fast"})
    assert changed.metrics["eval"]["preset"] == "fast"
    assert "mine" not in changed.presets(remove=["mine"])["presets"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tune", "--objective", "qualty"], 'no objective "qualty". Did you mean "quality"'),
        (["tune", "--objective", "support"], "needs the judge"),
        (["tune", "--constraint", "support"], "Write it in quotes"),
        (["tune", "--constraint", "quality>=900"], "from 0 to 100"),
        (["tune", "--trials", "2", "--constraint", "quality>=99"], "None of the 10 trials meets quality >= 99"),
        (["tune", "--trials", "-1"], "0 or more"),
        (["tune", "--set", "search.depth=3"], "cannot change search.depth"),
        (["tune", "--set", "decoding.k=40"], "Lower decoding.k"),
        (["tune", "--set", "tune.max_k=40"], "Lower decoding.k and tune.max_k"),
        (["tune", "--set", 'tune.search_modes=["dense"]'], "holds no vectors"),
        (["tune", "--storage", "study.db"], "takes a database URL"),
        (["tune", "--storage", "sqlite://"], "would be lost"),
        (["tune", "--storage", "sqlite:///no/such/folder.db"], "unable to open database file"),
        (["presets", "--add", "mine"], "as in --add mine=42"),
        (["presets", "--add", "mine=1", "--add", "yours=99"], "no trial 99"),
        (["presets", "--add", "fast=1"], "built-in"),
        (["presets", "--add", "<b>=1"], "Cannot name"),
        (["presets", "--default", "fastest"], 'Did you mean "fast"'),
        (["presets", "--remove", "fast"], '"fast" is built in'),
        (["presets", "--remove", "mine"], 'named no preset "mine". Add one'),
    ],
)
def test_a_mistake_is_named_and_changes_no_preset(arguments, message, cli, copied):
    run = selfrag.Run(copied[1])
    before = run.presets()
    assert message in cli(arguments[0], run.path, *arguments[1:], code=2)
    assert run.presets() == before


def test_a_run_with_no_answer_on_dev_cannot_be_tuned(cli, copied, reseal):
    path = copied[1] / "corpus" / "questions.jsonl"
    write_rows(path, [row for row in read_rows(path) if row["split"] != "dev"])
    reseal(path.parent)
    assert 'The "dev" split has no question' in cli("tune", copied[1], code=2)


def test_the_store_is_keyed_by_all_that_changes_a_candidate_and_not_by_the_weights(finished):
    def versions(**overrides):
        run = open_run(RunFolder(finished[1].path), False, overrides)
        return run_versions.generator(run), run_versions.search(run)

    generator, search = versions()
    assert versions(decoding={"w_sup": 2.0, "beam": 3}, device="cpu") == (generator, search)
    assert versions(decoding={"max_new_tokens": 5})[0] != generator != versions(device="cuda:1")[0]
    assert versions(search={"reranker": "other"})[1] != search != versions(search={"depth": 30})[1]


@pytest.fixture(scope="module")
def judged(finished, tiny, tmp_path_factory, reseal, rendering):
    """A study with a judge and a plugin's objective, on questions that hold markup."""
    root = tmp_path_factory.mktemp("judged")
    run, judge = shutil.copytree(finished[1].path, root / "run"), shutil.copytree(tiny["nli"], root / "judge")
    (run / "plugin" / "plugin.py").write_text(PLUGIN, encoding="utf-8")
    path = run / "corpus" / "questions.jsonl"
    write_rows(path, [{**r, "text": r["text"] + " <img src=x onerror=alert(1)> {{ 7*7 }}"} for r in read_rows(path)])
    reseal(path.parent)
    settings = {"tune.judged": 4, "eval.judge": str(judge)}
    objectives = ["quality", "support", "cost", "brevity"]
    with rendering():
        return run, selfrag.Run(run).tune(trials=20, objectives=objectives, settings=settings, trust_plugin_code=True)


def test_the_report_needs_nothing_from_outside_and_shows_text_as_text(judged):
    run, found = judged
    assert (found["judged"], found["objectives"][-1]) == (4, "brevity")
    assert 0 < found["dev"]["paper"]["figures"]["brevity"] < 100
    page = lxml.html.parse(found["report"]).getroot()
    assert (len(page.xpath("//svg")), page.xpath("//script | //img | //link | //*[@src]")) == (4, [])
    links = {value for element in page.iter() for key, value in element.items() if key.endswith("href")}
    assert all(link.startswith("#") for link in links)
    assert {f"#trial-{point['trial']}" for point in found["front"]} <= links
    text = page.text_content()
    assert all(words in text for words in ("<script>alert(1)</script> {{ 7*7 }}", "<img src=x", "citation support"))
    for name in ("front", "importances", "retrieval", "support"):
        assert (run / "tune" / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_study_opens_in_optuna_dashboard(judged):
    run, found = judged
    app = wsgi(f"sqlite:///{run / 'studies.sqlite3'}")
    with httpx.Client(transport=httpx.WSGITransport(app), base_url="http://localhost") as client:
        listed = {row["study_name"]: row["study_id"] for row in client.get("/api/studies").json()["study_summaries"]}
        study = client.get(f"/api/studies/{listed[found['study']]}").json()
    assert (len(study["trials"]), study["objective_names"]) == (20, found["objectives"])


def test_another_cost_of_a_wrong_answer_chooses_again_with_no_model(cli, copied, quick, tiny, no_model_loads):
    domain, run = copied
    judge = shutil.copytree(tiny["nli"], run.parent / "judge")
    settings = quick | {"tune.wrong_cost": 2, "eval.judge": str(judge)}
    first = selfrag.adapt(domain, out=run, profile="laptop", settings=settings)
    assert first.ran == ("tune", "eval", "card") and first.metrics["tune"]["constraints"] == []
    assert first.metrics["tune"]["presets"]["paper"]["abstain_below"] == 0.5
    with no_model_loads():
        shown = " ".join(cli("tune", run, "--set", "tune.wrong_cost=4").split())
    assert "cost 4 times as much as a refusal" in shown and "75 for a refusal" in shown
    assert selfrag.Run(run).presets()["presets"]["paper"]["abstain_below"] == 0.75
    assert list(studies(run).values()) == [8, 8, 8]
