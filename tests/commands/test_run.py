import json
import subprocess
import sys
import time

import pytest
from filelock import FileLock

import selfrag
from selfrag.commands.check import check_task
from selfrag.errors import DataError, ModelError, RunError, SettingsError
from selfrag.files import read_json, read_rows, write_rows
from selfrag.search.embedded import EmbeddedIndex
from selfrag.stages.registry import STAGES

QUESTION = "Which bacterium causes cholera?"
ALWAYS = {"decoding.threshold": 0, "decoding.abstain_below": 0}


def adapt(domain, out, settings, **options):
    return selfrag.adapt(domain, out=out, profile="laptop", settings=settings, **options)


def test_a_run_has_every_stage_a_manifest_and_nothing_pickled(finished):
    run = finished[1]
    manifest = read_json(run.path / "manifest.json")
    assert run.ran == tuple(manifest["stages"]) == tuple(name for name in STAGES if name != "self_search")
    assert (manifest["format"], manifest["seed"], manifest["settings"]["tune"]["trials"]) == (2, 0, 8)
    assert {"closed-book", "rag", "self-rag", "self-rag-tuned"} <= set(run.metrics["eval"]["systems"])
    assert set(run.metrics["critic"]) == {"retrieve", "relevance", "support", "utility"}
    assert not [path for path in run.path.rglob("*") if path.suffix in (".bin", ".pt", ".pkl")]
    row = next(read_rows(run.path / "annotate" / "texts.jsonl"))
    assert {"instruction", "input", "output", "id", "dataset_name"} <= set(row)


def test_no_dev_or_test_question_reaches_training(finished):
    path = finished[1].path
    held_out = {row["text"] for row in read_rows(path / "corpus" / "questions.jsonl") if row["split"] != "train"}
    trained = {row["instruction"] for row in read_rows(path / "annotate" / "texts.jsonl")}
    taught = {row["case"]["instruction"] for row in read_rows(path / "label" / "labels.jsonl")}
    assert len(held_out) == 24
    assert trained and taught
    assert not held_out & (trained | taught)


def test_everyday_questions_teach_the_gate_to_search_and_teach_no_answer(finished):
    rows = list(read_rows(finished[1].path / "annotate" / "texts.jsonl"))
    everyday = [row for row in rows if row["id"].startswith("everyday-")]
    assert len({row["instruction"] for row in everyday}) == 24
    assert any(row["instruction"].lower().startswith("can i ") for row in everyday)
    assert {row["output"] for row in everyday} == {"[Retrieval]"}


def test_the_card_holds_the_runs_figures_and_keeps_text_as_text(finished):
    run = finished[1]
    card = (run.path / "README.md").read_text(encoding="utf-8")
    passage = run.metrics["eval"]["systems"]["top-passage"]
    assert f"| top-passage | {passage['score']:.1f} ({passage['low']:.1f} to {passage['high']:.1f})" in card
    assert "# A &lt;script&gt;alert(1)&lt;/script&gt; \\{\\{ 7\\*7 \\}\\} 병원" in card
    assert "- Not \\| medical \\*advice\\*." in card


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ()),
        ({"eval.resamples": 50}, ("eval", "card")),
        ({"tune.preset": "fast"}, ("eval", "card")),
        ({"tune.trials": 10}, ("tune", "eval", "card")),
        ({"generator.rank": 4}, ("generator", "tune", "eval", "card")),
    ],
)
def test_only_stages_whose_inputs_changed_run_again_in_a_moved_run(copied, quick, change, expected):
    assert adapt(*copied, quick | change).ran == expected


@pytest.mark.slow
def test_a_run_killed_in_every_stage_resumes_to_the_same_figures(finished, quick, tmp_path):
    domain, whole = finished
    out = tmp_path / "run"
    code = f"import selfrag; selfrag.adapt({str(domain)!r}, out={str(out)!r}, profile='laptop', settings={quick!r})"
    for mark in (".corpus.*", ".critic.*/relevance", ".generator.*", "studies.sqlite3", ".eval.*"):
        with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not any(out.glob(mark)):
                time.sleep(0.01)
            process.kill()
        assert process.returncode == -9
    resumed = adapt(domain, out, quick)
    assert resumed.ran == ("eval", "card")
    assert resumed.metrics == whole.metrics
    for name in ("generator/adapter_model.safetensors", "eval/predictions.jsonl"):
        assert (out / name).read_bytes() == (whole.path / name).read_bytes()


def test_a_second_writer_is_refused(copied, quick):
    with FileLock(copied[1] / ".lock"), pytest.raises(RunError, match="Another process is writing"):
        adapt(*copied, quick)


