import json
import sys
import tarfile
from collections import Counter

import pytest

from selfrag import Document
from selfrag.domain.hooks import Hooks
from selfrag.files import write_rows

PASSAGES = [
    "Severe acute respiratory syndrome coronavirus 2 (SARS-CoV-2) binds angiotensin-converting enzyme 2 (ACE2).",
    "Mice that lack ACE2 were fed saline (Sigma) and sugar (Fig. 2).",
    "Levels of angiotensin-converting enzyme 2 fell.",
]
ARTICLE = Document("a", " ".join(PASSAGES))


@pytest.fixture
def hooks(plugins):
    return Hooks(plugins["biomedical"].hooks.path)


def test_passages_get_the_other_form_of_each_abbreviation(hooks):
    pytest.importorskip("scispacy")
    assert hooks.get("environment")() == "scispacy"
    assert hooks.get("glossary")(ARTICLE) == {
        "SARS-CoV-2": "severe acute respiratory syndrome coronavirus 2",
        "ACE2": "angiotensin converting enzyme 2",
    }
    assert hooks.get("index_terms")(ARTICLE, PASSAGES) == ["", "angiotensin converting enzyme 2", "ACE2"]


def test_works_without_scispacy(hooks, monkeypatch):
    monkeypatch.setitem(sys.modules, "scispacy", None)
    assert hooks.get("environment")() == "no scispacy"
    assert hooks.get("glossary")(ARTICLE) == {}
    assert hooks.get("index_terms")(ARTICLE, PASSAGES) == ["", "", ""]


@pytest.mark.parametrize(
    ("query", "added"),
    [
        ("When is ART started?", " antiretroviral therapy"),
        ("What is the state of the art?", ""),
        ("Who needs an intensive care unit?", " ICU"),
        ("Who needs the ICU?", ""),
        ("What causes PE?", ""),
    ],
)
def test_queries_gain_only_safe_forms(hooks, query, added):
    glossary = {"ART": "antiretroviral therapy", "ICU": "intensive care unit", "PE": "pulmonary embolism"}
    assert hooks.get("expand_query")(query, glossary) == query + added


@pytest.mark.parametrize(
    ("sentence", "wrong"),
    [
        ("They took 2.50 milligrams per kg for 2 weeks.", []),
        ("There were 1200 COVID-19 patients, and 12 percent died.", []),
        ("One of the groups stayed for 5 days.", []),
        ("5 mg/kg", ["5 mg/kg"]),
        ("They took 2.5 mg.", ["2.5 mg"]),
        ("They took 2.5 µg/kg for three weeks.", ["2.5 µg/kg", "3 week"]),
        ("There were 120 patients.", ["120"]),
        ("The IC50 was 40 nm.", ["40 nm"]),
    ],
)
def test_numbers_and_units_must_be_in_the_passage(hooks, sentence, wrong):
    passage = "Of 1,200 patients given 2.5 mg/kg for two weeks, 12% died. Stays were 5-10 days. The IC50 was 40 nM."
    assert hooks.get("verify")(sentence, passage) == [f'"{quantity}" is not in the passage' for quantity in wrong]


def test_covid_qa_evidence_is_the_marked_occurrence(hooks, tmp_path):
    context = "Title\n\nhttps://example.org/a\n\nDOI: 1\n\nAbstract: nan\n\nText: We fed mice. Later the old mice died."
    answer = {"text": "mice ", "answer_start": context.rindex("mice") + 2}
    record = {"document_id": 7, "context": context, "qas": [{"id": 1, "question": "What died?", "answers": [answer]}]}
    (tmp_path / "200423_covidQA.json").write_text(json.dumps({"data": [{"paragraphs": [record]}]}), encoding="utf-8")
    (document,), (question,) = hooks.get("load_covid_qa")(tmp_path)
    assert document == Document("7", "We fed mice. Later the old mice died.", "Title", "https://example.org/a")
    assert (question.answers, question.evidence) == (("mice",), ("Later the old mice died.",))


def test_covid_qa_keeps_every_question_of_the_licensed_articles(load):
    documents, questions = load("biomedical", "covid-qa")
    assert (len(documents), len(questions)) == (92, 1235)
    assert not {"185", "186", "187", "188", "2683", "2684"} & documents.keys()
    assert all(d.title and d.url and "\nLicense:" not in d.text for d in documents.values())
    assert all(q.answers[0] in q.evidence[0] and q.evidence[0] in documents[q.doc].text for q in questions)


def test_pubmedqa_has_the_official_test_and_no_conclusions(load, mirror):
    documents, questions = load("biomedical", "pubmedqa")
    assert Counter(q.split for q in questions) == {"train": 400, "dev": 100, "test": 500}
    assert Counter(q.answers[0] for q in questions if q.split == "test") == {"yes": 276, "no": 169, "maybe": 55}
    records = json.loads(next(mirror.glob("*/pubmedqa/*/*/data/ori_pqal.json")).read_bytes())
    for pmid, record in records.items():
        assert record["LONG_ANSWER"] not in documents[pmid].text
        assert documents[pmid].title == f"PubMed {pmid}"


@pytest.mark.parametrize("packed", [False, True])
def test_scifact_trains_on_no_abstract_of_dev(hooks, tmp_path, packed):
    def claim(text, docs, **labels):
        return {"claim": text, "cited_doc_ids": docs, "evidence": {k[1:]: [{"label": v}] for k, v in labels.items()}}

    folder = tmp_path / "data"
    write_rows(folder / "corpus.jsonl", [{"doc_id": n, "abstract": [f"Text {n}.", "More."]} for n in (1, 2, 3)])
    write_rows(folder / "claims_train.jsonl", [claim("a", [1, 2, 3], d1="SUPPORT", d3="SUPPORT")])
    write_rows(folder / "claims_dev.jsonl", [claim("b", [3], d3="CONTRADICT")])
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz") as archive:
        archive.add(folder, "data")
    assert [tuple(row.values()) for row in hooks.get("load_scifact")(tmp_path if packed else folder)] == [
        ("Text 1.\nMore.", "a", "[Fully supported]", "train"),
        ("Text 2.\nMore.", "a", "[No support / Contradictory]", "train"),
        ("Text 3.\nMore.", "b", "[No support / Contradictory]", "dev"),
    ]
