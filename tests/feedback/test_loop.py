"""From feedback to answers, studies, training and comparisons, on a tiny run."""

import json
import shutil
from contextlib import closing

import pytest

import selfrag
from selfrag.commands.feedback_intake import take_feedback
from selfrag.corpus.questions.reader import read_questions
from selfrag.feedback.questions import ID_PREFIX
from selfrag.records import SPLITS
from selfrag.run import feedback_questions
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.settings.schema import QuestionSettings
from selfrag.stages.registry import STAGES

ASKED, RIGHT = "Which fungus causes zorblax fever?", "A purple one."
EXACT = {"feedback.reworded": False}


def rate(run, count):
    """Questions with a word of their own, whose answers are in the documents."""
    for number in range(count):
        run.add_feedback(f"Which bacterium causes xyzzy{number}?", "", False, "Vibrio cholerae")
    run.feedback(accept="all")


def ours(run, split):
    return {question.text for question in run.questions(split) if question.id.startswith(ID_PREFIX)}


def test_a_correction_holds_from_its_acceptance_to_its_rejection_in_a_model_that_is_already_loaded(copied, cli):
    run = selfrag.Run(copied[1])
    model, key = selfrag.SelfRAG.from_pretrained(run, settings=EXACT), run.add_feedback(ASKED, "Red.", False, RIGHT)
    before = model.ask(ASKED).answer
    assert before != RIGHT and f"{key}  pending, corrected" in cli("feedback", run.path)
    assert "0 pending, 1 accepted" in cli("feedback", run.path, "--accept", key)
    other, corrected = model.ask_many(["What is PCR?", ASKED], strategy="one-step")
    assert (corrected.answer, corrected.segments[0].passage.title) == (RIGHT, "Correction") and other.answer != RIGHT
    assert json.loads(cli("feedback", run.path, "--reject", key, "--json"))[0]["status"] == "rejected"
    assert model.ask(ASKED).answer == before and not (run.path / "questions.sqlite3").exists()
    assert 'no feedback "nope"' in cli("feedback", run.path, "--accept", "nope", code=2)
    assert "--correction" in cli("feedback", run.path, "--question", ASKED, code=2)


def test_a_correction_to_a_follow_up_holds_for_its_subject_alone(copied):
    run, asked = selfrag.Run(copied[1]), "How is it spread?"
    cholera, malaria = ([{"role": "user", "content": f"What causes {name}?"}] for name in ("cholera", "malaria"))
    run.feedback(accept=run.add_feedback(asked, "", False, RIGHT, history=cholera))
    model = selfrag.SelfRAG.from_pretrained(run, settings=EXACT)
    answers = model.ask_many([asked] * 3, histories=[cholera, malaria, None])
    assert [answer.answer == RIGHT for answer in answers] == [True, False, False]


def test_compare_shows_what_a_correction_changed(copied, finished, cli, tmp_path):
    old = shutil.copytree(copied[1], tmp_path / "old")
    cli("feedback", copied[1], "--question", ASKED, "--correction", RIGHT)
    cli("feedback", copied[1], "--save", "saved.jsonl")
    assert [q.answers for q in read_questions(tmp_path / "saved.jsonl", QuestionSettings())] == [(RIGHT,)]
    results = json.loads(cli("compare", old, copied[1], "--questions", "saved.jsonl", "--json"))
    assert results["differences"]["right"] == {
        "old": 0,
        "new": 100,
        "difference": dict.fromkeys(("score", "low", "high"), 100),
    }
    assert [(row["change"], row["new"]["sources"]) for row in results["changed"]] == [("better", ["feedback"])]
    assert "[worse] " + ASKED in cli("compare", copied[1], old, "--questions", "saved.jsonl")
    same = selfrag.Run(old).compare(old)
    assert (same["questions"], same["changed"]) == (finished[1].metrics["corpus"]["questions"]["test"], [])


def test_feedback_tunes_at_once_then_trains_and_its_test_does_neither(copied, monkeypatch):
    run = selfrag.Run(copied[1])
    rate(run, 12)
    run.add_feedback("Which river is longest?", "A", True, filter={"no such key": "x"})
    run.feedback(accept="all")
    with closing(Components.of(open_run(RunFolder(run.path), False, {}))) as components:
        stored, inputs = components.run, STAGES["annotate"].inputs
        untouched, test = inputs(components), stored.questions("test")
        results = run.tune(trials=0)
        tuned, held_out = ours(stored, "dev"), {question.text for question in stored.feedback.test}
        assert results["feedback"] == len(tuned) == 12 - len(held_out) and held_out and not tuned & held_out
        assert inputs(components) == untouched and stored.questions("test") == test
        take_feedback(components, training=True)
        trained = ours(stored, "train")
        assert trained and trained | ours(stored, "dev") == tuned and not trained & ours(stored, "dev")
        assert inputs(components) != untouched and all(question.gold for question in stored.feedback.train)
        taken = stored.feedback
        take_feedback(components, training=False)
        assert stored.feedback == taken
        monkeypatch.setattr(feedback_questions, "ENOUGH", {"dev": 1, "test": 1})
        monkeypatch.setattr(type(stored), "has_real_test", False)
        assert {q.text for q in stored.questions("test")} == held_out and stored.test_origin()["users_questions"]
        assert [len(stored.questions(split, 2)) for split in SPLITS[:2]] == [2, 2]


def test_an_export_holds_nothing_of_feedback_or_the_log(copied, tmp_path):
    domain, run = copied[0], selfrag.Run(copied[1])
    for toml in (domain / "domain.toml", run.path / "plugin" / "domain.toml"):
        toml.write_text(toml.read_text(encoding="utf-8") + "public = true\n", encoding="utf-8")
    selfrag.SelfRAG.from_pretrained(run, settings={"feedback.log": True}).ask("Who is xyzzy?")
    rate(run, 6)
    run.tune(trials=0)
    assert "from accepted feedback" in (run.path / "README.md").read_text(encoding="utf-8")
    export = selfrag.export(run, tmp_path / "export", with_corpus=True).path
    assert b"xyzzy" in (run.path / "questions.sqlite3").read_bytes()
    assert [path for path in export.rglob("*") if path.is_file() and b"xyzzy" in path.read_bytes()] == []
    with pytest.raises(selfrag.SelfRAGError, match="holds no feedback"):
        selfrag.Run(export).feedback()
