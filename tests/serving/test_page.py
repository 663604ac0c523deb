"""The page's jobs in Chromium, on one server. An untrained model says nothing useful, so some answers are scripted."""

import re
import threading
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from selfrag.decoding.beam import Decoded
from selfrag.feedback.corrections import CORRECTION_SOURCE, CORRECTION_TITLE
from selfrag.feedback.store import FeedbackStore
from selfrag.records import Answer, Event, Option, Passage, Segment, Turn
from selfrag.run.answerer import Answerer
from selfrag.run.documents import Documents
from selfrag.run.folder import RunFolder
from selfrag.run.open import open_run

WARD = "wards/a b/50% #1?.md"
STEPS = "1. Wash your hands.\n2. Type the code."
CODE = "```sh\nif open; then\n    <b>enter</b>\nfi\n```"


def said(*segments, confidence=0.95, trace=()):
    """Each segment is its text, and then the passages that it cites."""
    parts = tuple(Segment(text, True, 0.9, 0.9, first, tuple(others)) for text, first, *others in segments)
    return Answer("\n".join(part.text for part in parts), False, confidence, 0.5, parts, trace=trace)


class Script(dict):
    """Answers by question, each an ``Answer`` or a function of the strategy and weights. ``asked`` has the queries."""

    def __init__(self):
        self.asked = []


@pytest.fixture(scope="module")
def passages(served_run):
    documents = Documents(open_run(RunFolder(served_run), True, {}))
    return {"bay": documents.read(WARD).passages, "zorblax": documents.read("zorblax.txt").passages[0]}


@pytest.fixture
def script(monkeypatch, passages):
    script, real = Script(), Answerer.answer
    script["Which door code has bay 30?"] = said(("quokka30", passages["bay"][30]))
    script["And bay 2?"] = said(("quokka2", passages["bay"][2]))

    def answer(self, queries, preset=None, strategy=None, weights=None, *rest):
        if (scripted := script.get(queries[0].text)) is None:
            return real(self, queries, preset, strategy, weights, *rest)
        script.asked += queries
        return [Decoded(scripted(strategy, weights) if callable(scripted) else scripted, 1, 1, queries[0].text)]

    monkeypatch.setattr(Answerer, "answer", answer)
    return script


def send(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")
    return page.locator(".turn").last


def ask(page, question):
    turn = send(page, question)
    expect(turn.locator(".answer")).to_be_visible()
    return turn


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).press("Enter")


def explain(turn):
    turn.get_by_text("Why this answer?").press("Enter")
    expect(turn.locator(".outcome")).to_be_attached()


def copied(page, button):
    page.evaluate("addEventListener('copy', ({ target }) => (window.copied = target.value))")
    press(page.locator(".turn").last, button)
    expect(page.locator("#toast")).to_contain_text("Copied")
    return page.evaluate("copied")


def test_a_first_visit_shows_the_limits_and_an_example_asks_itself(page, url, script):
    example = {"question": "And bay 2?", "filter": {"doc": WARD}}
    page.route("**/examples", lambda route: route.fulfill(json={"examples": [example], "complete": True}))
    page.goto(url)
    expect(page.get_by_role("heading", level=1)).to_have_text("A <script>alert(1)</script> {{ 7*7 }} 병원")
    expect(page.get_by_role("listitem").filter(has_text="Not | medical *advice*.")).to_be_visible()
    expect(page.get_by_label("Question", exact=True)).to_be_focused()
    expect(page.get_by_role("slider")).to_have_count(0)
    press(page, "And bay 2?")
    expect(page.locator(".answer")).to_contain_text("quokka2")
    expect(page.locator("#reminder")).to_be_in_viewport()
    assert script.asked[0].filter == {"doc": WARD}


