import json
import shutil

import pytest

import selfrag
from selfrag.files import read_rows, write_rows
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.run.tuning_questions import TUNING_QUESTIONS


@pytest.fixture(scope="module")
def unlabelled(make_domain, quick, tiny, tmp_path_factory):
    """A run whose dev and test are synthetic, its settings, and its domain's questions in a user's words."""
    root = tmp_path_factory.mktemp("unlabelled")
    domain = make_domain(root / "clinic")
    rows = list(read_rows(domain / "questions.jsonl"))
    write_rows(domain / "questions.jsonl", [row for row in rows if row["split"] == "train"])
    (domain / "domain.toml").write_text((domain / "domain.toml").read_text("utf-8") + "public = true\n", "utf-8")
    judge = shutil.copytree(tiny["nli"], root / "judge")
    settings = quick | {"questions.writer": "google/flan-t5-small", "questions.synthetic_count": 80}
    settings |= {"tune.wrong_cost": 2, "eval.judge": str(judge), "eval.rag_k": [1], "decoding.depth": 1}
    selfrag.adapt(domain, out=root / "run", profile="laptop", settings=settings)
    own = [{"question": f"Zebra, {row['question']}", "answer": row["answer"], "doc": row["doc"]} for row in rows]
    return root, settings, own


@pytest.fixture
def project(unlabelled, tmp_path):
    root, settings, rows = unlabelled
    domain, run = (shutil.copytree(root / name, tmp_path / name) for name in ("clinic", "run"))
    return domain, run, settings, rows


def opened(run):
    return open_run(RunFolder(run), False, {})


def card_of(run):
    return (run / "README.md").read_text(encoding="utf-8")


def test_a_card_with_only_synthetic_questions_claims_nothing(project):
    metadata, body = card_of(project[1]).split("\n---\n", 1)
    top = body.partition("\n## ")[0]
    assert "has not been measured on real questions" in top and "selfrag tune RUN --questions FILE" in top
    assert "%" not in top and "model-index" not in metadata and "selfrag:hidden" not in body
    assert "against rag" not in body and "| rag |" not in body and "Gold:" not in body
    assert "cost twice as much as a refusal" in body


def test_real_questions_tune_with_no_training_and_a_third_of_them_is_the_test(cli, project, tmp_path):
    domain, run, settings, rows = project
    write_rows(path := tmp_path / "own.jsonl", rows)
    first = json.loads(cli("tune", run, "--questions", path, "--json"))
    dev, test = opened(run).questions("dev"), opened(run).questions("test")
    assert (first["synthetic"], first["questions"], len(dev) + len(test)) == (False, len(dev), 66)
    assert 18 <= len(test) <= 26 and not {q.doc for q in dev} & {q.doc for q in test}
    assert all(question.synthetic for question in opened(run).domain_questions("dev"))
    assert "has not been measured on real questions" in card_of(run) and "selfrag card RUN" in card_of(run)
    again = selfrag.Run(run).tune(questions=path, trials=2)
    assert (again["study"], again["trials"]) == (first["study"], first["trials"] + 2)
    assert selfrag.adapt(domain, out=run, profile="laptop", settings=settings).ran == ("eval", "card")
    assert selfrag.Run(run).presets()["presets"] == again["presets"]
    assert f"On {len(test)} real test questions" in card_of(run) and "model-index" in card_of(run)

    for with_corpus in (False, True):
        export = selfrag.export(run, tmp_path / f"export-{with_corpus}", with_corpus=with_corpus)
        assert (TUNING_QUESTIONS in export.files) == with_corpus
        assert any(b"Zebra" in (export.path / name).read_bytes() for name in export.files if "token" not in name) == (
            with_corpus
        )

    for document in (domain / "documents").iterdir():
        document.write_text(document.read_text("utf-8").replace(" the ", " that "), "utf-8")
    cli("refresh", run, "--domain", domain)
    gold = {passage for question in opened(run).questions("dev") for passage in question.gold}
    assert gold and gold <= {passage.id for passage in opened(run).corpus.passages()}


def test_few_questions_give_in_sample_figures_and_another_file_replaces_them(project, tmp_path, capsys):
    _, run, _, rows = project
    write_rows(few := tmp_path / "few.jsonl", rows[:6])
    assert selfrag.Run(run).tune(questions=few, trials=0)["questions"] == 6
    card = selfrag.Run(run).card().read_text(encoding="utf-8")
    assert "in-sample" in card.partition("\n## ")[0] and "model-index" not in card and "real test" not in card
    splits = ["dev"] * 4 + ["test"] * 3 + ["train"]
    write_rows(other := tmp_path / "other.jsonl", [r | {"split": s} for r, s in zip(rows[6:], splits, strict=False)])
    assert selfrag.Run(run).tune(questions=other, trials=0)["questions"] == 4
    assert "These 7 questions replace the 6 that came from few.jsonl" in capsys.readouterr().err
    assert "has been tuned anew" in card_of(run)
    assert "On 3 real test questions" in selfrag.Run(run).card().read_text(encoding="utf-8")


def test_a_domains_own_test_stays_the_test_and_is_never_tuned_on(copied):
    domain, run = copied
    test = opened(run).questions("test")
    assert selfrag.Run(run).tune(questions=domain / "questions.jsonl", trials=0)["questions"] == 12
    assert opened(run).questions("test") == test


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("question,answer\nWho?,\n", "no question with an answer"),
        ("question,answer,split\nWho?,Me,test\n", "no question with an answer to tune on"),
        ("question,colour\nWho?,Me\n", "answer"),
        ("question,answer,filter\nWho?,Me,shelf=3\n", "shelf"),
    ],
)
def test_a_bad_file_is_refused_before_any_model_loads(text, said, cli, copied, tmp_path, no_model_loads):
    (tmp_path / "bad.csv").write_text(text, encoding="utf-8")
    with no_model_loads():
        assert said in " ".join(cli("tune", copied[1], "--questions", "bad.csv", code=2).split())
    assert not (copied[1] / TUNING_QUESTIONS).exists()
