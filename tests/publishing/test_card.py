import json
import re
from dataclasses import replace

import pytest
from huggingface_hub import ModelCard

from selfrag.reporting.card import examples, render_card
from selfrag.reporting.licences import hub_licence, licence_warnings
from selfrag.reporting.tables import caveats
from selfrag.run.components import Components
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run
from selfrag.stages.card import summarise


def test_the_hubs_own_classes_read_its_metadata_and_its_plots_exist(finished):
    run = finished[1]
    card = ModelCard.load(run.path / "README.md")
    result = card.data.eval_results[0]
    assert (result.metric_type, result.dataset_split, card.data.datasets) == ("f1", "test", ["own"])
    assert result.metric_value == round(run.metrics["eval"]["systems"]["self-rag-tuned"]["score"], 1)
    assert "backed by a passage, not true" in card.text and "The model has no licence" in card.text
    assert re.search(r"minutes on .+, \d+ threads?", card.text)
    plots = re.findall(r"!\[.*\]\((.+)\)", card.text)
    assert len(plots) == 2 and all((run.path / plot).is_file() for plot in plots)


def rendered(run, **changes):
    """The card of a run whose stages had recorded these metrics as well."""
    opened = open_run(RunFolder(run.path), False, {})
    summary = summarise(Components.of(opened))
    metrics = {stage: values | changes.get(stage, {}) for stage, values in summary.metrics.items()}
    return ModelCard(render_card(opened.task, replace(summary, metrics=metrics)))


@pytest.mark.parametrize(("theirs", "behind"), [(100.0, True), (0.0, False)])
def test_real_questions_lead_and_a_loss_comes_before_them(theirs, behind, finished):
    systems = finished[1].metrics["eval"]["systems"]
    text = rendered(finished[1], eval={"systems": systems | {"rag": systems["rag"] | {"score": theirs}}}).text
    assert ("behind its untrained base model" in text.strip().split("\n\n")[1]) == behind
    assert re.search(r"On \d+ real test questions: \d+% right, \d+% wrong and \d+% refused", text.partition("\n## ")[0])
    assert text.index("| system | right | wrong | refused |") < text.index("## Use")


def test_a_generator_that_learnt_from_its_own_answers_is_described_so(finished):
    text = rendered(finished[1], generator={"format": "chat", "text_kept": 99.5}).text
    assert "learnt reflection from its own answers" in text and "chat template" in text and "99.5%" in text
    assert "own answers" not in rendered(finished[1]).text


def test_its_usage_snippet_runs(finished, monkeypatch, capsys):
    path = finished[1].path
    snippet = re.search(r"```python\n(.*?)```", (path / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    monkeypatch.chdir(path)
    exec(snippet, names := {})
    rows = map(json.loads, (path / "eval" / "predictions.jsonl").read_text(encoding="utf-8").splitlines())
    (shown,) = [row for row in rows if json.dumps(row["question"]) in snippet]
    assert names["answer"].answer == shown["answers"]["self-rag-tuned"]
    assert capsys.readouterr().out.startswith(names["answer"].answer or "I don't know")


def test_examples_include_the_most_confident_wrong_answer():
    scores = {0.9: 1.0, 0.8: 0.0, 0.7: 1.0, 0.6: 0.0, 0.5: 0.8}
    rows = [{"confidence": c, "score": s, "answers": {"self-rag-tuned": "x"}} for c, s in scores.items()]
    rows.append({"confidence": 0.1, "score": 0.0, "answers": {"self-rag-tuned": ""}})
    assert [(kind[:5], row["confidence"]) for kind, row in examples(rows)] == [
        ("Right", 0.7),
        ("Right", 0.9),
        ("Wrong", 0.8),
        ("Absta", 0.1),
    ]


def test_of_several_gold_answers_the_one_that_was_matched_is_shown(finished):
    row = {"question": "Q?", "gold": ["a fee", "thirty days"], "answers": {"self-rag-tuned": "thirty days"}}
    row |= {"filter": {}, "confidence": 0.9, "score": 1.0, "cited": []}
    opened = open_run(RunFolder(finished[1].path), False, {})
    assert "- Gold: thirty days\n" in render_card(
        opened.task, replace(summarise(Components.of(opened)), predictions=[row])
    )


@pytest.mark.parametrize(
    ("low", "high", "said"), [(-1, 4, "within noise"), (1, 4, None), (-4, -1, "clearly below rag")]
)
def test_a_gain_within_noise_and_a_loss_are_said_plainly(low, high, said):
    gain, loss = {"score": (low + high) / 2, "low": low, "high": high}, {"low": -high, "high": -low}
    results = {"systems": {"rag": {"versus_tuned": loss}, "self-rag-tuned": {"versus_rag": gain}}}
    notes = caveats(results | {"synthetic": False, "n": 99}, 0, model_written=False, older=False)
    assert len(notes) == bool(said) and all(said in note for note in notes)


@pytest.mark.parametrize(
    ("own", "theirs", "said"),
    [
        ("MIT", "Apache-2.0; the articles are CC BY", None),
        ("MIT", "CC BY-NC 4.0", "commercial"),
        ("MIT", "cc-by-nc-nd-4.0", "derived works"),
        ("MIT", "CC BY-SA 4.0", "keep it"),
        ("CC BY-SA 4.0", "cc-by-sa-4.0", None),
        ("Apache-2.0", "llama3.1", "terms of use"),
        ("MIT", "Apache-2.0; the text is Acme's", "no known open licence"),
        ("MIT", "Internal", "not open"),
        ("MIT", "", "not stated"),
    ],
)
def test_licences_that_stand_against_publishing_are_named(own, theirs, said):
    warnings = licence_warnings(own, {"the data": theirs})
    assert len(warnings) == bool(said) and all(said in warning for warning in warnings)


def test_a_licence_that_the_hub_does_not_know_is_other():
    assert hub_licence("CC BY 4.0") == {"license": "cc-by-4.0"}
    assert hub_licence("Acme: internal") == {"license": "other", "license_name": "acme-internal"}
