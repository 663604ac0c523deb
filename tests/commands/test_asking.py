"""What ``ask`` refuses at once, what it reads of a history, and when it writes."""

import json
import sys
import threading

import pytest
from fastapi.testclient import TestClient

import selfrag
from selfrag.cli.main import main
from selfrag.corpus.questions.limits import MAX_HISTORY_TOKENS, MAX_TURN_TOKENS
from selfrag.files import read_json, write_rows
from selfrag.models.loading import load_tokenizer
from selfrag.records import Query, Turn
from selfrag.run.answerer import CHOSEN, Answerer
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.run.token_limits import TokenLimits

# One character, which T5 reads as six tokens.
LIGATURES = "cholera " + "\ufdfa" * 1990
QUESTIONS = [f"What causes {name}?" for name in ("cholera", "dengue", "malaria", "measles", "diabetes", "flu", "TB")]


def opened(path):
    return open_run(RunFolder(path), False, {})


def test_a_mistake_is_refused_before_any_model_loads(finished, cli, no_model_loads, tmp_path):
    run, rows = finished[1].path, tmp_path / "rows.jsonl"
    write_rows(rows, [{"question": text, "answer": "A germ."} for text in (QUESTIONS[0], LIGATURES)])
    with no_model_loads():
        assert 'Did you mean "accurate"' in cli("ask", run, QUESTIONS[0], "--preset", "acurate", code=2)
        assert "tokens; the limit is 1,024" in cli("ask", run, LIGATURES, code=2)
        for command in ("ask", "eval", "tune"):
            assert "Question 2 has 11,9" in cli(command, run, "--questions", rows, code=2)


def test_a_history_is_cut_to_its_latest_turns_by_tokens(finished, tiny, monkeypatch):
    limits, short = TokenLimits(opened(finished[1].path)), (Turn("user", "Why?"), Turn("assistant", "Because."))
    with monkeypatch.context() as patch:
        patch.setattr("selfrag.run.token_limits._tokenizer", None)
        assert limits.apply([Query("And?", {}, short)])[0].history == short
    history = (*short * 2000, Turn("user", LIGATURES * 30), Turn("assistant", "It is spread by water. " * 900), *short)
    kept, tokenizer = limits.apply([Query("And?", {}, history)])[0].history, load_tokenizer(tiny["t5"])
    counts = [len(tokenizer.tokenize(turn.content)) for turn in kept]
    assert MAX_TURN_TOKENS * 0.9 < max(counts) <= MAX_TURN_TOKENS and sum(counts) <= MAX_HISTORY_TOKENS
    assert len(kept) > 4 and kept[-2:] == short
    assert all(whole.content.startswith(turn.content) for whole, turn in zip(history[::-1], kept[::-1], strict=False))


def test_an_interrupted_file_of_questions_keeps_the_answers_so_far(finished, cli, tmp_path, monkeypatch, capsys):
    write_rows(rows := tmp_path / "rows.jsonl", [{"question": text} for text in QUESTIONS])
    command = ["ask", str(finished[1].path), "--questions", str(rows), "--json"]
    whole = cli(*command)
    assert whole == json.dumps(json.loads(whole), indent=2, ensure_ascii=False) + "\n"
    answer, written = Answerer.answer, []

    def interrupted(self, queries, *rest):
        written.append(capsys.readouterr().out)
        if len(written) == 3:
            raise KeyboardInterrupt
        return answer(self, queries, *rest)

    monkeypatch.setattr(Answerer, "answer", interrupted)
    monkeypatch.setattr(sys, "argv", ["selfrag", *command])
    with pytest.raises(SystemExit, match="130"):
        main()
    assert QUESTIONS[0] in written[1]
    assert json.loads("".join(written) + capsys.readouterr().out) == json.loads(whole)[:5]


def test_choices_that_are_stored_at_the_same_time_are_all_kept(copied):
    answerer = Answerer(Components.of(opened(copied[1])))
    threads = [threading.Thread(target=answerer.remember, args=(f"choice {n}", n)) for n in range(8)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    (stored,) = read_json(copied[1] / CHOSEN)["writers"].values()
    assert stored == {f"choice {n}": n for n in range(8)}


def test_a_server_follows_the_first_fact_in_and_the_last_one_out(copied, tiny):
    domain, run = copied
    app = selfrag.create_app(run, settings={"facts.nli": tiny["nli"]})
    client = TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1))
    body = {"question": "What causes zorbitis?", "weights": {"threshold": 0.0}}
    for has_fact in (True, False, True):
        write_rows(domain / "facts.jsonl", [{"text": "Zorbitis is caused by dust.", "source": "WHO"}] * has_fact)
        selfrag.Run(run).refresh(allow_removal=True)
        reply = client.post("/ask", json=body)
        assert reply.status_code == client.get("/health").status_code == 200
        assert ("Zorbitis is caused by dust." in reply.text) == client.get("/about").json()["facts"] == has_fact
    assert client.post("/ask", json={"question": LIGATURES}).status_code == 413


def test_a_second_check_reads_only_the_passages_that_changed(make_domain, quick, tiny, cli, tmp_path, monkeypatch):
    from selfrag.facts.verifier import Verifier

    domain, read, near = make_domain(tmp_path / "clinic"), [], Verifier.near
    write_rows(domain / "facts.jsonl", [{"text": "Zorbitis is caused by dust.", "source": "WHO"}])
    monkeypatch.setattr(Verifier, "near", lambda self, *check: read.append(check[1]) or near(self, *check))
    monkeypatch.setattr("selfrag.commands.estimate.estimate_seconds", lambda *_: 0.0)
    command = ["check", domain, f"--set=facts.nli={tiny['nli']}", *(f"--set={k}={v}" for k, v in quick.items())]
    cli(*command)
    assert len(read) > 20
    read.clear()
    (domain / "documents" / "new.txt").write_text("Quokkas live on an island.")
    cli(*command)
    assert read == ["Quokkas live on an island."]


def test_terminal_codes_in_a_users_text_reach_no_terminal_and_no_card(finished, cli, tmp_path):
    from selfrag.reporting.card import plain

    code = "\x1b]0;owned\x07\x1b[2J\x9b31m"
    (tmp_path / "rows.csv").write_text(f"{code}ask,reply\nWhy?,Because.\n", "utf-8")
    error = cli("eval", finished[1].path, "--questions", "rows.csv", code=2)
    shown = cli("ask", finished[1].path, f"What causes {code} cholera?", "--trace")
    assert "owned" in error and "owned" in shown
    assert not set("\x1b\x07\x9b") & set(error + shown + plain(code))
