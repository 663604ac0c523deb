"""What a released version stored still opens, answers, refreshes, tunes, exports and serves, and is not redone."""

import json
import shutil
import subprocess
import sys

import optuna
import pytest
from fastapi.testclient import TestClient

import selfrag


def stored_trials(run):
    storage = f"sqlite:///{run / 'studies.sqlite3'}"
    return {
        name: [(trial.params, trial.values) for trial in optuna.load_study(study_name=name, storage=storage).trials]
        for name in optuna.get_all_study_names(storage)
    }


def test_the_recorded_answers_cite_documents_and_facts(frozen):
    replies = [recorded["reply"] for recorded in frozen.answers]
    cited = {segment["passage"]["doc"] for reply in replies for segment in reply["segments"] if segment["passage"]}
    assert sum(bool(reply["answer"]) for reply in replies) >= 6
    assert {"opening-hours.md", "Price list, 2026"} <= cited


def test_another_answer_does_not_pass_for_the_recorded_one(unpack):
    frozen = unpack("llama")
    reply = frozen.answers[0]["reply"]
    frozen.assert_holds(reply | {"added": 1, "confidence": reply["confidence"] + 1e-5}, reply)
    for change in ({"confidence": reply["confidence"] + 1e-3}, {"answer": "?"}, {"trace": []}, {"segments": [{}]}):
        with pytest.raises(AssertionError):
            frozen.assert_holds(reply | change, reply)


def test_the_domain_passes_its_check(frozen, cli):
    findings = json.loads(cli("check", *frozen.command[1:], "--json"))
    assert (findings["errors"], findings["documents"], findings["facts"]) == ([], 9, 2)


def test_the_run_answers_as_recorded(frozen, cli):
    for recorded in frozen.answers:
        printed = cli("ask", frozen.run, recorded["reply"]["question"], *recorded["flags"], "--json")
        frozen.assert_holds(json.loads(printed), recorded["reply"])
    frozen.assert_holds(json.loads(cli("presets", frozen.run, "--json")), frozen.presets)


def test_the_export_answers_as_recorded_on_its_own(frozen):
    shutil.rmtree(frozen.run)
    shutil.rmtree(frozen.domain)
    frozen.assert_answers_as_recorded(selfrag.SelfRAG.from_pretrained(frozen.export))


def test_a_new_export_answers_as_recorded(frozen, tmp_path):
    export = selfrag.export(frozen.run, tmp_path / "new-export", with_corpus=True)
    shutil.rmtree(frozen.root / "runs")
    frozen.assert_answers_as_recorded(selfrag.SelfRAG.from_pretrained(export.path))


def test_refresh_follows_an_edited_document_and_keeps_the_weights(frozen):
    weights, document = frozen.weights(), frozen.domain / "sample" / "documents" / "opening-hours.md"
    document.write_text(document.read_text(encoding="utf-8").replace("two guests", "five guests"), encoding="utf-8")
    refreshed = selfrag.Run(frozen.run).refresh()
    assert (refreshed.documents_changed, refreshed.documents_removed, refreshed.facts_changed) == (1, 0, False)
    assert (refreshed.passages_added, refreshed.passages_removed) == (1, 1)
    answer = selfrag.SelfRAG.from_pretrained(frozen.run).ask("How many guests?", filter={"doc": document.name})
    assert "five guests" in json.dumps(answer.to_dict())
    assert frozen.weights() == weights


def test_tune_adds_to_the_stored_study_and_keeps_the_named_preset(frozen):
    ((study, before),) = stored_trials(frozen.run).items()
    result = selfrag.Run(frozen.run).tune(trials=3)
    after = stored_trials(frozen.run)
    assert list(after) == [study]
    assert after[study][: len(before)] == before
    assert result["trials"] == len(after[study]) == len(before) + 3
    frozen.assert_holds(result["presets"]["mine"], frozen.presets["presets"]["mine"])


@pytest.mark.parametrize("folder", ["run", "export"])
def test_the_server_answers_as_recorded(frozen, folder):
    app = selfrag.create_app(getattr(frozen, folder), api_key="key")
    with TestClient(app, headers={"Authorization": "Bearer key"}) as client:
        assert "mine" in client.get("/about").json()["presets"]
        assert "<html" in client.get("/").text
        for recorded in frozen.answers:
            response = client.post("/ask", json={"question": recorded["reply"]["question"], **recorded["options"]})
            frozen.assert_holds(response.json(), recorded["reply"])


def test_the_same_settings_redo_no_stage(frozen):
    weights = frozen.weights()
    assert "generator/adapter_model.safetensors" in weights
    run = selfrag.adapt(frozen.domain, profile="laptop", out=frozen.run, settings=frozen.settings)
    assert run.ran == ()
    assert frozen.weights() == weights
    frozen.assert_answers_as_recorded(selfrag.SelfRAG.from_pretrained(run))


def test_the_recorded_command_redoes_no_stage_in_a_new_process(frozen):
    def stage_records():
        return {path: path.read_bytes() for path in frozen.run.glob("*/stage.json")}

    weights, records = frozen.weights(), stage_records()
    done = subprocess.run([sys.executable, "-m", "selfrag", *frozen.command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(records) == 9
    assert (frozen.weights(), stage_records()) == (weights, records)