def test_mistakes_are_named_and_lose_nothing(copied, quick, tmp_path):
    domain, out = copied
    with pytest.raises(SettingsError, match='Did you mean "critic"'):
        adapt(domain, out, quick, until="critik")
    with pytest.raises(ModelError, match=r"generator\.model: Cannot fetch"):
        adapt(domain, out, quick | {"generator.model": str(tmp_path / "no" / "model")})
    with pytest.raises(RunError, match='holds a run of "clinic"'):
        adapt("legal", out, quick, data="starter")
    with pytest.raises(RunError, match="exists and is not a run"):
        adapt(domain, domain / "documents", quick)
    assert adapt(domain, out, quick).ran == ()


def test_a_newer_format_is_refused(copied):
    path = copied[1] / "manifest.json"
    path.write_text(json.dumps({**read_json(path), "format": 99}))
    with pytest.raises(RunError, match="Upgrade selfrag"):
        selfrag.SelfRAG.from_pretrained(copied[1])


def test_a_moved_run_answers_with_no_critic_and_no_domain(copied):
    domain, out = copied
    domain.rename(domain.with_name("gone"))
    (out / "critic").rename(out.with_name("no-critic"))
    model = selfrag.SelfRAG.from_pretrained(out, settings=ALWAYS)
    assert {s.passage.doc for s in model.ask(QUESTION, filter={"doc": "dengue.md"}).segments} == {"dengue.md"}
    assert {s.passage.doc for s in model.ask("cholera", preset="paper").segments} == {"cholera.md"}
    with pytest.raises(SettingsError, match='no preset "quick"'):
        model.ask(QUESTION, preset="quick")
    with pytest.raises(DataError, match="takes a list"):
        model.ask_many("Hi")
    for bad, cause in ((" ", "is empty"), (None, "as a string"), ("word " * 5000, "the limit is 2,000")):
        with pytest.raises(DataError, match=cause):
            model.ask(bad)


def test_refresh_follows_documents_and_keeps_weights_and_presets(copied, finished, quick):
    domain, out = copied
    (domain / "documents" / "dengue.md").unlink()
    (domain / "documents" / "new.md").write_text("# Zorbitis\n\nZorbitis is cured by rest.\n")
    run = selfrag.Run(out)
    done = run.refresh(domain=domain)
    assert (done.documents_changed, done.documents_removed, done.passages_added, done.figures_are_older) == (
        1,
        1,
        1,
        True,
    )
    assert all(run.metrics[stage] == finished[1].metrics[stage] for stage in ("generator", "tune", "eval"))
    assert "older than the documents" in (out / "README.md").read_text(encoding="utf-8")
    assert selfrag.SelfRAG.from_pretrained(run, settings=ALWAYS).ask("zorbitis").segments[0].passage.doc == "new.md"
    assert run.refresh().passages_added == 0
    assert "eval" in adapt(domain, out, quick).ran
    assert "older than the documents" not in (out / "README.md").read_text(encoding="utf-8")


def test_plugin_code_from_elsewhere_runs_only_behind_the_flag(copied, tmp_path):
    out, mark = copied[1], tmp_path / "ran"
    (out / "plugin" / "plugin.py").write_text(f"open({str(mark)!r}, 'w').close()\n")
    for opening in (
        selfrag.SelfRAG.from_pretrained,
        lambda run: selfrag.Run(run).refresh(),
        lambda run: selfrag.load_domain(run / "plugin"),
    ):
        with pytest.raises(RunError, match="--trust-plugin-code"):
            opening(out)
    assert not mark.exists()
    selfrag.SelfRAG.from_pretrained(out, trust_plugin_code=True).ask("cholera")
    assert mark.exists()


@pytest.mark.parametrize(("domain", "metric"), [("legal", "f1"), ("support", "rouge_l")])
@pytest.mark.slow
def test_the_other_starter_sets_run_with_a_decoder_only_model(domain, metric, tiny, quick, tmp_path):
    models = {"generator.model": tiny["llama-tied"], "critic.model": tiny["llama"], "critic.support_model": ""}
    run = adapt(domain, tmp_path, quick | models | {"critic.min_steps": 0}, data="starter")
    assert (run.metrics["generator"]["family"], run.metrics["eval"]["metric"]) == ("decoder-only", metric)
    assert (run.metrics["eval"]["baselines"]["rag"]["threshold"] is not None) == (domain == "legal")


