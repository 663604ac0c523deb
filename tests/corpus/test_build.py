import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from selfrag.corpus.build import build_corpus, source_fingerprint
from selfrag.corpus.snapshot import Corpus
from selfrag.errors import DataError, RunError, SettingsError
from selfrag.records import Passage

HOOKS = """
from pathlib import Path

def index_terms(document, passages):
    with open(Path(__file__).with_name(".calls"), "a", encoding="utf-8") as calls:
        calls.write(document.id + "\\n")
    return [text.upper() for text in passages]

def glossary(document):
    return {"PV": document.text.split()[0]}
"""


def docs(corpus):
    return [passage.doc for passage in corpus.passages()]


def stored(corpus):
    return {path.name: path.read_bytes() for path in corpus.folder.iterdir() if path.name != "report.json"}


def rows(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def test_only_documents_are_read(project, capsys):
    project.configure('documents = "."\nquestions = "b/asked.csv"')
    names = ["a/x.md", "b/x.md", ".git/y.md", "b/~$z.docx", "b/drafts/w.md", "logo.png", "prompts/p.md", "facts.jsonl"]
    for name in [*names, "runs/one/manifest.json", "runs/one/.lock", "runs/one/README.md"]:
        project.write(name, "The lid is blue.")
    project.write("b/asked.csv", "question,answer,doc,text\nWhat colour is the lid?,blue,b/x.md,Leak.\n")
    (project.folder / "a/loop").symlink_to(project.folder)
    (project.folder / "a/outer").symlink_to(project.root)
    (project.folder / "a/self").symlink_to("self")
    project.write("clip.mp4", "")
    corpus = project.build({"documents.exclude": ["drafts"], "documents.ocr": False})
    assert docs(corpus) == ["a/x.md", "b/x.md"]
    assert corpus.report.skipped == ("a/self is a broken link. Mend or remove it.",)
    assert [list(files) for files in corpus.report.unread.values()] == [["clip.mp4"], ["logo.png"], ["b/asked.csv"]]
    assert "unknown type (.mp4): 1" in capsys.readouterr().err
    assert corpus.questions()[0].gold == (list(corpus.passages())[1].id,)


def test_ids_are_distinct_across_folders_and_tables(project):
    project.write("one/docs/x.md", "One.")
    project.write("two/docs/x.md", "Two.")
    project.write("t.csv", "id,text\n1,A.\n1,B.\n1,A.\n1,C.\n")
    project.configure(f"documents = ['one/docs', '{project.folder / 'two/docs'}', 't.csv']")
    assert docs(project.build()) == ["one/docs/x.md", "two/docs/x.md", "1", "1~2", "1~3"]


def test_folders_past_the_nesting_limit_are_named(project):
    project.write("docs/a/b/c/x.txt", "Deep.")
    project.write("docs/a/b/y.txt", "Fine.")
    corpus = project.build({"documents.max_nesting": 2})
    assert docs(corpus) == ["a/b/y.txt"]
    assert "a/b/c/ lies deeper" in corpus.report.skipped[0]


def test_no_documents_is_an_error_with_its_causes(project):
    with pytest.raises(DataError, match='documents = "docs": there is no file or folder'):
        project.build()
    project.write("docs/a.pdf", "not a PDF")
    with pytest.raises(DataError, match=r"(?s)no document with any text.*a\.pdf is not a readable PDF"):
        project.build()


def test_a_rebuild_chunks_only_what_changed_and_equals_a_fresh_build(project):
    project.write("plugin.py", HOOKS)
    for name, text in {"kept.md": "Valve.", "edited.md": "Old.", "gone.md": "Gone.", "r.jsonl": rows("A", "B")}.items():
        project.write(f"docs/{name}", text)
    first = project.build()
    project.write("docs/edited.md", "Valve. New.")
    project.write("docs/added.md", "Added.")
    project.write("docs/r.jsonl", rows("New", "A", "B"))
    (project.folder / "docs/gone.md").unlink()
    calls = project.write(".calls", "")
    second = project.build(previous=first)
    assert [line.partition("#")[0] for line in calls.read_text("utf-8").split()] == ["added.md", "edited.md", "r.jsonl"]
    assert (second.report.documents, second.report.changed, second.report.removed) == (6, 3, 1)
    assert stored(second) == stored(project.build())
    assert second.digest != first.digest
    assert second.glossary == {"PV": "Valve."}
    assert all(passage.terms == passage.text.upper() for passage in second.passages())


def test_an_unchanged_file_is_not_parsed_again(project, monkeypatch):
    project.write("docs/a.md", "Text.")
    first = project.build()
    monkeypatch.delattr("selfrag.corpus.readers.markdown.read_markdown")
    assert build_corpus(project.task(), first.folder, first.folder).changed == 0
    assert docs(Corpus(first.folder)) == ["a.md"]


def test_a_rebuild_follows_ids_that_are_taken_and_freed(project):
    project.write("docs/b.csv", "id,text\n1,Second.\n")
    first = project.build()
    earlier = project.write("docs/a.csv", "id,text\n1,First.\n")
    second = project.build(previous=first)
    assert stored(second) == stored(project.build())
    earlier.unlink()
    assert stored(project.build(previous=second)) == stored(first)


def test_nothing_is_copied_from_a_damaged_build_or_other_settings(project):
    project.write("docs/a.md", "Intro.\n# Head\nText.")
    first = project.build()
    other = {"chunking.by": "sentence"}
    assert stored(project.build(other, first)) == stored(project.build(other)) != stored(first)
    good = stored(first)
    (first.folder / "passages.jsonl").write_bytes(good["passages.jsonl"].replace(b"Text", b"Oops"))
    assert stored(project.build(previous=first)) == good


def test_the_fingerprint_follows_every_input_and_nothing_else(project):
    project.configure('documents = "docs"\nquestions = "q.csv"')
    seen = []
    project.write("q.csv", "question,answer\n")
    for name in ("docs/a.md", "docs/b.md", "q.csv", "plugin.py"):
        for text in ("# one", "# two"):
            project.write(name, text)
            seen.append(source_fingerprint(project.task()))
    seen += [source_fingerprint(project.task(change)) for change in ({"chunking.words": 50}, {"seed": 1})]
    assert len(set(seen)) == len(seen)
    project.write("docs/a.md", "# two")
    project.folder = project.folder.rename(project.root / "moved")
    assert source_fingerprint(project.task({"generator.epochs": 9})) == seen[-3]


def test_the_fingerprint_needs_no_heavy_library(project):
    project.write("docs/a.md", "Text.")
    code = (
        "import sys, pathlib; from selfrag.corpus.build import source_fingerprint as f;"
        "from selfrag.domain.plugin import Domain; f(Domain.read(pathlib.Path()).task(profile='laptop'));"
        "print({'torch', 'spacy', 'pyarrow', 'datasets'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project.folder).strip() == b"set()"


def test_a_moved_corpus_works_without_its_sources(project):
    project.configure(f"documents = '{project.folder / 'docs'}'")
    project.write("docs/a.md", "Text.")
    corpus = project.build()
    assert not any(str(project.root).encode() in content for content in stored(corpus).values())
    shutil.rmtree(project.folder)
    assert docs(Corpus(corpus.folder.rename(project.root / "elsewhere"))) == ["a.md"]
    with pytest.raises(RunError, match="missing or damaged"):
        Corpus(corpus.folder)


def test_an_existing_index_needs_no_documents(project):
    project.configure("")
    given = [Passage(f"p{n}", f"d{n // 2}", "", f"Text {n}.") for n in range(3)]
    assert source_fingerprint(project.task({"index.existing.name": "theirs"}))
    corpus = project.build({"index.existing.name": "theirs"}, passages=iter(given))
    assert (list(corpus.passages()), corpus.report.documents) == (given, 2)


LOADER = """
from selfrag.records import Document, Question

def load(folder):
    text = (folder / "raw.dat").read_text(encoding="utf-8")
    return [Document("d", text)], [Question("q", "What colour?", ("blue",), "d", ("is blue",), split="dev")]
"""


def test_a_loader_gives_documents_and_questions(project):
    project.configure('loader = "load"')
    project.write("plugin.py", LOADER)
    project.write("raw.dat", "The lid is red.")
    before = source_fingerprint(project.task())
    project.write("raw.dat", "The lid is blue.")
    assert source_fingerprint(project.task()) != before
    corpus = project.build()
    assert corpus.report.questions == {"train": 0, "dev": 1, "test": 0}
    assert corpus.questions("dev")[0].gold == (next(corpus.passages()).id,)
    assert corpus.questions("test") == []


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", 'no function "load"'),
        ("def load(folder): return [{}], []", "must return a list of Documents"),
        (LOADER + "def index_terms(document, passages): return []", "one string for each"),
        (LOADER + "def glossary(document): return ['a']", "dict of strings"),
    ],
    ids=range(4),
)
def test_a_hook_that_breaks_its_contract_is_named(project, code, message):
    project.configure('loader = "load"')
    project.write("plugin.py", code)
    project.write("raw.dat", "The lid is blue.")
    with pytest.raises(SettingsError, match=message):
        project.build()


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    library = pytest.importorskip("datasets")
    monkeypatch.setattr(library.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(library.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return library


def test_saved_data_sets_are_documents_and_questions(project, datasets):
    table = datasets.Dataset.from_list
    table([{"id": "lid", "text": "The lid is blue."}]).save_to_disk(project.folder / "docs/set")
    asked = {
        "train": [{"question": "Colour?", "answer": "blue"}],
        "validation": [{"question": "Part?", "answer": "lid"}],
    }
    datasets.DatasetDict({name: table(part) for name, part in asked.items()}).save_to_disk(project.folder / "docs/q")
    project.configure('documents = "docs"\nquestions = "docs/q"')
    corpus = project.build()
    assert (docs(corpus), corpus.report.skipped) == (["lid"], ())
    assert {(q.text, q.split) for q in corpus.questions()} == {("Colour?", "train"), ("Part?", "dev")}


def test_a_hub_address_picks_its_split(project, datasets, monkeypatch):
    # The datasets library reads a local folder named OWNER/NAME as it would that repository.
    project.write("team/notes/train.jsonl", rows("Taught."))
    project.write("team/notes/test.jsonl", rows("Held out."))
    monkeypatch.chdir(project.folder)
    project.configure('documents = "hf://datasets/team/notes/default#test"')
    assert [passage.text for passage in project.build().passages()] == ["Held out."]
    for address, message in {"datasets/team/notes#tset": 'Did you mean "test"', "notes": "OWNER/NAME"}.items():
        project.configure(f'documents = "hf://{address}"')
        with pytest.raises(DataError, match=message):
            project.build()


def test_a_hub_set_is_fingerprinted_by_its_last_known_commit(project, monkeypatch):
    project.configure('documents = "hf://datasets/team/moving@main"')
    commits = ["b" * 40, "a" * 40]
    monkeypatch.setattr("huggingface_hub.HfApi.dataset_info", lambda *_, **__: SimpleNamespace(sha=commits.pop()))
    first, second, offline = (source_fingerprint(project.task()) for _ in range(3))
    assert first != second == offline
