"""Other spellings and typos, on every back end."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.records import Passage, Query
from selfrag.search.slips import slips
from selfrag.search.typos import Speller
from selfrag.search.variants import american, variants
from selfrag.settings.schema import IndexSettings

TEXTS = {
    "wifi": "The Wi-Fi password is on the router.",
    "email": "Send an email before you login.",
    "camel": "Set maxRetryCount to 5.",
    "de": "Die Kündigungsfrist beträgt drei Monate. Die Straße ist gesperrt.",
    "oe": "Herr Goetze wohnt hier.",
    "v123": "Version v1.2.3 added exports.",
    "v132": "Version v1.3.2 added imports.",
    "v223": "Version 2.2.3 added themes.",
    "42a": "ERR_42-a means that the door is open.",
    "42b": "ERR_42-b means that the tank is empty.",
    "24b": "ERR_24-b means that the fan is blocked.",
    "dry-run": "The --dry-run option prints the plan.",
    "run-dry": "Never run the pump dry.",
    "colour": "The organisation chooses a colour.",
    "dose": "Take 50mg, at 10,000 feet.",
    "power": "There are 10⁶ cells in 25 ml.",
    "cpp": "Plugins are written in C++.",
    "csharp": "Clients are written in C#.",
    "kettle": "The warranty of the kettle lasts two years, if a receipt is necessary.",
    "settle": "We settle invoices monthly, and ship a bottle to Kubernetes users.",
    "battle": "The battle ended at the health care centre.",
}
PASSAGES = [Passage(name, name, "", text) for name, text in TEXTS.items()]
FIRST_HITS = {
    "wifi": "wifi",
    "wi fi": "wifi",
    "e-mail": "email",
    "log in": "email",
    "retry count": "camel",
    "max_retry_count": "camel",
    "maxretrycount": "camel",
    "Kuendigungsfrist": "de",
    "Kundigungsfrist": "de",
    "Strasse": "de",
    "Götze": "oe",
    "1.2.3": "v123",
    "v1.3.2": "v132",
    "v2.2.3": "v223",
    "ERR_42-a": "42a",
    "err-42-b": "42b",
    "ERR24": "24b",
    "--dry-run": "dry-run",
    "run dry": "run-dry",
    "color": "colour",
    "organizations": "colour",
    "50 mg": "dose",
    "10000": "dose",
    "10^6": "power",
    "25ml": "power",
    "written in C++": "cpp",
    "written in C#": "csharp",
}
CORRECTIONS = {
    "warrenty of the ketle": "warranty of the kettle",
    "Is a reciept neccesary?": "Is a receipt necessary?",
    "WARRENTY": "WARRANTY",
    "Waht is the pasword of the router?": "What is the password of the router?",
    "kubrenetes users": "kubernetes users",
    "do you ship a bettle to users": "do you ship a bottle to users",
    "the bettle ended": "the battle ended",
    "healthcare": "health care",
}
# Words of the dictionary, an acronym, a code, a name that nothing supports, and words that are in the index.
LEFT_ALONE = ["warranty of the cattle", "the PUMB", "ERR_43", "Which themes has Kettel?", "Kuendigungsfrist", ""]


@pytest.fixture
def index(make_index, url):
    index = make_index(url)
    index.sync(lambda: PASSAGES, "v1")
    return index


def corrected(texts, *indexes, **options):
    return [query.text for query in Speller(IndexSettings(**options), *indexes).correct(list(map(Query, texts)))]


def test_other_spellings_are_found_and_typos_corrected(index):
    results = index.search(list(map(Query, FIRST_HITS)), 1)
    assert {text: hits and hits[0].passage.id for text, hits in zip(FIRST_HITS, results, strict=True)} == FIRST_HITS
    assert corrected(CORRECTIONS, index) == list(CORRECTIONS.values())
    assert corrected(LEFT_ALONE, index) == LEFT_ALONE


def test_both_can_be_turned_off(make_index):
    make_index().sync(lambda: PASSAGES, "v1")
    assert make_index(typos=False).digest() == "v1"
    plain = make_index(spellings=False)
    assert plain.digest() is None
    plain.sync(lambda: PASSAGES, "v1")
    assert plain.search([Query("wifi")], 1) == [[]]
    assert corrected(["warrenty"], plain, typos=False) == ["warrenty"]


def test_the_words_of_synonyms_and_of_a_second_index_are_known(make_index):
    documents, facts = make_index(), make_index(folder="facts")
    documents.sync(lambda: PASSAGES, "v1")
    facts.sync(lambda: [Passage("f", "f", "", "The Routex has a guarantee.")], "v1")
    assert corrected(["routex password", "garantee"], documents) == ["router password", "garantee"]
    assert corrected(["routex password", "garantee"], documents, facts) == ["routex password", "guarantee"]
    assert corrected(["routex", "garantee"], documents, synonyms=["routex, guarantee"]) == ["routex", "guarantee"]


def test_correction_takes_any_text_and_keeps_the_rest_of_the_query(make_index):
    index = make_index()
    index.sync(lambda: PASSAGES, "v1")
    speller = Speller(IndexSettings(), index)

    @settings(derandomize=True, deadline=None, max_examples=60)
    @given(st.lists(st.text() | st.text(st.characters(categories=["L"]), min_size=4), max_size=3))
    def check(words):
        query = Query(" ".join(["warrenty", *words]), {"doc": "wifi"})
        [read] = speller.correct([query])
        assert read.text.startswith("warranty") and replace(read, text=query.text) == query

    check()


def test_slips_keep_to_the_words_script():
    assert "гарантия" in slips("гарантя") and "warranty" in slips("arranty") and "kettle" not in slips("kettle")


def test_plain_words_have_no_variants():
    assert variants("The noise of four tours will raise an S3 hour. It's Tom's.", british=True) == []
    assert list(map(american, ["analysed", "anaemia", "licence", "litres"])) == [
        "analyzed",
        "anemia",
        "license",
        "liters",
    ]
