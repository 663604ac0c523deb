import json

import pytest

import selfrag
from selfrag import tokens
from selfrag.commands.check import check_task
from selfrag.errors import DataError, RunError, SettingsError
from selfrag.files import read_json, read_rows, write_rows
from selfrag.labeling.human_labels import human_labels

ROW = {"question": "What causes cholera?", "passage": "A bacterium, in water; µ.", "answer": "A bacterium does."}


def test_grade_gives_the_fixed_json_however_the_file_was_saved(cli, finished, tmp_path):
    write_rows(tmp_path / "clean.jsonl", [ROW, {"passage": ROW["passage"], "answer": ROW["answer"]}])
    (tmp_path / "saved.csv").write_text(
        'Report\n\nQuery;Context;Response\n{question};"{passage}";{answer}\n;"{passage}";{answer}\n'.format(**ROW),
        encoding="utf-16",
    )
    clean, saved = (json.loads(cli("grade", finished[1].path, name, "--json")) for name in ("clean.jsonl", "saved.csv"))
    assert clean == saved
    assert len(clean) == 2
    for row in clean:
        assert all(isinstance(row[group], float) for group in ("relevance", "support", "utility"))
        assert all(label in tokens.GROUPS[group] for group, label in row["labels"].items())
    assert "of 2 answers are fully supported" in cli("grade", finished[1].path, "clean.jsonl")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({**ROW, "response": "x"}, "could each be the answer"),
        (("a", "b"), "a list of dicts"),
        ({"answer": "x"}, 'Row 1: no column "passage"'),
        ({**ROW, "answer": "x" * 20_001}, "the limit is 20,000"),
    ],
)
def test_a_row_that_cannot_be_graded_is_named(finished, row, message):
    with pytest.raises(DataError, match=message):
        finished[1].grade([row])


def test_exported_rows_train_another_run(copied, quick, tmp_path):
    domain, out = copied
    critic, generator = selfrag.Run(out).export_rows(tmp_path / "rows")
    assert {row["task"] for row in read_json(critic)} == {"retrieval", "relevance", "groudness", "utility"}
    assert all("[Utility:" in row["output"] and "decoy" not in row["id"] for row in read_rows(generator))
    with pytest.raises(RunError, match="exists"):
        selfrag.Run(out).export_rows(tmp_path / "rows")
    imports = {"teacher.labels": [str(critic)], "annotate.rows": [str(generator)]}
    run = selfrag.adapt(domain, out=out, profile="laptop", settings=quick | imports)
    assert run.metrics["label"]["people"] == {"critic.json": len(read_json(critic))}
    assert run.metrics["annotate"]["imported"] == len(list(read_rows(generator)))
    assert "from critic.json" in (out / "README.md").read_text(encoding="utf-8")


def test_a_persons_label_takes_the_place_of_the_teachers(copied, quick):
    domain, out = copied

    def relevance():
        return [row for row in read_rows(out / "label" / "labels.jsonl") if row["case"]["group"] == "relevance"]

    case = next(row["case"] for row in relevance() if row["label"] == tokens.RELEVANT)
    mine = {
        "Question": case["instruction"].upper(),
        "Passage": case["passage"].partition("\n")[2],
        "Label": "irrelevant",
    }
    write_rows(domain / "mine.jsonl", [mine])
    selfrag.adapt(domain, out=out, profile="laptop", until="label", settings=quick | {"teacher.labels": ["mine.jsonl"]})
    same = [row for row in relevance() if row["case"]["instruction"].lower() == case["instruction"].lower()]
    found = [(row["label"], row["source"]) for row in same if row["case"]["passage"].endswith(mine["Passage"])]
    assert found == [(tokens.IRRELEVANT, "mine.jsonl")]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("passage,answer,label\na,b,maybe\n", DataError, 'row 2: "maybe" is no label'),
        ("passage,answer,label\na,,Fully supported\n", DataError, "needs a"),
        ("passage,answer,label,split\na,b,Fully supported,spare\n", DataError, 'the split "spare"'),
        (None, SettingsError, 'no file "mine.csv"'),
    ],
)
def test_faulty_labels_are_named(make_domain, tmp_path, text, error, message):
    domain = make_domain(tmp_path / "clinic")
    if text:
        (domain / "mine.csv").write_text(text)
    with pytest.raises(error, match=message):
        human_labels(selfrag.load_domain(domain).task(None, "laptop", {"teacher.labels": ["mine.csv"]}))


def test_a_preview_shows_the_domains_prompts_at_work(cli, make_domain, quick, tiny, tmp_path):
    domain = make_domain(tmp_path / "clinic")
    (domain / "prompts").mkdir()
    (domain / "prompts" / "relevance.jinja").write_text("Ours. {{ instruction }} {{ passage }} {{ labels | join }}")
    settings = quick | {"teacher.model": tiny["llama"], "teacher.retries": 0}
    found = selfrag.preview(domain, count=8, profile="laptop", settings=settings)
    assert [row.case.group for row in found] == list(tokens.GROUPS) * 2
    assert [row.prompt.startswith("Ours.") for row in found[:4]] == [False, True, False, False]
    assert all(row.reply and row.label is None for row in found)
    changes = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    assert "2. relevance: no label in" in cli("preview", domain, "-n", 2, "--group", "relevance", *changes)
    checked = check_task(selfrag.load_domain(domain).task(None, "laptop", settings))
    assert (checked.teacher_reads_prompts, checked.teacher_tokens > 320 * 4 * 100) == (True, True)
