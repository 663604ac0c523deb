"""Adds a selection signal to a copy of the package, as a contributor would, and looks at what follows from it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import selfrag

TESTS = Path(__file__).parents[1]
# Each file's edit: the line to find, and the line to put after it.
EDITS = {
    "decoding/signals.py": (
        'attrgetter("alignment")),\n',
        '    Signal("brevity", "w_brief", "Brevity", 5.0, lambda node: 1 / len(node.candidate.step.text)),\n',
    ),
    "settings/schema.py": ("    w_align: NonNegativeFloat = 0.0\n", "    w_brief: NonNegativeFloat = 0.0\n"),
}
STUDY = """
import json, runpy, sys
from pathlib import Path
from selfrag.tuning.storage import opened
from selfrag.tuning.summary import summarise

folder, make_study = Path(sys.argv[1]), runpy.run_path(sys.argv[2] + "/tuning/conftest.py")["make_study"]
with opened(folder / "studies.db", None) as storage:
    study = make_study(folder, storage)
    points = lambda: [trial.point for trial in study.storage.trials()]
    seen = {"anchors_added": study.add_anchors(), "stored": points()}
    study.add(15)
    summary, details = summarise(study)
    seen |= {"points": points(), "presets": summary["presets"], "importances": details["importances"]}
"""
EVERYTHING_ELSE = """
import contextlib, io
from selfrag.cli.answer_view import show
from selfrag.decoding.beam import Decoder
from selfrag.evaluation.ablations import ABLATIONS
from selfrag.records import Query
from selfrag.reporting.study_tables import settings_table
from selfrag.serving import schemas
from selfrag.settings.schema import DecodingSettings

script = {("", "a"): {"text": "a long answer", "p": 0.6}, ("", "b"): {"text": "no", "p": 0.5}}
world = runpy.run_path(sys.argv[2] + "/decoding/test_beam.py")["Scripted"](script)
for weight in (0.0, 2.0):
    request = schemas.Ask(question="q", weights={"w_brief": weight})
    settings = DecodingSettings(**request.weights.model_dump(exclude_none=True))
    answer = Decoder(world, world).decode([Query("q")], settings, traced=True)[0].answer
    seen[f"at {weight}"] = answer.to_dict()
with contextlib.redirect_stdout(io.StringIO()) as terminal:
    show(answer, trace=True)
limits = study.space.distributions["w_brief"]
seen |= {
    "terminal": terminal.getvalue(),
    "range": [limits.low, limits.high],
    "ablations": ABLATIONS,
    "served": schemas.Answer(**answer.to_dict()).model_dump(),
    "about": schemas.About(title="", default="", presets={}, strategy="", strategies=[], facts=False).model_dump(),
    "old_presets": settings_table(json.loads(sys.argv[3]), {}),
}
"""


def observe(source, script, folder, *arguments):
    command = [sys.executable, "-c", f"{script}\nprint(json.dumps(seen))", str(folder), str(TESTS), *arguments]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    """What the package gives before the edits, and after them on the study that it stored before."""
    folder, package = tmp_path_factory.mktemp("signal"), Path(selfrag.__file__).parent
    before = observe(package.parent, STUDY, folder)
    copy = shutil.copytree(package, folder / "source" / "selfrag")
    for name, (line, added) in EDITS.items():
        text = (copy / name).read_text(encoding="utf-8")
        assert text.count(line) == 1
        (copy / name).write_text(text.replace(line, line + added), encoding="utf-8")
    return before, observe(copy.parent, STUDY + EVERYTHING_ELSE, folder, json.dumps(before["presets"]))


def test_a_new_signal_counts_in_the_score_by_its_weight(observed):
    off, on = observed[1]["at 0.0"], observed[1]["at 2.0"]
    assert (off["answer"], on["answer"]) == ("a long answer", "no")
    scores = [{c["text"]: c["score"] for c in answer["trace"][0]["candidates"]} for answer in (off, on)]
    assert scores[1]["no"] - scores[0]["no"] == pytest.approx(2.0 * 0.5)


def test_a_new_signal_shows_in_the_trace_the_terminal_the_reply_and_the_page(observed):
    _, after = observed
    assert after["at 2.0"]["trace"][0]["candidates"][0]["brevity"] == 0.5
    assert after["served"]["trace"][0]["candidates"][0]["brevity"] == 0.5
    assert "brevity 0.50" in " ".join(after["terminal"].split())
    sliders = {slider["setting"]: (slider["label"], slider["max"]) for slider in after["about"]["sliders"]}
    assert sliders["w_brief"] == ("Brevity (w_brief)", 5)
    assert {"name": "brevity", "min": 0, "max": 1} in after["about"]["score_bars"]


def test_a_new_signal_is_searched_and_ablated(observed):
    _, after = observed
    assert after["range"] == [0, 5]
    assert any(point["w_brief"] > 0 for point in after["points"][-15:])
    assert "w_brief" in after["importances"]["quality"]
    assert after["ablations"]["w_brief=0"] == {"w_brief": 0}


def test_trials_and_presets_stored_before_a_signal_read_with_its_default_and_are_not_tried_again(observed):
    before, after = observed
    assert before["anchors_added"] > 0 and after["anchors_added"] == 0
    assert after["stored"] == [point | {"w_brief": 0} for point in before["points"]]
    assert len(after["points"]) == len(before["points"]) + 15
    assert after["presets"]["paper"] == before["presets"]["paper"] | {"w_brief": 0}
    header, *rows = after["old_presets"]
    assert {row[0]: row[header.index("w_brief")] for row in rows}["paper"] == "0.00"
