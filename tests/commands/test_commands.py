import io
import json
import os
import subprocess
import sys
import zipfile

import pytest

from selfrag.cli.answer_view import show
from selfrag.domain.discovery import bundled_root
from selfrag.records import Answer, Passage, Segment

ALWAYS = ["--set", "decoding.threshold=0", "--set", "decoding.abstain_below=0"]


def flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def heavy_imports(*arguments):
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); from selfrag.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return {"torch", "transformers", "spacy", "optuna", "pydantic"} & set(done.stdout.splitlines()[-1].split())


def test_help_and_a_finished_run_import_nothing_heavy(copied, quick):
    assert heavy_imports("--help") == set()
    assert heavy_imports("run", copied[0], "--out", copied[1], "--profile", "laptop", *flags(quick)) == {"pydantic"}


def test_run_closes_with_its_table_and_the_next_command(cli, copied, quick):
    out = cli("run", copied[0], "--out", "run", "--profile", "laptop", *flags(quick))
    assert out.count("up to date") == 9
    assert "self-rag-tuned" in out
    assert out.endswith('Next: selfrag ask run "Your question"\n')


def test_ask_prints_the_fixed_json_for_one_question_and_for_a_file(cli, finished, tmp_path):
    one = json.loads(cli("ask", finished[1].path, "cholera", "--json", *ALWAYS))
    assert {"answer", "abstained", "confidence", "utility", "segments"} <= set(one)
    assert set(one["segments"][0]) == {"text", "retrieved", "relevance", "support", "passage", "passages", "marks"}
    assert {"id", "doc", "title", "text"} <= set(one["segments"][0]["passage"])
    (tmp_path / "q.csv").write_text("Question;Filter\ncholera;\ndengue;doc=cholera.md\ncholera;\n", encoding="utf-16")
    many = json.loads(cli("ask", finished[1].path, "--questions", "q.csv", "--json", *ALWAYS))
    assert [row["answer"] for row in many] == [one["answer"], "", one["answer"]]
    assert "cholera.md (relevance" in cli("ask", finished[1].path, "cholera", *ALWAYS)


def test_a_scaffold_is_checked_searched_and_run_unedited(cli, quick, tmp_path):
    cli("new", "mine")
    checked = cli("check", "mine", *flags(quick))
    assert "a run will take about" in checked
    assert "reads the rules and examples that you add to prompts/" in checked
    hits = json.loads(cli("search", "mine", 'title:(the OR C++ " days', "-k", "2", "--json", *flags(quick)))
    assert len(hits) == 2
    assert {"id", "doc", "title", "text", "score"} <= set(hits[0])
    cli("run", "mine", "--profile", "laptop", *flags(quick))
    assert "model-written sample data" in (tmp_path / "runs" / "mine" / "README.md").read_text(encoding="utf-8")
    assert "0 added or edited" in cli("refresh", "runs/mine")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "biomedicl"], 'Did you mean "biomedical"'),
        (["run", "biomedical", "--data", "covid"], "covid-qa"),
        (["run", "biomedical", "--profile", "tpu"], "Valid: extractive, gpu, laptop"),
        (["run", "biomedical", "--set", "generator.epoch=1"], 'Did you mean "epochs"'),
        (["run", "biomedical", "--set", "decoding.k=many"], "decoding.k"),
        (["run", "biomedical", "--set", "seed"], "KEY=VALUE"),
        (["run", "biomedical", "--set", "index.url=https://me:hunter2@localhost"], "SELFRAG_SEARCH_PASSWORD"),
        (["ask", "runs/none", "Why?"], "There is no run"),
        (["ask", ".", "Why?"], "is not a run"),
        (["ask", ".", "Why?", "--questions", "q.csv"], "Give one question"),
        (["ask", ".", "--questions", "none.csv"], "none.csv"),
        (["eval", "none"], "There is no run"),
        (["eval", ".", "--baselines", "some"], 'Write "all"'),
        (["grade", ".", "rows.csv"], "is not a run"),
        (["rows", ".", "out"], "is not a run"),
        (["preview", "biomedical", "--group", "suport"], 'Did you mean "support"'),
        (["refresh", "none"], "There is no run"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(cli, arguments, message):
    error = cli(*arguments, code=2)
    assert message in error
    assert "hunter2" not in error


@pytest.mark.slow
def test_a_built_wheel_finds_the_bundled_domains_and_runs_a_starter_set(quick, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, bundled_root()]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    code = "import selfrag.cli.main as m; print(m.__file__); m.main()"
    command = [
        sys.executable,
        "-c",
        code,
        "run",
        "biomedical",
        "--data",
        "starter",
        "--profile",
        "laptop",
        *flags(quick),
    ]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert (tmp_path / "runs" / "biomedical-starter" / "README.md").is_file()


@pytest.mark.parametrize(("confidence", "marked"), [(0.03, True), (0.9, False)])
def test_a_doubtful_answer_says_so(capsys, confidence, marked):
    show(Answer("Paris", False, confidence, 0.0, (Segment("Paris", False, None, None, None),)))
    assert ("Doubtful" in capsys.readouterr().out) == marked


def test_an_abstention_shows_the_nearest_passages(capsys):
    show(Answer("", True, 0.01, 0.0, nearest=(Passage("p", "care.md", "Care", "Wipe the screen."),)))
    out = capsys.readouterr().out
    assert out.startswith("I don't know")
    assert "| Wipe the screen." in out


def test_ask_traces_and_with_no_question_reads_them_line_by_line(cli, finished, monkeypatch):
    out = cli("ask", finished[1].path, "Which virus?", "--trace", "--preset", "paper", *ALWAYS)
    assert 'Segment 1: Searched the documents. Query: "Which virus?"' in out and "lost: it" in out
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"cholera\n\n{'x' * 3000}\ndengue\nexit\nmeasles\n"))
    lines = cli("ask", finished[1].path, "--json", *ALWAYS).splitlines()
    assert [json.loads(line)["question"] for line in lines] == ["cholera", "dengue"]
