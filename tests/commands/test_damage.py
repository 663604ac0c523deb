"""Each file of a run is cut, deleted and zeroed in turn. A command may answer rightly, or give advice that works."""

import io
import json
import re
import shlex
import shutil
import sys
import tarfile
import zlib
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from huggingface_hub import constants

import selfrag
from selfrag.cli.main import main
from selfrag.feedback.question_log import QuestionLog
from selfrag.files import read_json
from selfrag.run.answerer import Answerer
from selfrag.run.components import Components
from selfrag.run.feedback_questions import FeedbackQuestions
from selfrag.run.open import locate_run, open_run
from selfrag.run.tuning_questions import TuningQuestions

FROZEN = Path(__file__).parents[1] / "upgrades" / "format_1"
ALWAYS = ("--set", "decoding.threshold=0", "--set", "decoding.abstain_below=0")


def cut(path):
    """At the end of a line where there is one, since such a file may still parse."""
    half = path.read_bytes()[: path.stat().st_size // 2]
    path.write_bytes(half[: half.rfind(b"\n") + 1] or half)


def delete(path):
    path.unlink()


def zero(path):
    content = path.read_bytes()
    third = len(content) // 3
    path.write_bytes(content[:third] + bytes(len(content) - 2 * third) + content[len(content) - third :])


HARMS = (cut, delete, zero)


def any_harm(path):
    HARMS[zlib.crc32("/".join(path.parts[-2:]).encode()) % 3](path)


def attempt(*arguments):
    """The exit status, standard output and standard error. A traceback fails the test."""
    out, err = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", ["selfrag", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
    assert stop.value.code in (0, 2)
    return stop.value.code, out.getvalue(), err.getvalue()


class Reached(BaseException):
    """A command has made all its checks, and comes to its slow part."""


def refusal(call):
    """The error of a call to the library, which the command line would print; empty if there is none."""
    try:
        with suppress(Reached), redirect_stderr(io.StringIO()):
            call()
    except selfrag.SelfRAGError as error:
        return str(error)
    return ""


@dataclass
class Subject:
    """A run to damage. ``command`` made it, and ``question`` is one that searches a document."""

    run: Path
    command: list
    question: tuple

    def __post_init__(self):
        self.whole = shutil.copytree(self.run, self.run.with_name("whole"))
        self.files = [p.relative_to(self.whole) for p in sorted(self.whole.rglob("*")) if p.is_file()]
        self.files = [name for name in self.files if (self.whole / name).stat().st_size]
        self.answer, self.exported = self.ask(), self.export()
        assert self.answer["segments"][0]["passage"]
        self.reset()

    def reset(self, part=""):
        shutil.rmtree(self.run / part) if (self.run / part).is_dir() else None
        (shutil.copytree if (self.whole / part).is_dir() else shutil.copy)(self.whole / part, self.run / part)

    def ask(self):
        code, out, err = attempt("ask", self.run, *self.question, *ALWAYS, "--json")
        assert code == 0, err
        return json.loads(out)

    def export(self):
        """The hashes of the exported files that hold no time, and no name drawn at random."""
        shutil.rmtree(target := self.run.with_name("exported"), ignore_errors=True)
        code, _, err = attempt("export", self.run, target, "--with-corpus")
        assert code == 0, err
        hashes = locate_run(target).manifest().export.hashes
        return {name: digest for name, digest in hashes.items() if not re.search(r"stage\.json|terms-|index\.", name)}

    def refusals(self):
        """What ``ask`` and ``export`` say, short of loading a model or writing a card."""

        def stop(*_, **__):
            raise Reached

        def ask():
            model, doc = selfrag.SelfRAG.from_pretrained(self.run, lazy=True), self.question[-1].removeprefix("doc=")
            model.ask(self.question[0], filter={"doc": doc})

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("selfrag.decoding.beam.Decoder.decode", stop)
            patch.setattr("selfrag.publishing.export._write", stop)
            patch.setattr("selfrag.publishing.export.write_card", lambda *_: None)
            return refusal(ask), refusal(lambda: selfrag.export(self.run, self.run.with_name("no"), with_corpus=True))

    def advice(self, error):
        """The steps that an error asks for: a command's words, or a file to delete."""
        if "Repeat the selfrag run command" in error:
            return tuple(self.command)
        if match := re.search(r"(?:with|run): selfrag (.+)", error):
            return tuple(shlex.split(match[1]))
        if match := re.match(r"(\S+) is damaged.*[Dd]elete (it|that file)", error):
            return Path(match[1])
        return pytest.fail(f"No advice in: {error}")

    def follow(self, error):
        if isinstance(advice := self.advice(error), Path):
            advice.unlink()
        else:
            code, _, err = attempt(*advice)
            assert code == 0, err


@pytest.fixture
def current(equipped, tmp_path):
    domain, run = shutil.copytree(equipped[0], tmp_path / "clinic"), shutil.copytree(equipped[1].path, tmp_path / "run")
    sets = [word for key, value in equipped[2].items() for word in ("--set", f"{key}={json.dumps(value)}")]
    command = ["run", domain, "--profile", "laptop", "--out", run, *sets]
    return Subject(run, command, ("What causes cholera?", "--filter", "doc=cholera"))


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A run of format 1, which has no hash for each file and no spare copies."""
    with tarfile.open(FROZEN / "stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("SELFRAG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path / "llama")
    question = "How many guests?", "--filter", "doc=opening-hours"
    return Subject(tmp_path / "llama/runs/workshop", read_json(FROZEN / "llama.json")["command"], question)


def sweep(subject, names, harms=HARMS):
    """Harm each file alone. Return the advice for each file, and the files that ``ask`` and ``export`` let pass."""
    advised, passed = {}, {harm: ([], []) for harm in harms}
    for name in names:
        for harm in harms:
            harm(subject.run / name)
            for error, let_pass in zip(subject.refusals(), passed[harm], strict=True):
                if error:
                    assert name.parts[0] in error, (name, error)
                    advised.setdefault(name, set()).add(subject.advice(error))
                else:
                    let_pass.append(name)
            subject.reset(name.parts[0])
    return advised, passed


def assert_passed_rightly(subject, passed):
    """All that was let pass is harmed at once, and the command runs to its end. What mends others goes alone."""
    for place, (command, expected) in enumerate([(subject.ask, subject.answer), (subject.export, subject.exported)]):
        rounds = {}
        for harm, lists in passed.items():
            for name in lists[place]:
                mends = name.parts[0] in (".spare", "plugin")
                rounds.setdefault(name.parts[0] if mends else harm, {})[name] = any_harm if mends else harm
        for harms in rounds.values():
            for name, harm in harms.items():
                harm(subject.run / name)
            assert command() == expected, harms
            subject.reset()


def follow_until_it_works(subject):
    """No advice may come twice."""
    heard = []
    while error := next(filter(None, subject.refusals()), ""):
        assert subject.advice(error) not in heard, error
        heard.append(subject.advice(error))
        subject.follow(error)
    return heard


def test_each_file_of_a_run_is_cut_deleted_and_zeroed(current):
    advised, passed = sweep(current, current.files)
    assert_passed_rightly(current, passed)
    stages = set(selfrag.Run(current.run).metrics) - {"index"}
    written = {name for name in current.files if name.parts[0] in stages and name.name != "stage.json"}
    assert len(written) > 30 and written <= set(advised)

    # Each advice is followed once, with every file harmed that leads to it, and so each stage is repaired once.
    for advice in set().union(*advised.values()):
        for place, name in enumerate(name for name in advised if advice in advised[name]):
            HARMS[place % 3](current.run / name)
        assert follow_until_it_works(current) == [advice]
        assert current.ask() == current.answer
    weights = {name: digest for name, digest in current.export().items() if name.endswith((".safetensors", ".jsonl"))}
    assert len(weights) > 8 and weights.items() <= current.exported.items()


def test_each_file_of_a_released_run_is_harmed(released):
    """Deleting ``presets.json`` is how a user drops their presets. That release kept no record of ``plugin.py``."""
    unknowable = {Path("presets.json"), Path("plugin/plugin.py")}
    names = [name for name in released.files if name not in unknowable and "terms-" not in str(name)]
    assert_passed_rightly(released, sweep(released, names, [any_harm])[1])

    weights = {path: path.read_bytes() for path in released.run.rglob("*.safetensors")}
    for name in ("manifest.json", "corpus/passages.jsonl", "index/stage.json", "plugin/domain.toml", "card/stage.json"):
        cut(released.run / name)
    assert follow_until_it_works(released) == [tuple(released.command)]
    assert {path: path.read_bytes() for path in weights} == weights
    assert released.ask() == released.answer


def test_a_users_own_file_in_a_released_stage_is_no_damage(released):
    (released.run / "generator" / "notes.txt").write_text("Mine.")
    assert released.refusals() == ("", "")


def test_a_manifest_that_is_lost_with_its_spare_is_written_anew_and_no_stage_is_redone(copied, quick, cli):
    domain, run = copied
    for path in (run / "manifest.json", run / ".spare" / "manifest.json"):
        cut(path)
    assert "keeps the stages" in cli("ask", run, "Why?", code=2)
    assert selfrag.adapt(domain, out=run, profile="laptop", settings=quick).ran == ()
    assert read_json(run / "manifest.json")["domain"] == "clinic"


def test_only_the_damaged_stage_is_redone(copied, quick, capsys):
    domain, run = copied
    zero(path := run / "annotate" / "texts.jsonl")
    assert selfrag.adapt(domain, out=run, profile="laptop", settings=quick).ran == ("annotate",)
    assert f"{path} is missing or damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("label/labels.jsonl", ("rows", "rows")),
        ("generator/adapter_model.safetensors", ("merge", "merged")),
        ("critic/support/adapter_model.safetensors", ("grade", "rows.jsonl")),
        ("corpus/questions.jsonl", ("eval",)),
        ("corpus/questions.jsonl", ("tune",)),
        ("tune/study.json", ("presets",)),
        ("tune/front.png", ("publish", "team/model", "--dry-run")),
    ],
)
def test_every_command_names_a_damaged_file_that_it_reads(copied, cli, name, command):
    cut(copied[1] / name)
    assert name in cli(command[0], copied[1], *command[1:], code=2)


@pytest.mark.parametrize(("name", "harm"), [("candidates.sqlite3", zero), ("studies.sqlite3", cut)])
def test_a_damaged_database_is_named_and_can_be_deleted(copied, name, harm):
    harm(path := copied[1] / name)
    code, _, err = attempt("tune", copied[1], "--trials", 1)
    assert code and re.search(f"{name} is damaged.*delete that file", err)
    path.unlink()
    assert attempt("tune", copied[1], "--trials", 0)[0] == 0


def test_each_file_that_a_user_adds_to_a_run_is_harmed(copied):
    """Deleting one is how its user drops it, so that is no damage."""
    run, folder, before = selfrag.Run(copied[1]), locate_run(copied[1]), set(copied[1].iterdir())
    opened = open_run(folder, False, {})
    questions, texts = tuple(opened.questions("dev")), [f"What is {n}? " * 30 for n in range(40)]
    run.presets(add={"mine": 0})
    Answerer(Components.of(opened)).remember("flare", {"theta": 0.5})
    TuningQuestions("mine.csv", "digest", opened.corpus.digest, questions).write(folder)
    FeedbackQuestions(questions).write(folder)
    QuestionLog(run.path).add([(text, "refused") for text in texts])
    for text in texts:
        run.add_feedback(text, "", helpful=False, correction=text * 3)
    run.feedback(accept="all")

    def ask():
        selfrag.SelfRAG.from_pretrained(run, lazy=True).ask_each([], preset=None)

    readers = {
        "presets.json": ask,
        "strategies.json": ask,
        "tuning_questions.json": run.tune,
        "feedback_questions.json": run.tune,
        "feedback.sqlite3": lambda: selfrag.SelfRAG.from_pretrained(run, lazy=True).ask(texts[20]),
        "questions.sqlite3": QuestionLog(run.path).entries,
    }
    assert {path.name for path in run.path.glob("[!.]*") if path not in before} == set(readers)

    def zero_some_text(path):
        path.write_bytes(path.read_bytes().replace(b"What is 20? What", bytes(16)))

    for name, read in readers.items():
        whole = (path := run.path / name).read_bytes()
        for harm in (cut, zero, zero_some_text) if name.endswith(".sqlite3") else (cut, zero):
            harm(path)
            assert re.match(rf"{re.escape(str(path))} is damaged.*[Dd]elete (it|that file)", refusal(read)), harm
            path.write_bytes(whole)
        path.unlink()
    assert run.tune(trials=0)["added"] == 0
    assert selfrag.SelfRAG.from_pretrained(run).ask(texts[20]).answer != texts[20] * 3


def test_each_file_of_an_export_is_harmed_and_never_published(copied, cli, tmp_path):
    export = selfrag.export(copied[1], tmp_path / "export", with_corpus=True)
    publish = "publish", export.path, "team/model", "--dry-run", "--with-corpus"
    for name in export.files:
        whole = (path := export.path / name).read_bytes()
        for harm in (delete, zero) if name == "README.md" else HARMS:  # the card may be edited
            harm(path)
            with pytest.raises(selfrag.SelfRAGError, match=r"[Ee]xport its run again|is not a run"):
                selfrag.publish(export.path, "team/model", dry_run=True, with_corpus=True)
            if name.startswith(("generator/", "plugin/", "models/")):
                with pytest.raises(selfrag.SelfRAGError, match=re.escape(name)):
                    selfrag.SelfRAG.from_pretrained(export.path)
            path.write_bytes(whole)
    cli(*publish)


def test_a_large_file_is_hashed_again_only_when_it_has_changed(copied, monkeypatch):
    hashed, real = [], selfrag.files.file_sha256
    monkeypatch.setattr("selfrag.files.ALWAYS_HASHED_BYTES", 0)
    monkeypatch.setattr("selfrag.files.file_sha256", lambda path: hashed.append(path) or real(path))
    selfrag.SelfRAG.from_pretrained(copied[1])
    path = copied[1] / "generator" / "adapter_model.safetensors"
    assert path in hashed
    hashed.clear()
    selfrag.SelfRAG.from_pretrained(copied[1])
    assert hashed == []
    zero(path)
    with pytest.raises(selfrag.SelfRAGError, match=r"adapter_model\.safetensors is missing or damaged"):
        selfrag.SelfRAG.from_pretrained(copied[1])
