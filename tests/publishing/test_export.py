import json
import re
import shutil
from contextlib import nullcontext

import peft
import pytest
import torch
import transformers as hf

import selfrag
from selfrag import tokens
from selfrag.domain.discovery import bundled_root
from selfrag.models.adapter import load_adapted
from selfrag.publishing.privacy import refuse_leaks, shared_command

ALWAYS = {"decoding.threshold": 0, "decoding.abstain_below": 0}
QUESTIONS = ["What causes cholera?", "How is dengue spread?", "What does PCR copy?"]


def answers(run, **options):
    return selfrag.SelfRAG.from_pretrained(run, settings=ALWAYS, **options).ask_many(QUESTIONS)


def all_bytes(folder):
    return b"\n".join(path.read_bytes() for path in folder.rglob("*") if path.is_file() and "token" not in path.name)


@pytest.fixture(scope="module")
def private(make_domain, quick, tmp_path_factory, reseal):
    """A run with strings planted all over, its export, and its answers."""
    root = tmp_path_factory.mktemp("planted-folder")
    domain = make_domain(root / "clinic")
    for path in (domain / "documents").iterdir():
        path.write_text(path.read_text("utf-8") + "\nThe word is PLANTEDdocument.\n", "utf-8")
    rows = [json.loads(line) for line in (domain / "questions.jsonl").read_text("utf-8").splitlines()]
    lines = [json.dumps(row | {"question": row["question"] + " PLANTEDquestion"}) for row in rows]
    (domain / "questions.jsonl").write_text("\n".join(lines))
    (domain / "facts.jsonl").write_text('{"text": "Zebras have PLANTEDfact.", "source": "PLANTEDsource"}')
    shutil.copytree(selfrag.load_domain("legal").folder / "prompts", domain / "prompts")
    for path in (domain / "domain.toml", domain / "prompts" / "support.jinja"):
        path.write_text("# PLANTEDcomment\n" + path.read_text("utf-8"), "utf-8")
    base = shutil.copytree(quick["generator.model"], root / "base")
    (base / "notes.txt").write_text("PLANTEDnote")
    settings = quick | {"generator.model": str(base), "facts.nli": quick["teacher.nli"], "teacher.rows": 30}
    settings |= {"engine.url": "http://PLANTEDhost.invalid/v1", "documents.exclude": ["PLANTEDpattern"]}
    run = selfrag.adapt(domain, out=root / "run", profile="laptop", settings=settings)
    # Whether a tiny model's presets ever disagree is luck, so the study is given a question on which they do.
    study = json.loads((path := run.path / "tune" / "study.json").read_text("utf-8"))
    study["changes"]["shown"].append({"question": "PLANTEDchange?", "gold": ["PLANTEDgold"], "answers": []})
    path.write_text(json.dumps(study), "utf-8")
    reseal(path.parent)
    return root, run, selfrag.export(run, root / "export"), answers(run)


def test_no_private_text_path_or_host_is_exported(private):
    root, run, export, _ = private
    assert len(set(re.findall(rb"PLANTED[a-z]{3}", all_bytes(run.path)))) >= 7
    assert re.findall(rb"PLANTED\w*|planted-folder", all_bytes(export.path)) == []
    assert str(root.parent).encode() not in all_bytes(export.path)
    assert set(export.files) == {path.relative_to(export.path).as_posix() for path in export.path.rglob("*.*")}


def test_with_its_corpus_an_export_answers_as_its_run_after_that_is_gone(private, tmp_path, capsys):
    root, run, _, expected = private
    selfrag.export(run, tmp_path / "out", with_corpus=True)
    assert "Weights can memorise" in capsys.readouterr().err
    assert set(re.findall(rb"PLANTED[a-z]{3}", all_bytes(tmp_path / "out"))) == {
        b"PLANTEDdoc",
        b"PLANTEDfac",
        b"PLANTEDsou",
    }
    moved, away = (tmp_path / "out").rename(tmp_path / "moved"), root.rename(root.with_name("away"))
    try:
        assert answers(moved) == expected and expected[0].segments[0].passage
        assert selfrag.Run(moved).grade([{"passage": "Owls hunt.", "answer": "Owls hunt."}])[0]["labels"]["support"]
    finally:
        away.rename(root)


def test_without_its_corpus_it_says_how_to_name_an_index(private, cli):
    root, run, export, expected = private
    assert "--index" in cli("ask", export.path, "cholera", code=2)
    assert answers(export.path, index=run.path) == answers(export.path, index=root / "clinic") == expected
    assert "a run folder or by a domain" in cli("ask", export.path, "cholera", "--index", "nowhere", code=2)


def test_an_export_does_not_change_and_overwrites_nothing(private, cli):
    root, run, export, _ = private
    for command in ("refresh", "tune"):
        assert "is an export" in cli(command, export.path, code=2)
    assert "is an export" in cli("run", root / "clinic", "--out", export.path, code=2)
    assert "no empty folder" in cli("export", run.path, export.path, code=2)
    assert "decoder-only" in cli("export", run.path, "new", "--gguf", code=2)
    assert "accurate" in cli("presets", export.path)


