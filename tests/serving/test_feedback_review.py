import shutil

import pytest
from playwright.sync_api import expect

import selfrag

ASKER, OWNER = ({"Authorization": f"Bearer {key}"} for key in ("asking", "owning"))
ASKED, WRONG = "Which fungus causes zorblax fever?", "<img src=x onerror=alert(1)> A red one."


@pytest.fixture(scope="module")
def site(start, served_run, tiny, tmp_path_factory):
    run = shutil.copytree(served_run, tmp_path_factory.mktemp("reviewed") / "run")
    settings = {"feedback.reworded": False, "feedback.log": True, "feedback.embedder": tiny["reranker"]}
    with start(settings | {"decoding.abstain_below": 1}, run=run, api_key="asking", review_key="owning") as (url, _):
        yield url


def test_neither_key_stands_in_for_the_other(site, url, http, served_run):
    for route in ("feedback", "gaps"):
        codes = [http.get(f"{site}/review/api/{route}", headers=key).status_code for key in ({}, ASKER, OWNER)]
        assert codes == [401, 401, 200]
    assert http.post(f"{site}/review/api/feedback", json={"accept": ["all"]}, headers=ASKER).status_code == 401
    assert http.post(f"{site}/review/api/feedback", json={"accept": ["nope"]}, headers=OWNER).status_code == 400
    assert http.post(f"{site}/ask", json={"question": ASKED}, headers=OWNER).status_code == 401
    assert http.get(f"{url}/review/api/feedback").json()["error"]["code"] == "review_off"
    with pytest.raises(selfrag.SelfRAGError, match="review key is the API key"):
        selfrag.create_app(served_run, api_key="same", review_key="same")


def test_the_owner_edits_and_accepts_a_correction_and_the_server_follows_at_once(site, http, page):
    def ask(question):
        return http.post(f"{site}/ask", json={"question": question}, headers=ASKER).json()

    rating = {"question": ASKED, "answer": WRONG, "helpful": False, "correction": "purple"}
    http.post(f"{site}/feedback", json=rating, headers=ASKER).raise_for_status()
    assert ask(ASKED)["abstained"] and ask("Is parking free?")["abstained"]
    page.goto(f"{site}/review/")
    for key in ("asking", "owning"):
        page.get_by_label("Review key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text("not the review key" if key == "asking" else WRONG)).to_be_visible()
    page.get_by_label("The right answer").fill("A purple one.")
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.get_by_role("button", name="Accepted (1)")).to_be_visible()
    reply = ask(ASKED.lower())
    assert (reply["answer"], reply["sources"][0]["kind"], reply["doubtful"]) == ("A purple one.", "correction", False)
    page.get_by_role("button", name="Gaps in the documents").click()
    expect(page.get_by_text("Is parking free? (1 refused)")).to_be_visible()
    expect(page.get_by_text("2 of the 3 questions")).to_be_visible()
    page.get_by_role("button", name="Accepted (1)").click()
    page.get_by_role("button", name="Reject", exact=True).click()
    expect(page.get_by_role("button", name="Rejected (1)")).to_be_visible()
    assert ask(ASKED)["abstained"]
