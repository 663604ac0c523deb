"""A run whose generator is an instruct model, under the default recipe."""

import shutil
import weakref

import pytest

import selfrag
from selfrag.files import read_json, read_rows
from selfrag.records import HIDDEN
from selfrag.run.models import Models
from selfrag.run.open import locate_run, open_run

ALWAYS = {"decoding.threshold": 0, "decoding.abstain_below": 0, "decoding.grounded": False}
QUESTION = "Which bacterium causes cholera?"


@pytest.fixture(scope="module")
def default_recipe(quick, tiny):
    switched_off = ("reflection.enabled", "tune.wrong_cost", "eval.setup_questions", "eval.rag_k", "decoding.grounded")
    settings = {key: value for key, value in quick.items() if key not in switched_off}
    return settings | {
        "generator.model": tiny["llama-tied"],
        "search.reranker": tiny["reranker"],
        "teacher.rows": 30,
        "reflection.questions": 8,
    }


@pytest.fixture(scope="module")
def trained(make_domain, default_recipe, tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    domain = make_domain(root / "clinic")
    return domain, selfrag.adapt(domain, out=root / "run", profile="laptop", settings=default_recipe)


def test_it_trains_on_its_own_text_for_what_the_search_returns_and_on_no_reply(trained):
    run = trained[1]
    rows = list(read_rows(run.path / "annotate" / "texts.jsonl"))
    cited = [row for row in rows if row["steps"][0]["passage"]]
    gold = {answer for row in read_rows(run.path / "corpus" / "questions.jsonl") for answer in row["answers"]}
    assert (run.metrics["generator"]["format"], len({row["instruction"] for row in cited})) == ("chat", 8)
    assert {row["steps"][0]["relevance"] for row in cited} >= {"[Relevant]", "[Irrelevant]"}
    assert all(row["steps"][0]["text"] and row["steps"][0]["text"] not in gold for row in cited)
    assert {row["output"] for row in rows if row not in cited} == {"[Retrieval]", "[No Retrieval]"}
    assert "I don't know" in read_json(run.path / "generator" / "generator.json")["chat"]["with_passage"]


def test_it_answers_with_no_critic_and_its_export_answers_alike(trained, tmp_path):
    run = shutil.copytree(trained[1].path, tmp_path / "run")
    export = selfrag.export(run, tmp_path / "export", with_corpus=True, merged=True)
    shutil.rmtree(run / "critic")
    ours, theirs = (selfrag.SelfRAG.from_pretrained(path, settings=ALWAYS).ask(QUESTION) for path in (run, export.path))
    assert ours.segments and ours.answer == theirs.answer
    assert ours.segments[0].support == pytest.approx(theirs.segments[0].support)
    assert selfrag.SelfRAG.from_pretrained(run).ask(QUESTION, strategy="one-step").trace


def test_a_reply_of_random_words_gives_way_to_a_quote_and_the_study_weighs_the_evidence(trained):
    answer = selfrag.SelfRAG.from_pretrained(trained[1], settings=ALWAYS | {"decoding.max_passages": 1}).ask(QUESTION)
    (event,) = [event for event in answer.trace if event.action == "quote"]
    assert event.drafted != answer.answer == event.corrected
    assert set(answer.answer.split()) <= set(answer.segments[0].passage.text.split())
    assert "evidence" in trained[1].metrics["tune"]["calibration"]["correct"]["terms"]


def test_the_generator_its_base_and_the_judge_are_never_in_memory_together(trained):
    run = open_run(locate_run(trained[1].path), False, {})
    models, alive = Models(run), []
    for load in (models.base_engine, models.engine, lambda: models.judge(run.settings.eval.judge), models.engine):
        alive.append(weakref.ref(load()))
        assert [reference() is not None for reference in alive] == [False] * (len(alive) - 1) + [True]


@pytest.mark.parametrize(
    ("change", "first"),
    [({}, ()), ({"reflection.epochs": 1}, ("generator",)), ({"reflection.questions": 6}, ("annotate",))],
)
def test_only_what_a_setting_bears_on_is_redone(trained, default_recipe, tmp_path, change, first):
    run = shutil.copytree(trained[1].path, tmp_path / "run")
    done = selfrag.adapt(trained[0], out=run, profile="laptop", settings=default_recipe | change, until="generator")
    assert done.ran[:1] == first


@pytest.mark.slow
def test_a_folder_alone_gives_a_run_with_the_default_question_writer(make_domain, default_recipe, tmp_path):
    domain = make_domain(tmp_path / "clinic")
    (domain / "domain.toml").write_text('name = "clinic"\n[data.own]\ndocuments = "documents"\n')
    real = {"questions.synthetic_count": 40, "teacher.nli": "cross-encoder/nli-deberta-v3-small"}
    run = selfrag.adapt(domain, out=tmp_path / "run", profile="laptop", settings=default_recipe | real)
    questions = list(read_rows(run.path / "label" / "written_questions.jsonl"))
    assert set(run.metrics["label"]["written_questions"]) == {"train", "dev", "test"}
    assert len({row["text"].split()[0].lower() for row in questions}) >= 4
    model = selfrag.SelfRAG.from_pretrained(run, settings=ALWAYS)
    twins = [row for row in questions if not row["answers"]]
    read = [model.ask(row["text"], filter=row["filter"]).trace[0].candidates for row in twins]
    assert any(read) and run.metrics["eval"]["synthetic"]
    for row, candidates in zip(twins, read, strict=True):
        assert not {each.passage.id for each in candidates} & set(row["filter"][HIDDEN].split())
