from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient

import selfrag

WARD = "wards/a b/50% #1?.md"


def test_the_routes_list_and_read_what_python_does(url, http, served_run):
    model = selfrag.SelfRAG.from_pretrained(served_run)
    listed = http.get(f"{url}/documents", params={"offset": 10, "limit": 2}).json()
    assert (listed["total"], listed["offset"]) == (13, 10)
    assert listed["documents"] == [vars(document) for document in model.documents(offset=10, limit=2).documents]
    (found,) = http.get(f"{url}/documents", params={"query": "cafe"}).json()["documents"]
    assert (found["id"], found["title"], found["passages"]) == (WARD, "Café rules", 40)
    for safe in ("", "/"):
        passages = http.get(f"{url}/documents/{quote(WARD, safe)}").json()["passages"]
        assert passages == [passage.citation() for passage in model.document(WARD).passages]
    assert [passage["section"] for passage in passages] == [f"Bay {n}" for n in range(40)]
    assert http.get(f"{url}/documents/wards").status_code == 404
    with pytest.raises(selfrag.SelfRAGError, match='no document "wards"'):
        model.document("wards")


def test_an_export_with_no_corpus_shows_the_documents_that_it_searches(finished, served_run, tmp_path):
    export = selfrag.export(finished[1], tmp_path / "export").path
    with pytest.raises(selfrag.SelfRAGError, match="--index"):
        selfrag.create_app(export)
    with TestClient(
        selfrag.create_app(export, index=served_run, api_key="k"), headers={"Authorization": "Bearer k"}
    ) as client:
        assert client.get("/documents").json()["total"] == 13
        assert "purple fungus" in client.get("/documents/zorblax.txt").json()["passages"][0]["text"]
