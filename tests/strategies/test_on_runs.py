import json
import shutil

import pytest

import selfrag
from selfrag.inference.local import LocalEngine
from selfrag.inference.word_level import WordWriter
from selfrag.models.backbone import Backbone
from selfrag.segments import GenerationRequest
from selfrag.settings.schema import EngineSettings
from selfrag.strategies.registry import STRATEGIES

QUESTION = "What causes cholera?"


@pytest.fixture
def indexed(finished, quick, tmp_path):
    settings = quick | {"strategies.router_questions": 4, "strategies.questions": 3, "eval.timed": 0}
    return selfrag.adapt(finished[0], out=tmp_path / "run", until="index", settings=settings).path


@pytest.mark.parametrize("name", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_words_are_the_same_written_whole_in_parts_or_forced(name):
    engine = LocalEngine(Backbone.load(name, "cpu", 64, 10), EngineSettings(precision="float32"), "cpu")
    write = WordWriter(engine, lambda cue: engine.layout.plain(cue.instruction))
    asked = "Translate to German: The old house is very small."
    whole, first = write([GenerationRequest(asked), GenerationRequest(asked, most=2)])
    assert len(whole.words) > 3 and (first.words, first.end) == (whole.words[:2], None)
    rest, forced = write(
        [GenerationRequest(asked, lead=first.text), GenerationRequest(asked, lead=first.text, forced=whole.words[2])]
    )
    assert first.words + rest.words == whole.words
    assert forced.probabilities[0] == pytest.approx(whole.probabilities[2], abs=1e-3)


def test_eval_prints_one_table_of_all_and_ask_takes_the_thresholds_that_it_chose(equipped, cli, tiny, tmp_path):
    run = shutil.copytree(equipped[1].path, tmp_path / "run")
    judge = shutil.copytree(tiny["nli"], tmp_path / "judge")
    out = cli("eval", run, "--strategies", "all", "--set", "eval.judged=3", "--set", f"eval.judge={judge}")
    header, _, *rows = out.split("\n\n")[1].splitlines()
    assert all(column in header for column in ("token F1", "citation support", "searches", "tokens", "latency"))
    assert [row.split()[0] for row in rows] == ["rag", "self-rag-tuned", *list(STRATEGIES)[1:]]
    assert all(row.count(" to ") >= 4 for row in rows)
    chosen = json.loads((run / "strategies.json").read_text())
    next(iter(chosen["writers"].values()))["flare"] = {"flare_below": 0.0}
    (run / "strategies.json").write_text(json.dumps(chosen))
    model = selfrag.SelfRAG.from_pretrained(run)
    assert model.ask(QUESTION, strategy="flare").segments[0].passage is None
    assert json.loads(cli("ask", run, QUESTION, "--strategy=flare", "--set=strategies.flare_below=1", "--json"))[
        "segments"
    ][0]["passage"]
    known = {json.loads(line)["text"] for line in (run / "corpus" / "passages.jsonl").read_text("utf-8").splitlines()}
    model = selfrag.SelfRAG.from_pretrained(run, settings={"decoding.beta": 0})  # or it may cite a fact
    assert model.ask(QUESTION, strategy="self-crag").segments[0].passage.text in known


def test_four_strategies_need_no_training(indexed, cli):
    model = selfrag.SelfRAG.from_pretrained(indexed)
    for name in ("refrag", "crag", "flare", "adaptive-rag"):
        answer = model.ask(QUESTION, strategy=name)
        assert answer.segments[0].passage and answer.trace
    assert "--strategy takes: one-step, refrag" in cli("ask", indexed, QUESTION, code=2)
    assert 'Did you mean "flare"' in cli("ask", indexed, QUESTION, "--strategy", "flair", code=2)
    systems = selfrag.Run(indexed).evaluate(strategies="refrag")["systems"]
    assert "versus_drafts" in systems["refrag"] and "self-rag" not in systems


def test_an_untrained_run_follows_its_documents_and_explains_what_it_cannot_search(make_domain, quick, tmp_path, cli):
    domain = make_domain(tmp_path / "clinic")
    run = selfrag.adapt(domain, out=tmp_path / "run", until="index", settings=quick)
    (domain / "documents" / "parking.md").write_text("Visitors park behind the pharmacy.")
    assert run.refresh().documents_changed == 1
    model = selfrag.SelfRAG.from_pretrained(run)
    assert model.ask("Where do visitors park?", strategy="one-step").segments[0].passage.doc == "parking.md"
    with pytest.raises(selfrag.SelfRAGError, match="A filter is a dict"):
        model.ask(QUESTION, strategy="one-step", filter="doc=parking.md")
    assert "found no passage. Try other words." in cli("ask", run.path, "Zyxxy?", "--strategy=one-step")
    assert "built with another index.mode." in cli("ask", run.path, QUESTION, "--set=index.mode=hybrid", code=2)
    assert "put it in brackets" in cli("check", domain, "--set=teacher.labels=labels.csv", code=2)


def test_crag_falls_back_to_another_domain(indexed):
    settings = {"strategies.crag_lower": 1, "strategies.crag_upper": 1}
    shutil.copytree(
        selfrag.load_domain("support").folder.parents[1] / "corpora/support/starter", other := indexed.parent / "other"
    )
    (other / "domain.toml").write_text('name = "other"\n[data.own]\ndocuments = "documents"\n')
    model = selfrag.SelfRAG.from_pretrained(indexed, settings=settings | {"strategies.fallback": str(other)})
    found = {path.name for path in (other / "documents").iterdir()}
    assert model.ask("How long does the battery last?", strategy="crag").segments[0].passage.doc in found


def test_crag_and_adaptive_rag_work_through_a_chat_url(indexed, chat_server, monkeypatch):
    monkeypatch.setenv("SELFRAG_STRATEGIES_API_KEY", "k-1")
    chat_server.reply = lambda _: "Vibrio cholerae"
    settings = {"strategies.url": f"{chat_server.url}/v1", "strategies.model": "big"}
    model = selfrag.SelfRAG.from_pretrained(indexed, settings=settings)
    for name in ("crag", "adaptive-rag"):
        assert model.ask(QUESTION, strategy=name, filter={"doc": "cholera"}).answer == "Vibrio cholerae"
        path, headers, body = chat_server.seen[-1]
        assert (path, headers["Authorization"], body["model"]) == ("/v1/chat/completions", "Bearer k-1", "big")
    with pytest.raises(selfrag.SelfRAGError, match="probability of each word"):
        model.ask(QUESTION, strategy="flare")
