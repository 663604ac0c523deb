import time
from dataclasses import replace

import pytest

import selfrag
from selfrag.files import write_rows
from selfrag.records import Question
from selfrag.reporting.answers import Caveat
from selfrag.run.example_questions import example_candidates
from selfrag.run.folder import SYNTHETIC_QUESTIONS, RunFolder
from selfrag.run.open import open_run


def opened(path, documents=None):
    return open_run(RunFolder(path), True, {}, documents=documents and RunFolder(documents))


def offered(run):
    return [question.text for question in example_candidates(run)]


def edit_plugin(run, old, new):
    path = run / "plugin" / "domain.toml"
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_peoples_questions_are_offered_only_from_the_train_split_of_a_public_data_set(copied, tmp_path):
    _, path = copied
    run = opened(path)
    train, held_out = (
        {q.text for split in splits for q in run.corpus.questions(split)} for splits in (["train"], ["dev", "test"])
    )
    private = selfrag.export(path, tmp_path / "private", with_corpus=True).path
    for each in (run, opened(private)):
        assert offered(each) and not set(offered(each)) & (train | held_out)
    edit_plugin(path, "[data.own]", "[data.own]\npublic = true")
    public = selfrag.export(path, tmp_path / "public", with_corpus=True).path
    for each in (opened(path), opened(public)):
        assert offered(each)[0] in train and not set(offered(each)) & held_out
    assert not set(offered(opened(public, documents=path))) & (train | held_out)


def test_tidy_synthetic_training_questions_come_first_and_the_cards_own_replace_all(copied):
    _, path = copied
    rows = [Question(split, f"What is {split}?", ("It.",), split=split, synthetic=True) for split in ("dev", "train")]
    rows = [replace(row, evidence=(row.text,)) for row in rows]
    untidy = [replace(rows[1], id=text, text=text) for text in ("what is train", "What is trian?", "What is traiin?")]
    unanswerable = replace(rows[1], id="x", text="Who knows?", answers=())
    write_rows(path / "label" / SYNTHETIC_QUESTIONS, [*untidy, *rows, unanswerable])
    texts = offered(opened(path))
    assert texts[0] == "What is train?" and not {"What is dev?", "Who knows?"} & set(texts)
    edit_plugin(path, "[card]", '[card]\nexamples = ["What causes cholera?"]')
    assert offered(opened(path)) == ["What causes cholera?"]


@pytest.mark.parametrize(("threshold", "shown"), [(0, ["What causes cholera?"]), (1, [])])
def test_only_what_the_model_answers_surely_from_its_own_document_is_shown(start, http, monkeypatch, threshold, shown):
    questions = [
        Question("1", "What causes cholera?", filter={"doc": "cholera.md"}, doc="cholera.md"),
        Question("2", "What is Zorblax?", doc="dengue.md"),
        Question("3", "Xyzzy?"),
        Question("4", "Is dengue doubtful?"),
    ]
    monkeypatch.setattr("selfrag.serving.examples.example_candidates", lambda _: questions)
    monkeypatch.setattr(
        "selfrag.serving.service.caveat", lambda a, *_, **__: Caveat("", "doubtful" in a.trace[0].query)
    )
    with start(settings={"decoding.abstain_below": threshold}) as (url, _):
        while not (found := http.get(f"{url}/examples").json())["complete"]:
            time.sleep(0.05)
    assert [example["question"] for example in found["examples"]] == shown
