import json
import re
import shutil

import pytest

import selfrag
from selfrag.errors import DataError, SettingsError
from selfrag.files import read_rows


@pytest.fixture(scope="module")
def judging(tiny, tmp_path_factory):
    return {"eval.judge": str(shutil.copytree(tiny["nli"], tmp_path_factory.mktemp("judge") / "nli")), "eval.judged": 5}


def test_eval_repeats_the_runs_figures_with_no_model(cli, copied, no_model_loads):
    with no_model_loads():
        found, stored = json.loads(cli("eval", copied[1], "--json")), selfrag.Run(copied[1]).metrics["eval"]
        with pytest.raises(AssertionError, match="A model was loaded"):
            selfrag.SelfRAG.from_pretrained(copied[1])
    assert (found["n"], found["metric"], found["systems"]) == (stored["n"], "f1", stored["systems"])


def test_the_full_evaluation_adds_a_trained_baseline_ablations_and_citations(
    cli, copied, judging, monkeypatch, rendering
):
    run = selfrag.Run(copied[1])
    before = run.metrics
    found = run.evaluate(baselines="all", ablations=True, reflection=True, settings=judging)
    systems = found["systems"]
    assert {"rag-finetuned", "w_rel=0", "w_sup=0", "w_use=0", "always-retrieve", "never-retrieve"} <= set(systems)
    assert (systems["always-retrieve"]["retrieval_rate"], systems["never-retrieve"]["retrieval_rate"]) == (100, 0)
    assert found["baselines"]["rag-finetuned"]["prompt"] == found["baselines"]["rag"]["prompt"]
    assert 0 < systems["self-rag"]["judged"] <= 5
    assert {"relevance", "support"} <= set(found["reflection"])
    assert run.metrics == before
    monkeypatch.setattr("selfrag.run.comparison.finetune", None)
    changes = [part for key, value in judging.items() for part in ("--set", f"{key}={value}")]
    with rendering():
        out = cli("eval", run.path, "--baselines", "all", "--plot", "curve.svg", *changes)
    assert all(words in out for words in ("rag-finetuned", "against self-rag-tuned", "citation recall"))
    assert "rag-finetuned" in (run.path.parent / "curve.svg").read_text(encoding="utf-8")


def test_a_model_is_scored_on_another_runs_questions_and_index(copied, quick, tmp_path):
    legal = selfrag.adapt("legal", data="starter", profile="laptop", out=tmp_path / "legal", settings=quick)
    found, own = selfrag.Run(copied[1]).evaluate(on=legal), legal.metrics["eval"]
    assert (found["n"], found["unanswerable"], found["recall"]["passage"]["n"]) == (
        own["n"],
        own["unanswerable"],
        own["recall"]["passage"]["n"],
    )
    host, visitor = (found["systems"][name]["calibration_error"] for name in ("own-model", "self-rag-tuned"))
    assert visitor != host == own["systems"]["self-rag-tuned"]["calibration_error"]


def test_every_row_of_a_question_file_is_scored_and_training_questions_are_pointed_out(copied, capsys, tmp_path):
    domain, out = copied
    found = selfrag.Run(out).evaluate(questions=domain / "questions.jsonl")
    assert found["n"] + found["unanswerable"] == 66
    assert "of these 66 questions were used to train or tune" in capsys.readouterr().err
    (tmp_path / "q.csv").write_text("question,answer\nWhy?,\n")
    with pytest.raises(DataError, match="no question with an answer"):
        selfrag.Run(out).evaluate(questions=tmp_path / "q.csv")


def test_mistakes_stop_an_evaluation_at_once(copied, tiny):
    run = selfrag.Run(copied[1])
    with pytest.raises(SettingsError, match="would judge its own work"):
        run.evaluate(settings={"eval.judge": tiny["nli"], "eval.judged": 5})
    with pytest.raises(SettingsError, match=r"ends in \.png"):
        run.evaluate(plot="curve.doc")
    with pytest.raises(SettingsError, match="is a file"):
        run.evaluate(plot=run.path / "README.md" / "curve.png")
    with pytest.raises(SettingsError, match=r"^--set"):
        run.evaluate(settings={"decoding.w_supp": 1})
    with pytest.raises(SettingsError, match='no preset "best"'):
        run.evaluate(preset="best")


