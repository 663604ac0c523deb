import pytest

import selfrag
from selfrag.errors import RunError

ALWAYS = {"decoding.threshold": 0, "decoding.abstain_below": 0}


def test_a_url_is_the_only_change_and_no_secret_is_stored(opensearch_url, admin, quick, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SELFRAG_SEARCH_API_KEY", "key-of-this-test")
    options = {
        "data": "starter",
        "profile": "laptop",
        "out": tmp_path,
        "settings": quick | {"index.url": opensearch_url},
    }
    run = selfrag.adapt("biomedical", **options)
    answer = selfrag.SelfRAG.from_pretrained(run, settings=ALWAYS).ask("cholera")
    assert answer.segments[0].passage.doc == "cholera.md"
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"key-of-this-test" in path.read_bytes()]
    assert "key-of-this-test" not in capsys.readouterr().err

    admin.delete("/selfrag-biomedical-starter-*").raise_for_status()
    with pytest.raises(RunError, match="selfrag refresh"):
        selfrag.SelfRAG.from_pretrained(run)
    assert selfrag.adapt("biomedical", **options).ran == ("index",)


@pytest.mark.slow
def test_a_teams_index_is_the_corpus_of_a_whole_run(opensearch_url, admin, index_name, quick, tmp_path):
    starter = selfrag.load_domain("biomedical").folder / "../../corpora/biomedical/starter"
    for path in sorted(starter.glob("documents/*.md")):
        admin.put(f"/{index_name}/_doc/{path.name}?refresh=true", json={"body": path.read_text(encoding="utf-8")})
    (tmp_path / "domain.toml").write_text(
        f"name = 'team'\n[data.own]\nquestions = '{starter}/questions.jsonl'\n"
        f"[index]\nurl = '{opensearch_url}'\n[index.existing]\nname = '{index_name}'\ntext = 'body'\n"
    )
    run = selfrag.adapt(tmp_path, profile="laptop", out=tmp_path / "run", settings=quick)
    assert run.metrics["eval"]["recall"]["document"]["at"]["5"] == 100
    assert selfrag.SelfRAG.from_pretrained(run, settings=ALWAYS).ask("cholera").segments[0].passage.doc == "cholera.md"
    assert admin.get(f"/{index_name}/_stats").json()["_all"]["primaries"]["indexing"]["index_total"] == 11
