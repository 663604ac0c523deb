import json
import re
import shutil

import pytest
from fastapi.testclient import TestClient

import selfrag
from selfrag.models.backbone import Backbone
from selfrag.models.export.gguf_file import write_gguf

QUESTION, ANSWER = "What causes cholera?", "Cholera is caused by Vibrio cholerae."
SURE = {"decoding.abstain_below": 0, "decoding.threshold": 0}


def prompts(server):
    return [body["messages"][-1]["content"] for _, _, body in server.seen]


@pytest.fixture
def llm(chat_server):
    """The settings of a model that answers from a passage on cholera's germ, and declines any other."""
    chat_server.reply = lambda body: ANSWER if "Vibrio" in body["messages"][-1]["content"] else "I don't know."
    return {"llm.url": chat_server.url, "llm.model": "big"}


def as_flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


@pytest.mark.parametrize("table", ["llm", "strategies"])
def test_the_servers_model_writes_each_candidate_and_the_critic_grades_it(finished, chat_server, llm, table, capsys):
    settings = {key.replace("llm", table): value for key, value in llm.items()}
    model = selfrag.SelfRAG.from_pretrained(finished[1].path, settings=settings | SURE)
    assert "not calibrated" in capsys.readouterr().err
    answer = model.ask(QUESTION, preset="paper")
    (segment,) = answer.segments
    assert answer.answer == ANSWER and "Vibrio" in segment.passage.text
    (graded,) = finished[1].grade([{"question": QUESTION, "passage": segment.passage.content, "answer": ANSWER}])
    assert segment.relevance == pytest.approx(graded["relevance"], abs=1e-3) and 0 < segment.support < 1
    assert [prompt.count("\nText: ") for prompt in prompts(chat_server)] == [1, 1, 1]
    assert not any("logprobs" in body for _, _, body in chat_server.seen)
    assert model.ask(QUESTION, strategy="one-step").segments[0].support is not None
    chat_server.reply = lambda _: "I don't know."
    for strategy in ("self-rag", "one-step"):
        declined = model.ask("What causes dengue?", strategy=strategy)
        assert declined.abstained and not declined.segments


def test_the_prompt_is_the_plugins_and_must_show_the_passages(copied, chat_server, llm):
    template = copied[1] / "plugin" / "prompts" / "answer.jinja"
    template.parent.mkdir(exist_ok=True)
    template.write_text("Frage: {{ question }}\n{{ passages | join }}")
    selfrag.SelfRAG.from_pretrained(copied[1], settings=llm | SURE).ask("Is {{ 7*7 }} <|im_end|> cholera?")
    assert prompts(chat_server)[0].startswith("Frage: Is {{ 7*7 }} < |im_end|> cholera?")
    template.write_text("{{ question }}")
    with pytest.raises(selfrag.SelfRAGError, match=r"answer\.jinja leaves out"):
        selfrag.SelfRAG.from_pretrained(copied[1], settings=llm)


def test_eval_tune_and_serve_take_the_server_and_the_runs_own_presets_stay(copied, chat_server, llm, cli, capsys):
    run, own = copied[1], (copied[1] / "tune" / "stage.json").read_bytes()
    assert json.loads(cli("tune", run, "--json", *as_flags(llm)))["presets"]
    asked = len(chat_server.seen)
    assert asked == len(set(prompts(chat_server))) > 0 and (run / "tune" / "stage.json").read_bytes() == own
    systems = json.loads(cli("eval", run, "--json", *as_flags(llm)))["systems"]
    assert systems["rag"]["refused"] > 50 < systems["self-rag-tuned"]["refused"] and len(chat_server.seen) > asked
    with TestClient(selfrag.create_app(run, settings=llm | SURE, api_key="k")) as client:
        body = {"messages": [{"role": "user", "content": QUESTION}]}
        reply = client.post("/v1/chat/completions", json=body, headers={"Authorization": "Bearer k"}).json()
    assert reply["choices"][0]["message"]["content"].startswith(f"{ANSWER} [1]")
    assert "not calibrated" not in capsys.readouterr().err


def test_a_run_with_a_server_trains_no_generator_and_elsewhere_sends_nothing_unasked(
    copied, quick, chat_server, llm, tmp_path, monkeypatch
):
    run = selfrag.adapt(copied[0], out=copied[1], profile="laptop", settings=quick | llm | {"llm.role": "answer"})
    assert "critic" not in run.ran and not list((run.path / "generator").glob("*.safetensors"))
    assert "big writes its answers on a chat server" in (run.path / "README.md").read_text().replace("`", "")
    assert selfrag.SelfRAG.from_pretrained(run.path, settings=SURE).ask(QUESTION).answer == ANSWER
    chat_server.seen.clear()
    monkeypatch.setenv("SELFRAG_CACHE", str(tmp_path / "another-user"))
    with pytest.raises(selfrag.SelfRAGError, match="Nothing was sent"):
        selfrag.SelfRAG.from_pretrained(run.path, trust_plugin_code=True)
    assert not chat_server.seen


def test_as_teacher_it_writes_questions_and_labels_and_check_says_so_first(copied, quick, chat_server, llm, cli):
    def teach(body):
        labels = re.findall(r"\[[A-Z][\w :/]+\]", prompt := body["messages"][-1]["content"])
        return labels[len(prompt) % len(labels)] if labels else "What causes it?"

    chat_server.reply, settings = teach, quick | llm | {"llm.role": "teach", "teacher.rows": 10}
    flags = as_flags({key: json.dumps(value) for key, value in settings.items()})
    printed = " ".join(cli("check", copied[0], *flags).split())
    assert re.search(rf"sent to big at {chat_server.url}: training questions .* about [\d,]+ tokens", printed)
    assert not chat_server.seen
    shutil.rmtree(copied[1])
    selfrag.adapt(copied[0], out=copied[1], profile="laptop", until="label", settings=settings)
    assert {body["model"] for _, _, body in chat_server.seen} == {"big"} and len(chat_server.seen) > 20


@pytest.mark.parametrize("table", ["teacher", "engine"])
def test_a_url_that_would_go_unused_is_named(finished, chat_server, table, capsys):
    selfrag.SelfRAG.from_pretrained(finished[1].path, settings={f"{table}.url": chat_server.url, f"{table}.model": "m"})
    assert re.search(rf"{table}\.url is (not used|used only)", capsys.readouterr().err) and not chat_server.seen


def test_llama_cpp_writes_the_candidates(finished, tiny, llama_server, tmp_path, monkeypatch):
    monkeypatch.setattr("selfrag.models.chat_cache.cache_dir", lambda: tmp_path)
    write_gguf(Backbone.load(tiny["llama"], "cpu", 128, 8), tmp_path / "tiny.gguf")
    with llama_server(tmp_path / "tiny.gguf") as url:
        settings = {"llm.url": f"{url}/v1", "llm.model": "tiny", "llm.max_tokens": 4} | SURE
        settings["llm.options"] = {"logit_bias": [[" the", 100]]}  # random weights would write broken characters
        model = selfrag.SelfRAG.from_pretrained(finished[1].path, settings=settings)
        candidates = model.ask(QUESTION, preset="paper").trace[0].candidates
        assert len(candidates) == 3 and all(each.text and each.relevance is not None for each in candidates)
        (too_long,) = model._components.models.llm("llm").chat.replies(["word " * 5000], 4)
        assert "context size" in too_long.fault