def test_a_conversation_outlives_a_network_cut_and_a_reload_and_is_sent_as_history(page, url, script):
    page.goto(url)
    ask(page, "Which door code has bay 30?")
    page.context.set_offline(True)
    expect(send(page, "And bay 2?").get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    press(page, "Try again")
    expect(page.locator(".answer")).to_contain_text(["quokka30", "quokka2"])
    page.get_by_label("Question", exact=True).fill("not yet sent")
    page.reload()
    expect(page.locator(".answer")).to_contain_text(["quokka30", "quokka2"])
    expect(page.get_by_label("Question", exact=True)).to_have_value("not yet sent")
    for button in ("Conversations", "New conversation"):
        press(page, button)
    ask(page, "And bay 2?")
    earlier = Turn("user", "Which door code has bay 30?"), Turn("assistant", "quokka30")
    assert [query.history for query in script.asked] == [(), earlier, ()]
    for button in ("Conversations", "Which door code has bay 30?"):
        press(page, button)
    expect(page.locator(".answer")).to_have_count(2)


def test_a_link_asks_again_with_the_same_history_and_a_copy_keeps_doubt_and_sources(page, url, script, passages):
    script["And bay 2?"] = said(("quokka2", passages["bay"][2]), confidence=0.1)
    page.goto(url)
    ask(page, "Which door code has bay 30?")
    expect(ask(page, "And bay 2?").locator(".answer + .doubt")).to_contain_text("Doubtful")
    text, link = copied(page, "Copy answer"), copied(page, "Copy link")
    assert text.startswith("quokka2 [1]\n\nDoubtful") and text.endswith(f"\n\n[1] Café rules › Bay 2 ({WARD})")
    page.evaluate("localStorage.clear()")
    page.goto(link)
    expect(page.locator(".turn")).to_have_text([re.compile("Asked after “Which door code has bay 30.*quokka2")])
    assert script.asked[2:] == [script.asked[1]]
    page.goto(link[:-9])
    expect(page.locator("#toast")).to_contain_text("This link is damaged")


def test_a_citation_opens_its_document_at_the_sentence_and_a_document_is_picked_as_a_filter(page, url, script):
    page.goto(url)
    citation = ask(page, "Which door code has bay 30?").get_by_role("link", name="Source 1")
    citation.press("Enter")
    panel = page.get_by_role("dialog", name="Café rules")
    expect(panel.locator(".sentence")).to_have_text("The door code of bay 30 is quokka30.")
    expect(panel.locator("mark")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(citation).to_be_focused()
    expect(page).to_have_url(f"{url}/")
    page.get_by_role("link", name="Documents", exact=True).press("Enter")
    expect(page.locator(".documents li")).to_have_count(13)
    page.keyboard.type("cafe")
    expect(page.locator(".documents li")).to_have_count(1)
    press(page, "Ask only in Café rules")
    expect(ask(page, "And bay 2?")).to_contain_text("Only in Café rules")
    press(page, "Search all documents")
    ask(page, "And bay 2?")
    assert [query.filter for query in script.asked] == [{}, {"doc": WARD}, {}]
    page.goto(f"{url}/#doc=cholera.md&passage=gone")
    expect(page.get_by_role("dialog")).to_contain_text("no longer in this document")
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_segments_keep_their_lines_and_citations_and_markup_stays_text(page, url, script, passages):
    bay, zorblax = passages["bay"], replace(passages["zorblax"], url="javascript:alert(1)")
    script["How?"] = said((STEPS, bay[0], bay[1]), (CODE, bay[0]), ("a purple fungus", zorblax), ("Done.", None))
    page.goto(url)
    turn = ask(page, "How?")
    assert turn.locator(".answer p").first.inner_text().startswith(STEPS)
    assert turn.locator("pre").inner_text() == "if open; then\n    <b>enter</b>\nfi"
    expect(turn.locator(".answer :is(a, .uncited)")).to_have_text(["1", "2", "1", "3", "no source"])
    assert copied(page, "Copy answer").startswith(f"{STEPS} [1][2]\n{CODE}\n[1]\na purple fungus [3]\nDone.")
    turn.get_by_role("link", name="Source 3").click()
    expect(page.get_by_role("dialog")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(page.get_by_role("dialog").locator("mark")).to_have_text("a purple fungus")
    assert page.locator("img, b, body script, [href^=javascript]").count() == 0


def test_a_correction_is_cited_as_one_and_a_follow_up_says_how_it_was_read(page, url, script):
    given = Passage("1", CORRECTION_SOURCE, CORRECTION_TITLE, "May 1", section="When is it due?")
    script["And when?"] = said(("May 1", given), trace=(Event("follow-up", "Rewrote it.", "When is it due?"),))
    page.goto(url)
    turn = ask(page, "And when?")
    expect(turn).to_contain_text("Read as “When is it due?”")
    expect(turn.locator(".source")).to_contain_text("Correction accepted for “When is it due?”")
    expect(turn.get_by_role("link")).to_have_count(0)


def test_a_choice_answers_a_clarifying_question_and_a_missing_part_is_said(page, url, script, passages):
    which = "Which do you mean: Bay 1 or Bay 2?"
    script["The code?"] = Answer("", True, 0.0, 0.0, clarification=which, choices=("Bay 1", "Bay 2"))
    partial = replace(said(("quokka2", passages["bay"][2])), missing=("Who sets it?",))
    script["Bay 2"] = replace(partial, answer=f"quokka2 {partial.missing_note}")
    page.goto(url)
    press(ask(page, "The code?"), "Bay 2")
    expect(page.locator(".answer")).to_have_text([which, f"quokka21 {partial.missing_note}"])
    assert script.asked[1].history == (Turn("user", "The code?"), Turn("assistant", which))


def test_a_rating_and_a_correction_reach_the_run_and_a_failure_loses_no_text(page, url, script, served_run):
    store = FeedbackStore(served_run)
    before = len(store.entries())
    page.goto(url)
    press(ask(page, "Which door code has bay 30?"), "Helpful")
    expect(page.get_by_role("button", name="Helpful", exact=True, pressed=True)).to_be_visible()
    turn = ask(page, "And bay 2?")
    press(turn, "Correct")
    page.keyboard.type("wombat2")
    page.context.set_offline(True)
    press(turn, "Send correction")
    expect(turn.get_by_role("alert")).to_contain_text("It was not sent")
    page.context.set_offline(False)
    press(turn, "Send correction")
    expect(turn).to_contain_text("Your correction “wombat2” was sent")
    page.reload()
    expect(turn).to_contain_text("Your correction “wombat2” was sent")
    assert [(e.answer, e.helpful, e.correction, len(e.history)) for e in store.entries()[before:]] == [
        ("quokka30", True, "", 0),
        ("quokka2", False, "wombat2", 2),
    ]


def test_controls_are_explained_say_what_they_changed_and_belong_to_their_own_question(page, url):
    page.goto(url)
    turn = ask(page, "Which virus causes fever?")
    page.get_by_label("Question", exact=True).fill("Another question")
    expect(turn.locator(".scores")).to_have_count(0)
    explain(turn)
    turn.get_by_label("Preset").select_option("pareto")
    expect(turn.locator(".change")).to_contain_text("With the preset pareto:")
    expect(turn.locator(".scores").first).to_contain_text("relevance")
    expect(turn.locator(".scores dt", has_text="score")).to_have_count(0)
    expect(turn.locator(".evidence")).not_to_contain_text("outscored")
    turn.get_by_label("Preset").select_option("paper")
    expect(turn.locator(".change")).to_contain_text("With the preset paper:")
    score = turn.locator(".scores dd").first.inner_text()
    turn.get_by_label("Relevance (w_rel)").press("End")
    expect(turn.locator(".change")).to_contain_text("Relevance (w_rel) from 1.00 to 3.00:")
    expect(turn.locator(".scores dd").first).not_to_have_text(score)
    for control in turn.locator("select, input").all():
        expect(control).to_have_accessible_description(re.compile(r"\w+ \w+"))
    turn.get_by_label("Abstain below").press("End")
    expect(turn.locator(".answer + .notice")).to_contain_text("under the threshold")
    expect(turn.get_by_role("list", name="The nearest passages")).to_be_visible()
    for in_view in (turn.locator(".now", has_text="I don't know."), turn.get_by_label("Abstain below")):
        expect(in_view).to_be_in_viewport(ratio=1)
    expect(page.locator(".question")).to_have_text(["Which virus causes fever?"])
    press(turn, "Reset")
    expect(turn.locator(".answer")).not_to_contain_text("I don't know.")


def test_a_slow_strategy_says_that_the_answer_is_the_earlier_one_and_can_be_stopped(page, url, script, passages):
    trained = threading.Event()

    def slowly(strategy, _):
        assert strategy == "self-rag" or trained.wait(30)
        option = Option(strategy, passages["bay"][0])
        return said((strategy, passages["bay"][0]), trace=(Event("search", "Searched.", "", 0, (option,)),))

    script["Slow?"] = slowly
    page.goto(url)
    explain(turn := ask(page, "Slow?"))
    turn.get_by_label("Strategy").select_option("adaptive-rag")
    expect(turn.locator(".progress")).to_contain_text(re.compile("trains the router.*still the earlier answer"))
    press(turn, "Stop")
    expect(turn.get_by_label("Strategy")).to_have_value("self-rag")
    trained.set()
    turn.get_by_label("Strategy").select_option("adaptive-rag")
    expect(turn.locator(".change")).to_have_text(
        "With the strategy adaptive-rag: the answer changed. It was “self-rag”."
    )
    press(turn, "Use for new questions")
    expect(ask(page, "Slow?").locator(".answer")).to_contain_text("adaptive-rag")


def test_a_full_storage_gives_up_traces_and_keeps_the_answers(page, url, script, passages):
    script["Long?"] = said(("quokka1", passages["bay"][1]), trace=(Event("search", "x" * 20_000),))
    page.goto(url)
    ask(page, "Long?")
    page.evaluate("for (let n = 2 ** 23; n > 8; n /= 2) try { localStorage[n] = 'x'.repeat(n) } catch {}")
    ask(page, "And bay 2?")
    page.reload()
    expect(page.locator(".answer")).to_contain_text(["quokka1", "quokka2"])
    assert len(script.asked) == 2


def test_a_locked_server_asks_for_its_key_and_names_a_curly_quote_and_its_docs_need_no_network(page, start, script):
    with start(api_key="k'1") as (url, _):
        page.goto(url)
        for key, fault in (("k’1", "holds the character ’"), ("k1", "That key is wrong"), ("k'1", "")):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#key-fault")).to_contain_text(fault)
        ask(page, "And bay 2?")
        page.reload()
        expect(page.locator(".answer")).to_contain_text("quokka2")
        page.goto(f"{url}/docs")
        expect(page.get_by_text("/v1/chat/completions")).to_be_visible()
