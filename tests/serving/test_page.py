import os

import pytest
from playwright.sync_api import expect, sync_playwright

from selfrag.text.highlight import supporting_spans


@pytest.fixture(scope="module")
def browser():
    if not (program := os.environ.get("SELFRAG_TEST_CHROMIUM")):
        pytest.skip("no Chromium: set SELFRAG_TEST_CHROMIUM to what scripts/install-browser.sh prints")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A phone's screen, on which any dialog, script error or request to another host fails the test."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    expect.set_options(timeout=30_000)
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.release_workers())
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def ask(page, question):
    expect(page.locator("#preset option")).not_to_have_count(0)
    page.keyboard.type(question)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Answered")


def test_by_keyboard_it_shows_passages_scores_and_losers_and_a_slider_re_ranks(page, url):
    page.goto(url)
    ask(page, "Which virus causes fever?")
    expect(page.locator("section > blockquote")).not_to_have_count(0)
    expect(page.locator("section > .scores").first).to_contain_text("relevance")
    page.get_by_label("Preset").select_option("paper")
    expect(page.locator("#lost-0 > .lost")).to_have_count(2)
    expect(page.locator("#sliders input")).to_have_count(7)
    expect(page.locator("section > .scores").first.get_by_label("utility")).to_have_attribute("min", "-1")
    before = page.locator("section > .scores span").first.inner_text()
    page.get_by_label("Strategy").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("End")
    expect(page.locator("section > .scores span").first).not_to_have_text(before)
    expect(page.get_by_role("status")).to_contain_text("no model call")
    expect(page.get_by_label("Relevance (w_rel)")).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_markup_stays_text_and_marks_fall_on_their_words(page, url):
    def quoting(route):
        found = route.fetch().json()
        first = found["segments"][0]
        first["marks"] = supporting_spans("a purple fungus", first["passage"]["text"])
        route.fulfill(json=found)

    page.route("**/ask", quoting)  # an untrained model quotes nothing
    page.goto(url)
    ask(page, "Zorblax")
    expect(page.get_by_role("heading", level=1)).to_contain_text("<script>alert(1)</script>")
    expect(page.locator("section > blockquote").first).to_contain_text("<img src=x onerror=alert(1)>")
    expect(page.locator("mark").first).to_have_text("a purple fungus")
    assert page.locator("img, main script").count() == 0


def test_doubt_stands_under_the_answer_and_an_abstention_shows_the_nearest_passages(page, start):
    with start(settings={"tune.wrong_cost": 2}) as (url, _):
        page.goto(url)
        ask(page, "What causes cholera?")
        expect(page.locator(".answer + .doubt")).to_contain_text("Doubtful: confidence is low")
        page.get_by_label("Abstain below").press("End")
        expect(page.get_by_role("heading", name="Among the nearest passages").first).to_be_visible()
        expect(page.locator("#caveat")).to_contain_text("under the threshold")


def test_a_locked_server_asks_for_its_key(page, start):
    with start(api_key="k-1") as (url, _):
        page.goto(url)
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("k-1\n")
        ask(page, "cholera")
