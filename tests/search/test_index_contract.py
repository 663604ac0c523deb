"""What holds on every back end."""

import random
from dataclasses import replace

import pytest

from selfrag.errors import SearchError
from selfrag.models.embedder import Embedder
from selfrag.records import Passage, Query
from selfrag.search.protocol import SyncReport

PASSAGES = [
    Passage("cats", "pets.md", "Pets", "Cats are running in the garden.", "https://a.example/", 3, "Felines"),
    Passage("dogs", "pets.md", "Pets", "Dogs bark at cats and at other dogs.", meta={"kind": "Guide A"}),
    Passage("cafe", "food/x y.md", "Food", "The café serves crème brûlée.", meta={"kind": "guide a", "a.b": ""}),
    Passage("tokyo", "cjk.md", "", "東京都の天気は晴れです。"),
    Passage("mixed", "cjk.md", "", "京の都と東の山。"),
    Passage("seoul", "cjk.md", "", "서울에서 회의가 열렸다."),
    Passage("cpp", "code.md", "Code", 'The title of a C++ book: "Templates" OR <script>.'),
    Passage("heart", "care.md", "Care", "A myocardial infarction needs quick help.", terms="cardiology"),
    Passage("apart", "care.md", "Care", "An infarction of tissue is seldom myocardial."),
    Passage("who", "care.md", "Care", "The WHO gives advice on a television."),
]


def ids(index, text, k=10, **conditions):
    return [hit.passage.id for hit in index.search([Query(text, conditions)], k)[0]]


def never():
    raise AssertionError("the passages were read")


def random_passages(count):
    rng = random.Random(0)
    words = ["apple", "banana", "cherry", "river", "mountain", "ocean", "engine", "wheel", "brake", "violin", "piano"]
    return [Passage(f"p{i:03}", f"d{i % 3}", "", " ".join(rng.choices(words, k=8))) for i in range(count)]


@pytest.fixture
def index(make_index, url):
    index = make_index(url)
    assert index.sync(lambda: PASSAGES, "v1") == SyncReport(10, 0, 10)
    return index


def test_words_are_matched_whatever_their_form(index):
    [[hit]] = index.search([Query("Where does it run?")], 5)
    assert hit.passage == PASSAGES[0] and hit.score > 0
    assert ids(index, "dog cat") == ["dogs", "cats"]
    assert ids(index, "dog cat", k=1) == ["dogs"]
    assert ids(index, "felines") == ["cats"]
    assert ids(index, "CREME brulee") == ids(index, "cafe\u0301") == ids(index, "ｃａｆｅ") == ["cafe"]
    assert ids(index, "東京都") == ["tokyo", "mixed"]
    assert ids(index, "서울") == ["seoul"]
    assert ids(index, "myocardial infarction") == ["heart", "apart"]
    assert ids(index, "who barks") == ["dogs"]
    assert set(ids(index, "WHO barks")) == {"dogs", "who"}


def test_queries_are_plain_words(index):
    long = " ".join(f"w{i}x" for i in range(5000)) + " garden"
    texts = ["title:(a OR", 'C++ "', long, "", " \n", "*", "the of", "x" * 100_000, "-garden \ud800\0", "NOT bark"]
    found = [[hit.passage.id for hit in hits] for hits in index.search([Query(text) for text in texts], 5)]
    assert found == [["cpp"], ["cpp"], ["cats"], [], [], [], [], [], ["cats"], ["dogs"]]
    assert index.search([], 5) == [] and ids(index, "cats", k=0) == []
    assert len(ids(index, "cats", k=10**6)) == 2


def test_filters_are_exact_and_leave_scores_alone(index):
    assert ids(index, "cats cafe", doc="food/x y.md") == ids(index, "cats cafe", **{"a.b": ""}) == ["cafe"]
    assert ids(index, "cats cafe", kind="Guide A") == ["dogs"]
    assert ids(index, "cats cafe", kind="Guide") == ids(index, "cats cafe", kind="guide a", doc="pets.md") == []
    assert index.search([Query("bark", {"doc": "pets.md"})], 1) == index.search([Query("bark")], 1)
    with pytest.raises(SearchError, match=r'"knid". Did you mean "kind"\? Valid: a.b, doc, kind'):
        ids(index, "cats", knid="x")


def test_a_document_is_known_by_its_exact_id_until_it_is_removed(index):
    assert [index.has_document(doc) for doc in ("food/x y.md", "Pets.md", "pets", "")] == [True, False, False, False]
    index.sync(lambda: [*PASSAGES[3:], *random_passages(40)], "v2")
    index.sync(lambda: [*PASSAGES[3:6], *PASSAGES[7:], *random_passages(40)], "v3")
    assert not index.has_document("code.md") and index.holds(["templates", "televisions"]) == [False, True]


def test_synonyms_need_no_new_index(index, make_index, url):
    index = make_index(url, synonyms=["heart attack, myocardial infarction", "tv, television", "cats => dogs"])
    assert index.digest() == "v1"
    assert ids(index, "heart attacks") == ["heart"]
    assert ids(index, "heart") == []
    assert ids(index, "TV") == ["who"]
    assert ids(index, "cats") == ["dogs"]