@pytest.mark.parametrize(
    "line", ['KEY = "planted-0123456789"', 'DATA = "/home/ann/data"', 'URL = "https://a:b@c.invalid"']
)
def test_a_secret_in_the_plugins_code_stops_the_export(copied, cli, tmp_path, monkeypatch, line):
    monkeypatch.setenv("SELFRAG_TEACHER_API_KEY", "planted-0123456789")
    monkeypatch.setattr("selfrag.publishing.export.write_card", lambda *_: None)
    (copied[1] / "plugin" / "plugin.py").write_text(f"\n{line}\n")
    error = cli("export", copied[1], "out", "--trust-plugin-code", code=2)
    assert "plugin/plugin.py, line 2" in error and "planted" not in error
    assert not [*tmp_path.glob("*out*"), *tmp_path.glob(".selfrag-*")]


@pytest.mark.parametrize(
    ("code", "is_refused"),
    [
        ('TERMS = "/mnt/legal/terms"', True),
        ("open('/corp/terms.csv')", True),
        ("# from /acme/share/legal", True),
        ('TERMS = r"D:\\Legal\\terms"', True),
        ('TERMS = r"\\\\files\\legal"', True),
        ('UNITS = ("mg/kg/day", "/kg/day", "/v1/chat/completions", "https://a.example/data/terms.csv")', False),
        ('DATE = re.compile(r"\\d+/\\d+/\\d+ A:\\s+")', False),
        *((path.read_text("utf-8"), False) for path in sorted(bundled_root().glob("domains/*/plugin.py"))),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_absolute_path_in_the_plugins_code_is_a_leak(tmp_path, code, is_refused):
    (tmp_path / "plugin.py").write_text(code, "utf-8")
    with pytest.raises(selfrag.SelfRAGError, match="an absolute path") if is_refused else nullcontext():
        refuse_leaks(tmp_path, ["plugin.py"], [tmp_path])


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_public_data_set_brings_its_examples_and_reports(copied, tmp_path):
    toml = copied[1] / "plugin" / "domain.toml"
    toml.write_text(toml.read_text("utf-8") + "public = true\n", "utf-8")
    export = selfrag.export(copied[1], tmp_path / "out", with_corpus=True, merged=True)
    assert {"tune/report.html", "eval/predictions.jsonl", "merged/model.safetensors"} <= set(export.files)
    assert "- Gold: " in (export.path / "README.md").read_text("utf-8")
    assert selfrag.Run(export.path).evaluate()["n"] == 12


def test_the_reproducing_command_hides_files_and_hosts():
    command = (
        "selfrag run ../x/mine --set index.url=http://h --set seed=1 --set 'teacher={url=\"http://h\"}' --set a.b=/p/q"
    )
    assert shared_command(command, "mine", []) == (
        "selfrag run mine --set index.url=YOURS --set seed=1 --set teacher=YOURS --set a.b=YOURS"
    )


def assert_plain_peft_agrees(export, auto, monkeypatch):
    monkeypatch.chdir(export)
    ours, theirs = load_adapted(export / "generator", 4), auto.from_pretrained(export)
    ids = torch.tensor([[5, *hf.AutoTokenizer.from_pretrained(export).convert_tokens_to_ids(list(tokens.ALL_TOKENS))]])
    assert ids[0, 1:].tolist() == ours.token_ids
    inputs = {"input_ids": ids[:, :1], "decoder_input_ids": ids} if ours.has_encoder else {"input_ids": ids}
    torch.testing.assert_close(theirs(**inputs).logits, ours.model(**inputs).logits, atol=1e-4, rtol=1e-4)


def test_plain_peft_loads_an_encoder_decoders_adapter_with_its_reflection_tokens(private, monkeypatch):
    assert_plain_peft_agrees(private[2].path, peft.AutoPeftModelForSeq2SeqLM, monkeypatch)


def test_a_decoder_only_export_runs_in_plain_peft_and_in_llama_cpp(equipped, llama_server, tmp_path, monkeypatch):
    export = selfrag.export(equipped[1], tmp_path / "out", with_corpus=True, gguf=True).path
    assert_plain_peft_agrees(export, peft.AutoPeftModelForCausalLM, monkeypatch)
    ours = selfrag.SelfRAG.from_pretrained(export, settings=ALWAYS)
    assert ours.ask(QUESTIONS[0], strategy="self-search").trace[0].action == "recall"
    with llama_server(export / "gguf" / "model.gguf") as url:
        theirs = selfrag.SelfRAG.from_pretrained(export, settings=ALWAYS | {"engine.kind": "server", "engine.url": url})
        first, second = (model.ask(QUESTIONS[0]).trace[0].candidates for model in (ours, theirs))
    assert sorted(o.relevance for o in first) == pytest.approx(sorted(o.relevance for o in second), abs=0.01)
