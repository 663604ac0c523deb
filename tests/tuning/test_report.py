import os
from dataclasses import replace

import lxml.html
import pytest
from playwright.sync_api import sync_playwright

from selfrag.decoding.scores import s_sup
from selfrag.reporting.study_report import write_report
from selfrag.reporting.study_tables import selection_note
from selfrag.tuning.summary import summarise


@pytest.fixture(scope="module", autouse=True)
def _rendered(rendering):
    with rendering():
        yield


@pytest.fixture(scope="module")
def reported(new_study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with new_study(folder) as study:
        study.add(40)
        summary, details = summarise(study)
    summary |= {"study": "s", "baselines": {}}
    write_report("Animals", summary, details, folder)
    return summary, folder / "report.html"


def test_it_opens_with_its_recommendation_and_defines_every_preset(reported):
    summary, path = reported
    page = lxml.html.parse(path).getroot()
    assert page.xpath("//h2")[0].text == "Recommended: the accurate preset"
    opening, metrics = page.xpath("//section")[0].text_content(), summary["dev"]["accurate"]["figures"]
    assert f"{metrics['quality']:.1f} in token F1" in opening and selection_note(summary) in opening
    rows = {row[0].text: row for row in page.xpath("//table")[0].xpath("tbody/tr")}
    assert list(rows) == list(summary["presets"]) and len({row[1].text for row in rows.values()}) == 8
    seen = {}
    for name, result in summary["dev"].items():
        first = seen.setdefault(result["trial"], name)
        assert (rows[name][2].text == f"The same trial as {first}.") == (first != name)


def test_a_click_on_any_preset_finds_a_row_with_its_metrics(reported):
    if not (program := os.environ.get("SELFRAG_TEST_CHROMIUM")):
        pytest.skip("no Chromium: set SELFRAG_TEST_CHROMIUM to what scripts/install-browser.sh prints")
    summary, path = reported
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.goto(path.as_uri())
        for name, result in summary["dev"].items():
            dot = page.locator(f'svg a:has(> title:text-is("trial {result["trial"]}"))').last
            dot.scroll_into_view_if_needed()
            box = dot.bounding_box()
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            row = page.locator("tr:target").inner_text().split("\t")
            assert f"{result['figures']['quality']:.1f}" in row and f"{result['figures']['cost']:.0f}" in row
            assert name != "accurate" or row[0] == str(result["trial"])


def test_cost_is_put_down_to_k_alone_where_k_alone_decides_it(open_study, one_segment):
    study = open_study()
    study.add(60)
    details = summarise(study)[1]
    assert {trial["figures"]["cost"] / trial["params"]["k"] for trial in details["trials"]} == {100}
    assert {name: share for name, share in details["importances"]["cost"].items() if share} == {"k": 1}
    low, high = details["effects"]["cost"]["k"]
    assert high - low == 200


def test_changed_answers_are_counted_over_every_preset(open_study):
    study = open_study()
    summary, details = summarise(study)
    base = study.settings.decoding
    decoded = [study.objective.decode(base.model_copy(update=params)) for params in summary["presets"].values()]
    assert details["changes"]["count"] == sum(
        len({d.answer.answer for d in row}) > 1 for row in zip(*decoded, strict=True)
    )
    for change in details["changes"]["shown"]:
        assert sorted(name for answer in change["answers"] for name in answer["presets"]) == sorted(summary["presets"])


def test_support_rises_with_w_sup_at_the_recommended_presets_other_weights(
    open_study, one_segment, make_world, monkeypatch
):
    write = make_world._candidate

    def telling(self, request):
        candidate = write(self, request)
        word = "truly" if candidate.support and s_sup(candidate.support) > 0.55 else "perhaps"
        return replace(candidate, step=replace(candidate.step, text=f"{candidate.step.text} {word}"))

    monkeypatch.setattr(make_world, "_candidate", telling)
    monkeypatch.setattr(make_world, "judge", lambda _, pairs: [float("truly" in claim) for _, claim in pairs])
    study = open_study()
    summary, details = summarise(study)
    accurate, rows = summary["presets"]["accurate"], details["by_w_sup"]
    assert accurate["k"] == 3 and details["varied_from"] == accurate
    own = next(row for row in rows if row["w_sup"] == accurate["w_sup"])
    assert summary["dev"]["accurate"]["figures"].items() <= own.items()
    support, gain = [row["support"] for row in rows], rows[-1]["versus"]["support"]
    assert support == sorted(support) and rows[-1]["changed"] > rows[0]["changed"] == 0
    assert gain["low"] < gain["score"] == pytest.approx(support[-1] - support[0]) and 0 < gain["score"] < gain["high"]


def test_a_preset_above_accurate_on_synthetic_questions_is_explained(reported):
    summary = reported[0] | {"synthetic": True, "kept_default": True}
    dev = {name: {"figures": {"quality": quality}} for name, quality in (("accurate", 60), ("fast", 70))}
    assert "The fast preset scores higher here" in selection_note(summary | {"dev": dev})
    assert "scores higher" not in selection_note(summary | {"dev": dev | {"fast": dev["accurate"]}})