def test_changed_analysis_rebuilds(index, make_index, url):
    assert ids(index, "cardiology") == ["heart"]
    changed = make_index(url, stemmer="none", stopwords=["Garden"], hooks=False, title_boost=0)
    assert changed.digest() is None
    with pytest.raises(SearchError, match="other settings"):
        ids(changed, "cats")
    assert changed.sync(lambda: PASSAGES, "v1") == SyncReport(10, 0, 10)
    assert [ids(changed, word) for word in ("run", "garden", "cardiology", "felines")] == [[]] * 4
    assert changed.holds(["felines", "cardiology"]) == [True, False]
    assert ids(changed, "running") == ids(changed, "are") == ["cats"]


def test_sync_follows_edits_and_gives_the_scores_of_a_new_index(index, make_index, url):
    assert index.sync(never, "v1") == SyncReport(0, 0, 10)
    edited = [replace(PASSAGES[0], page=4), *PASSAGES[2:], Passage("new", "new.md", "", "Cats purr.")]
    assert index.sync(lambda: iter(edited), "v2") == SyncReport(2, 2, 10)
    assert make_index(url).digest() == "v2"
    assert ids(index, "bark") == [] and index.search([Query("garden")], 5)[0][0].passage.page == 4
    fresh = make_index(url, "fresh")
    fresh.sync(lambda: edited[::-1], "v2")
    assert index.search([Query("cats in a cafe")], 5) == fresh.search([Query("cats in a cafe")], 5)
    assert index.sync(list, "empty") == SyncReport(0, 10, 0) and ids(index, "cats") == []


def test_an_interrupted_sync_is_finished_by_the_next(index):
    def failing():
        yield from random_passages(600)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.sync(failing, "v2")
    assert index.digest() != "v2" and ids(index, "bark") == ["dogs"]
    assert index.sync(lambda: PASSAGES, "v1").total == 10
    assert index.digest() == "v1" and ids(index, "apple") == []


def test_ties_break_by_passage_id(make_index, url):
    names = [f"one-long-stem-{i:03}" for i in range(150)] + [f"a{i}" for i in range(3)]
    index = make_index(url)
    assert index.digest() is None
    index.sync(lambda: [Passage(name, "d", "", "same words") for name in reversed(names)], "v1")
    assert ids(index, "same words", k=5) == sorted(names)[:5]


def test_dense_is_cosine_and_hybrid_is_rank_fusion(make_index, url, tiny_encoder):
    passages, query = random_passages(40), Query("river violin", {"doc": "d1"})
    dense = make_index(url, mode="dense", embedder=tiny_encoder)
    dense.sync(lambda: passages, "v1")
    embedder = Embedder(tiny_encoder, "cpu")
    allowed = [passage for passage in passages if passage.doc == "d1"]
    cosines = embedder.embed([passage.content for passage in allowed]) @ embedder.embed([query.text])[0]
    expected = sorted(zip(cosines.tolist(), [passage.id for passage in allowed], strict=True), reverse=True)
    [near, blank] = dense.search([query, Query("")], 100)
    assert [hit.passage.id for hit in near] == [name for _, name in expected] and blank == []
    assert [hit.score for hit in near] == pytest.approx([score for score, _ in expected], abs=1e-4)

    bm25 = make_index(url, "words")
    bm25.sync(lambda: passages, "v1")
    votes = {}
    for hits in (near, bm25.search([query], 100)[0]):
        for rank, hit in enumerate(hits, 1):
            votes[hit.passage.id] = votes.get(hit.passage.id, 0) + 1 / (60 + rank)
    hybrid = make_index(url, mode="hybrid", embedder=tiny_encoder)
    fused = [(hit.passage.id, hit.score) for hit in hybrid.search([query], 5)[0]]
    assert fused == sorted(votes.items(), key=lambda vote: (-vote[1], vote[0]))[:5]
    assert hybrid.search([query], 100, "dense") == [near]
    assert dense.search([query], 5, "bm25") == bm25.search([query], 5)


def test_only_new_passages_are_embedded(make_index, url, tiny_encoder, monkeypatch):
    passages = random_passages(20)
    index = make_index(url, mode="dense", embedder=tiny_encoder)
    index.sync(lambda: passages, "v1")
    embedded, embed = [], Embedder.embed
    monkeypatch.setattr(
        Embedder, "embed", lambda self, texts, **how: embedded.extend(texts) or embed(self, texts, **how)
    )
    edited = [*passages[10:], Passage("new", "d", "", "drum drum")]
    assert index.sync(lambda: edited, "v2") == SyncReport(1, 10, 11)
    assert embedded == ["\ndrum drum"]
    assert ids(index, "drum", k=1) == ["new"] and ids(index, passages[15].text, k=1) == ["p015"]
    assert sorted(ids(index, "drum", k=99)) == sorted(passage.id for passage in edited)
