"""A later release is this package with a few lines changed. Each must open, answer and keep the released run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import selfrag
from selfrag.files import read_json
from selfrag.settings.layers import RETIRED, flatten
from selfrag.settings.migrations import ADDED, FORMAT_1_DEFAULTS, REMOVED, present_key
from selfrag.settings.schema import Settings

NOTICE = "repeat the command with --upgrade"
MIGRATIONS = "MIGRATIONS: tuple[Migration, ...] = ("
# One process does it all, as importing torch takes longer than the rest.
SCRIPT = """
import json, sys, selfrag
steps, (domain, run, export, settings, question) = sys.argv[1].split(), json.loads(sys.argv[2])
def adapt(**options):
    return selfrag.adapt(domain, out=run, profile="laptop", settings=settings, **options).ran
def ask(folder):
    return {"question": question, **selfrag.SelfRAG.from_pretrained(folder).ask(question).to_dict()}
work = {
    "ask": lambda: [ask(run), ask(export)],
    "run": adapt,
    "again": adapt,
    "train": lambda: adapt(until="generator"),
    "upgrade": lambda: adapt(upgrade=True, until="generator"),
    "tune": lambda: selfrag.Run(run).tune(trials=1)["study"],
    "refresh": lambda: selfrag.Run(run).refresh().documents_changed,
}
print(json.dumps({step: work[step]() for step in steps}))
"""


@pytest.fixture
def released(unpack):
    return unpack("t5")


@pytest.fixture
def later(released, tmp_path):
    """``later(steps, edits)`` does the steps with the edited package. An edit is (file, pattern, replacement)."""

    def do(steps, *edits, new_files=()):
        package = tmp_path / "later" / "selfrag"
        shutil.copytree(Path(selfrag.__file__).parent, package, dirs_exist_ok=True)
        for name, pattern, replacement in edits:
            text, count = re.subn(pattern, replacement, (package / name).read_text(encoding="utf-8"))
            assert count, f"{name} has no {pattern}"
            (package / name).write_text(text, encoding="utf-8")
        for name, text in new_files:
            (package / name).write_text(text, encoding="utf-8")
        recorded = next(answer["reply"] for answer in released.answers if not answer["options"])
        places = [str(path) for path in (released.domain, released.run, released.export)]
        arguments = json.dumps([*places, released.settings, recorded["question"]])
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT, steps, arguments], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        results = json.loads(done.stdout)
        for reply in results.get("ask", ()):
            released.assert_holds(reply, recorded)
        return results, done.stderr

    return do


def study_of(frozen):
    return read_json(frozen.run / "tune" / "stage.json")["metrics"]["study"]


def test_every_setting_since_format_1_says_how_stored_runs_behave():
    present = set(flatten(Settings().model_dump(mode="json", exclude={RETIRED})))
    assert present - set(map(present_key, FORMAT_1_DEFAULTS)) == set(map(present_key, ADDED)) - set(REMOVED)


def test_settings_can_be_removed_and_renamed(later, released):
    assert released.settings["generator.learning_rate"] and released.settings["tune.trials"]
    study, weights = study_of(released), released.weights()
    renamed = '{"generator.learning_rate": "generator.step_size", "eval.resamples": "eval.bootstrap_samples"}'
    results, said = later(
        "ask run refresh",
        ("settings/migrations.py", re.escape(MIGRATIONS), f"{MIGRATIONS}Migration(renamed={renamed}),"),
        ("settings/schema.py", r"(class GeneratorSettings\(Lora\):[\s\S]*?)learning_rate", r"\1step_size"),
        ("settings/profiles.py", r'"learning_rate": [\d.e-]+,?', ""),
        ("settings/schema.py", r"    resamples: ", "    bootstrap_samples: "),
        # One that the user set, and one that stood at its default.
        ("settings/schema.py", r"    (trials|label_rows): PositiveInt = \d+\n", ""),
    )
    assert (results["run"], results["refresh"]) == ([], 0)
    assert 'The setting "tune.trials" no longer has any effect' in said and "label_rows" not in said
    assert (study_of(released), released.weights()) == (study, weights)


@pytest.mark.slow
def test_a_setting_that_is_added_to_every_table_changes_no_fingerprint(later, released):
    study, card = study_of(released), (released.run / "README.md").read_bytes()
    added = ("settings/schema.py", r"(    model_config = .*\n)", r"\1    brand_new: int = 7\n")
    assert later("run", added)[0]["run"] == [] and (released.run / "README.md").read_bytes() == card
    assert later("ask tune", added)[0]["tune"] == study


def test_formats_can_be_raised_and_a_record_can_lose_a_field(later, released):
    weights = released.weights()
    results, _ = later(
        "ask run refresh",
        ("run/manifest.py", r'(Format\("(?:run|stage record)", \[.*)\]\)', r"\1, dict])"),
        ("run/manifest.py", r'Format\("export"\)', 'Format("export", [dict])'),
        ("run/manifest.py", r'    hardware: str = ""\n', ""),
        ("stages/runner.py", r"        hardware=.*\n", ""),
        ("corpus/snapshot.py", r'Format\("corpus"\)', 'Format("corpus", [dict])'),
        ("domain/schema.py", r'Format\("domain"', 'Format("domain", [dict]'),
        ("run/presets.py", r'Format\("presets"\)', 'Format("presets", [dict])'),
        ("search/entries.py", r"FORMAT = 1", "FORMAT = 2"),
    )
    assert (results["run"], results["refresh"], released.weights()) == ([], 0, weights)
    for folder in (released.run / "index", released.run / "facts", released.export / "index"):
        assert read_json(folder / "index.json")["state"]["format"] == 2


def test_run_rebuilds_an_index_of_an_earlier_format_and_nothing_else(later):
    assert later("run", ("search/entries.py", r"FORMAT = 1", "FORMAT = 2"))[0]["run"] == ["index"]


def test_newer_libraries_alone_redo_nothing(later, released):
    later("run")
    assert later("run", ("corpus/inputs.py", r"or version\(name\)", 'or "99.0"'))[0]["run"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "redone"),
    [
        (
            ("labeling/annotate.py", r"NEGATIVE_ANSWER_SHARE = [\d.]+", "NEGATIVE_ANSWER_SHARE = 0.9"),
            ["annotate", "generator"],
        ),
        (
            (
                "settings/schema.py",
                r"    reflection_weight: PositiveFloat = [\d.]+",
                "    reflection_weight: float = 1",
            ),
            ["generator"],
        ),
    ],
    ids=["constant", "default"],
)
def test_a_better_recipe_retrains_only_when_asked(later, released, edit, redone):
    options = {"profile": "laptop", "settings": released.settings, "upgrade": True, "until": "generator"}
    selfrag.adapt(released.domain, out=released.run, **options)
    weights = released.weights()
    results, said = later("train", edit)
    assert (results["train"], released.weights()) == ([], weights)
    assert [NOTICE in line for line in said.splitlines() if "upgrade" in line] == [True]
    assert later("upgrade", edit)[0]["upgrade"] == redone
    assert released.weights() != weights


def test_a_run_of_this_release_is_told_of_no_upgrade(copied, quick, capsys):
    assert selfrag.adapt(copied[0], out=copied[1], profile="laptop", settings=quick).ran == ()
    assert "upgrade" not in capsys.readouterr().err


NEW_STAGE = """
from selfrag.stages.stage import Stage


def _count(components, out, distributed):
    (out / "count.txt").write_text(str(components.run.corpus.report.passages))
    return {"counted": True}


STAGE = Stage("census", _count, lambda components: None, str, after=("corpus",))
"""


@pytest.mark.slow
def test_a_new_stage_is_its_own_file_and_one_line(later, released):
    line = ("stages/registry.py", r'    "index",\n', '    "index",\n    "census",\n')
    results, _ = later("run again ask", line, new_files=[("stages/census.py", NEW_STAGE)])
    assert (results["run"], results["again"]) == (["census"], [])
    assert int((released.run / "census" / "count.txt").read_text()) > 0
    assert selfrag.Run(released.run).metrics["census"] == {"counted": True}