def test_ask_gives_the_confidence_that_was_evaluated(finished):

    path = finished[1].path
    rows = list(read_rows(path / "eval" / "predictions.jsonl"))
    answers = selfrag.SelfRAG.from_pretrained(path).ask_many([row["question"] for row in rows])
    assert [answer.confidence for answer in answers] == pytest.approx([row["confidence"] for row in rows], abs=1e-4)


def test_every_answer_is_listed_with_its_grade_and_none_is_stored_among_the_metrics(cli, copied):
    run = selfrag.Run(copied[1])
    found = json.loads(cli("eval", run.path, "--json", "--ablations"))
    assert "no-reflection" in found["systems"]
    for name, system in found["systems"].items():
        grades = [row["systems"][name]["grade"] for row in found["answers"]]
        shares = [100 * grades.count(grade) / len(grades) for grade in ("right", "wrong", "refused")]
        assert [system["right"], system["wrong"], system["refused"]] == pytest.approx(shares)
    assert found["answers"][0]["question"] not in json.dumps(run.metrics["eval"])
    stored = [row["grades"]["top-passage"] for row in read_rows(run.path / "eval" / "predictions.jsonl")]
    assert stored == [row["systems"]["top-passage"]["grade"] for row in found["answers"]]


def test_the_chosen_candidate_is_the_tuned_systems_answer(cli, copied):
    run, three = selfrag.Run(copied[1]), {"decoding.k": 3}
    found = run.evaluate(reflection=True, settings=three)
    scores = {name: row["score"]["score"] for name, row in found["selection"]["answers"].items()}
    assert scores["chosen"] == pytest.approx(found["systems"]["self-rag-tuned"]["never_abstaining"])
    assert scores["best_of_k"] >= max(scores["chosen"], scores["first_passage"])
    assert re.search(r"^best of 3 +\d", cli("eval", run.path, "--reflection", "--set", "decoding.k=3"), re.MULTILINE)


def test_a_loss_is_the_first_thing_that_eval_says(cli, copied, monkeypatch):
    monkeypatch.setattr("selfrag.reporting.tables.loss_warning", lambda results: f"Behind on {results['metric']}.")
    assert cli("eval", copied[1], "--questions", copied[0] / "questions.jsonl").startswith("Behind on f1.")


def test_an_untrained_run_with_no_questions_scores_its_baselines_on_a_file(cli, make_domain, quick, tiny, tmp_path):
    domain, file = make_domain(tmp_path / "clinic"), tmp_path / "asked.csv"
    spec = domain / "domain.toml"
    spec.write_text(spec.read_text().replace('questions = "questions.jsonl"', ""))
    file.write_text("question,answer\nWhat causes cholera?,Vibrio cholerae\nWhat causes Ebola?,\n")
    settings = quick | {"generator.model": tiny["llama"], "tune.wrong_cost": 2}
    run = selfrag.adapt(domain, out=tmp_path / "run", profile="laptop", until="index", settings=settings)
    found = run.evaluate(questions=file)
    assert set(found["systems"]) == {"closed-book", "rag", "top-passage"}
    assert found["baselines"]["rag"] == {"prompt": "system-message", "k": 3, "signal": "probability", "threshold": None}
    out = cli("eval", run.path, "--questions", file)
    assert all(words in out for words in ("gold: Vibrio cholerae", "rag [wrong]", "default prompt", "not trained"))
    assert "selfrag run" in cli("eval", run.path, code=2)


def test_a_chat_models_baseline_may_refuse_and_its_finetuned_one_has_a_threshold(
    cli, make_domain, quick, judging, tiny, tmp_path
):
    settings = quick | {"generator.model": tiny["llama"], "tune.wrong_cost": 2, "eval.setup_questions": 4}
    settings |= {"eval.rag_k": "[1]", "eval.judge": judging["eval.judge"], "eval.judged": 2}
    changes = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    out = cli("run", make_domain(tmp_path / "clinic"), "--out", "run", "--profile", "laptop", *changes)
    assert re.search(r"^system +right +wrong +refused .* token F1$", out, re.MULTILINE)
    found = selfrag.Run(tmp_path / "run").evaluate(baselines="all")
    assert set(found["baselines_on_dev"]["rag"]) == {"system-message, k=1", "user-turn, k=1"}
    assert [found["baselines"][name]["threshold"] is None for name in ("rag", "rag-finetuned")] == [True, False]
