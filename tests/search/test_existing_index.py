import json

import pytest

from selfrag.errors import SearchError, SettingsError
from selfrag.records import Query
from selfrag.search.elastic.existing import existing_fingerprint, scan_existing
from selfrag.search.typos import Speller

LONG = " ".join(f"Sentence number {i} says little." for i in range(200)) + " The zebra comes last."
DOCUMENTS = {
    "b": {"body": {"text": "Reset the router_v2 with a pin."}, "name": "Router", "team": "Net Ops", "year": 2020},
    "a": {"body.text": LONG, "path": "long.md", "team": "Net", "link": "https://a.example/"},
    "c": {"body": [{"text": "First part."}, {"text": "Reset it twice."}], "team": ["Net", "Desk"], "year": None},
    "d": {"name": "Reset, but no text"},
    "e": {"body": {"text": "  "}, "name": "Reset"},
}


@pytest.fixture
def mapping(admin, index_name):
    for name, source in DOCUMENTS.items():
        admin.put(f"/{index_name}/_doc/{name}?refresh=true", json=source).raise_for_status()
    fields = {"text": "body.text", "title": "name", "doc": "path", "url": "link"}
    return {"name": index_name, **fields, "filters": {"team": "team", "year": "year"}}


@pytest.mark.parametrize("version", [None, "8.19.0", "9.1.0"])
def test_it_is_corpus_and_retriever_and_is_never_written_to(front, admin, mapping, make_task, make_index, version):
    def snapshot():
        search = admin.get(f"/{mapping['name']}/_search?seq_no_primary_term=true").json()["hits"]
        return search, admin.get("/_all").json()

    server, before = front(version), snapshot()
    settings = make_task({"index": {"url": server.url, "existing": mapping}}).settings.index
    passages = list(scan_existing(settings))
    assert list(dict.fromkeys(passage.doc for passage in passages)) == ["b", "c", "long.md"]
    assert (passages[0].title, passages[0].meta) == ("Router", {"team": "Net Ops", "year": "2020"})
    assert " ".join(passage.text for passage in passages[2:]) == LONG and passages[2].url == "https://a.example/"
    assert all(len(passage.text.split()) <= 150 and passage.text.endswith(".") for passage in passages)

    index = make_index(server.url, existing=mapping, synonyms=["horse, zebra"])
    digest = existing_fingerprint(settings)
    assert index.sync(lambda: passages, digest).total == len(passages) and index.digest() == digest

    def found(text, **conditions):
        return [hit.passage for hit in index.search([Query(text, conditions)], 5)[0]]

    long = " ".join(f"w{i}" for i in range(5000))
    assert found("Where is the zebra?") == found("horse") == found(f"{long} zebra") == passages[-1:]
    assert found("reset router_v2") == passages[:2]
    assert found("reset", team="Net") == found("reset", doc="c") == passages[1:2]
    assert found("reset", year="2020") == passages[:1]
    assert found("zebra", doc="long.md") == passages[-1:]
    assert found("zebra", doc="a") == found("reset", year="soon") == found('name:(x OR C++ "') == found("") == []
    with pytest.raises(SearchError, match="Valid: doc, team, year"):
        found("reset", tema="Net")

    typed = [Query("Is it resett with a pin?"), Query("Where is the giraffe?")]
    assert Speller(settings, index).correct(typed) == [Query("Is it reset with a pin?"), typed[1]]

    assert snapshot() == before
    reads = {("POST", f"/{mapping['name']}/{verb}") for verb in ("_search", "_msearch")}
    reads |= {("GET", "/"), ("GET", f"/{mapping['name']}/_field_caps")}
    assert set(server.requests) == reads | {("POST", "/_search/scroll"), ("DELETE", "/_search/scroll")}


def test_the_fingerprint_follows_mapped_content_and_other_ids_stay(opensearch_url, admin, mapping, make_task):
    settings = make_task({"index": {"url": opensearch_url, "existing": mapping}}).settings.index
    digest, passages = existing_fingerprint(settings), list(scan_existing(settings))
    admin.put(f"/{mapping['name']}/_doc/b?refresh=true", json={**DOCUMENTS["b"], "views": 7})
    assert existing_fingerprint(settings) == digest
    admin.put(f"/{mapping['name']}/_doc/b?refresh=true", json={"body": {"text": "Edited."}})
    assert existing_fingerprint(settings) != digest and list(scan_existing(settings))[1:] == passages[1:]


def test_a_multi_field_has_its_parents_value(opensearch_url, mapping, make_task, make_index):
    mapping |= {"doc": "path.keyword", "filters": {"team": "team.keyword"}}
    passages = list(scan_existing(make_task({"index": {"url": opensearch_url, "existing": mapping}}).settings.index))
    assert (passages[0].meta, passages[-1].doc) == ({"team": "Net Ops"}, "long.md")
    queries = [Query("reset", {"team": "Net Ops"}), Query("reset", {"team": "Ops"}), Query("zebra", {"doc": "long.md"})]
    results = make_index(opensearch_url, existing=mapping).search(queries, 5)
    assert [[hit.passage for hit in hits] for hits in results] == [passages[:1], [], passages[-1:]]


@pytest.mark.parametrize(("reported", "query"), [("semantic_text", "semantic"), ("text", "match")])
def test_a_semantic_field_gets_a_query_that_it_takes(front, make_index, reported, query):
    """Elasticsearch reports such a field as text from 8.18, and lets ``match`` search it."""
    server, sent = front("8.19.0"), []
    source = {
        "body": {"text": "Hold the pin.", "inference": {"chunks": []}} if query == "semantic" else "Hold the pin."
    }
    found = {"_shards": {"failed": 0}, "hits": {"hits": [{"_id": "a", "_score": 1.0, "_source": source}]}}

    def semantic(method, path, lines):
        if "_field_caps" in path:
            return 200, {"indices": ["help"], "fields": {"body": {reported: {}}}}
        if "_msearch" in path:
            sent.append(json.dumps(lines))
            return 200, {"responses": [found] * (len(lines) // 2)}

    server.intercept = semantic
    [[hit]] = make_index(server.url, existing={"name": "help", "text": "body"}).search([Query("reset")], 5)
    assert hit.passage.text == "Hold the pin."
    assert f'"{query}"' in sent[0] and "multi_match" not in sent[0] and "lenient" not in sent[0]


def test_wrong_names_are_refused(opensearch_url, mapping, make_index):
    def search(**changes):
        make_index(opensearch_url, existing=mapping | changes).search([Query("reset")], 1)

    with pytest.raises(SearchError, match='no index "absent"'):
        search(name="absent")
    with pytest.raises(SettingsError, match=r'no field "body\.txt"\. Did you mean "body\.text"'):
        search(text="body.txt")
    with pytest.raises(SettingsError, match="gets no vectors"):
        make_index(opensearch_url, existing=mapping, mode="hybrid")