def test_check_finds_faults_before_training(make_domain, quick, tmp_path):
    domain = make_domain(tmp_path / "clinic")
    clean = check_task(selfrag.load_domain(domain).task(None, "laptop", quick))
    assert (clean.errors, clean.warnings, clean.documents) == ((), (), 11)
    assert clean.recall["document"].at[5] > 90
    assert clean.minutes > 1
    (domain / "prompts").mkdir()
    (domain / "prompts" / "support.jinja").write_text("{{ pasage }")
    (domain / "documents" / "bad.pdf").write_bytes(b"not a PDF")
    rows = [
        {"question": QUESTION, "answer": "Vibrio cholerae", "doc": "cholera.md", "split": "train"},
        {"question": "Who?", "answer": "nobody at all", "evidence": "words that no document holds", "split": "dev"},
    ]
    with (domain / "questions.jsonl").open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    found = check_task(selfrag.load_domain(domain).task(None, "laptop", quick))
    assert "support.jinja" in found.errors[0]
    assert any("is in train and test" in line for line in found.errors)
    assert ["bad.pdf" in found.warnings[0], "Who?" in found.warnings[1]] == [True, True]


def test_check_tries_the_hooks_and_names_a_misspelt_one(make_domain, quick, tmp_path):
    domain = make_domain(tmp_path / "clinic")
    (domain / "plugin.py").write_text("def verfy(a, b): ...\ndef tidy(a): ...\ndef metric(a, b): return 7\n")
    found = check_task(selfrag.load_domain(domain).task(None, "laptop", quick))
    assert ["metric returned 7. Return a number from 0 to 1" in line for line in found.errors] == [True]
    assert ['"verfy" is no hook' in line and 'mean "verify"' in line for line in found.warnings] == [True]


def test_an_interrupted_refresh_resumes_and_reads_the_copied_projects_documents(copied, monkeypatch):
    domain, out = copied
    (domain / "documents" / "new.md").write_text("# Zorbitis\n\nZorbitis is cured by rest.\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(EmbeddedIndex, "sync", lambda *_: 1 / 0)
        selfrag.Run(out).refresh()
    with pytest.raises(RunError, match="selfrag refresh"):
        selfrag.SelfRAG.from_pretrained(out)
    done = selfrag.Run(out).refresh()
    assert (done.passages_added, done.plugin) == (1, domain)


def test_a_broken_plugin_leaves_the_finished_model_answering(copied, quick):
    domain, out = copied
    (domain / "plugin.py").write_text("def broken(:\n")
    with pytest.raises(SettingsError, match="SyntaxError"):
        adapt(domain, out, quick)
    model = selfrag.SelfRAG.from_pretrained(out, settings=ALWAYS)
    assert model.ask("cholera", filter={"doc": "CHOLERA"}).segments[0].passage.doc == "cholera.md"
    with pytest.raises(DataError, match="is not in the corpus"):
        model.ask("cholera", filter={"doc": "plague.md"})


def test_a_new_generator_never_gets_the_old_ones_figures(copied, quick):
    domain, out = copied
    card = (out / "README.md").read_text(encoding="utf-8")
    adapt(domain, out, quick | {"generator.rank": 4}, until="generator")
    selfrag.Run(out).refresh()
    assert (out / "README.md").read_text(encoding="utf-8") == card


def test_a_bad_test_question_stops_a_run_before_training(make_domain, quick, tmp_path):
    domain = make_domain(tmp_path / "clinic")
    with (domain / "questions.jsonl").open("a") as file:
        file.write(json.dumps({"question": "Why?", "answer": "", "filter": {"regoin": "eu"}, "split": "test"}) + "\n")
    with pytest.raises(selfrag.SelfRAGError, match='filter key "regoin"'):
        adapt(domain, tmp_path / "run", quick)
    assert list(selfrag.Run(tmp_path / "run").metrics) == ["corpus", "index"]


@pytest.mark.slow
def test_a_closed_set_with_few_questions_is_trained_and_reported_beside_the_majority(make_domain, quick, tmp_path):
    domain = make_domain(tmp_path / "clinic")
    rows = [
        {"question": row["question"], "doc": row["doc"], "answer": "No" if index % 3 == 0 else "Yes"}
        for index, row in enumerate(read_rows(domain / "questions.jsonl"))
    ]
    write_rows(domain / "questions.jsonl", rows)
    run = adapt(domain, tmp_path / "run", quick | {"answer.style": "closed", "answer.choices": ["yes", "no"]})
    said = {text for row in read_rows(run.path / "eval" / "predictions.jsonl") for text in row["answers"].values()}
    assert "yes" in said <= {"yes", "no", ""}
    assert run.metrics["eval"]["metric"] == "accuracy"
    assert "| majority |" in (run.path / "README.md").read_text(encoding="utf-8")
