"""What is not read is counted, and what is read can be shown."""

import json
import zipfile
from importlib.metadata import version

import pytest

import selfrag
from selfrag.corpus.build import source_fingerprint
from selfrag.corpus.inputs import reader_versions
from selfrag.errors import DataError
from selfrag.run.folder import RunFolder

PAGE = "# Dues\n\nPay ~~80~~ 95 euros. ![](a.png)<img src=b.png>\n\n```\npay\n  --now\n```"


def test_a_rebuild_still_counts_what_it_did_not_read_again(project):
    project.write("docs/dues.md", PAGE)
    with zipfile.ZipFile(project.folder / "docs/more.zip", "w") as packed:
        packed.writestr("a.md", "~~Old.~~ New.")
        packed.writestr("film.mp4", "")
    first = project.build()
    assert first.report.unread["pieces of struck-out text"] == {"dues.md": 1, "more.zip/a.md": 1}
    assert first.report.unread["files of an unknown type (.mp4)"] == {"more.zip/film.mp4": 1}
    assert project.build(previous=first).report.unread == first.report.unread


def test_check_shows_a_file_as_the_model_sees_it(project, cli):
    path = project.write("docs/club/dues.md", PAGE)
    shown = cli("check", project.folder, "--show", "dues.md")
    assert "club/dues.md\nDues\nPay 95 euros.\n```\npay\n  --now\n```\n" in shown
    assert "not read: pieces of struck-out text: 1, in club/dues.md" in shown
    assert json.loads(cli("check", project.folder, "--show", path, "--json"))["passages"][0]["title"] == "Dues"
    assert list(selfrag.show_file(project.folder, "club/dues.md").passages) == list(project.build().passages())


def test_a_stages_metrics_count_what_is_unread_and_name_no_file(project, tmp_path):
    project.write("docs/dues.md", PAGE)
    run = selfrag.adapt(project.folder, out=tmp_path / "run", until="corpus")
    assert RunFolder(run.path).finished("corpus").metrics["unread"] == 2


@pytest.mark.parametrize(
    "evidence",
    [
        "The rope is good for 106 bends in a year",
        "The rope is good for 10⁶ bends in a year",
        "Members bring it back to the shed within 30 days 14 days of the end of the season",
        "# check it rope test --all",
    ],
)
def test_evidence_that_was_copied_from_an_earlier_reading_still_resolves(project, evidence):
    rope = "The rope is good for 10<sup>6</sup> bends in a year.\n\n```\n# check it\nrope test --all\n```\n"
    rope += "Members bring it back to the shed within ~~30 days~~ 14 days of the end of the season."
    project.write("docs/rope.md", rope)
    project.write("asked.csv", f"question,answer,evidence\nWhat about the rope?,Fine,{evidence}\n")
    project.configure('documents = "docs"\nquestions = "asked.csv"')
    corpus = project.build()
    assert corpus.questions()[0].gold == tuple(passage.id for passage in corpus.passages())


def test_showing_a_file_that_a_run_would_not_read_says_so(project):
    project.write("docs/dues.md", PAGE)
    assert "will not read it" in selfrag.show_file(project.folder, project.write("draft.md", "Soon.")).problems[0]
    project.write("docs/film.mp4", "")
    project.write("docs/cut.pdf", "%PDF")
    for name, cause in {"due.md": 'mean "dues.md"', "film.mp4": "type is unknown", "cut.pdf": "not a readable"}.items():
        with pytest.raises(DataError, match=cause):
            selfrag.show_file(project.folder, name)


def test_files_that_its_release_could_not_read_do_not_rebuild_a_stored_run(project):
    project.write("docs/a.md", "Text.")
    releases = reader_versions({"selfrag": version("selfrag")}), reader_versions()
    before = [source_fingerprint(project.task(), readers) for readers in releases]
    project.write("docs/b.rtf", r"{\rtf1 More.}")
    after = [source_fingerprint(project.task(), readers) for readers in releases]
    assert before[0] == after[0] and len({*before, *after}) == 3
