import pytest

from selfrag.corpus.catalogue import Catalogue
from selfrag.corpus.snapshot import PASSAGES
from selfrag.errors import Damaged, DataError
from selfrag.files import write_rows
from selfrag.records import Passage

IDS = ["a/b c.md", "https://x.example/?q=1#top", "100%_done", "line\nbreak", "Zürich", "'; DROP TABLE documents; --"]
ALL = [
    Passage(f"{doc}/{n}", doc, f"Über {place}", f"Text {n} 東京.") for place, doc in enumerate(IDS) for n in range(3)
]


@pytest.fixture
def catalogue(tmp_path):
    write_rows(tmp_path / PASSAGES, ALL)
    return Catalogue(tmp_path)


def test_pages_cover_every_document_once_and_each_reads_back_in_order(catalogue):
    pages = [catalogue.page(offset=offset, limit=4) for offset in (0, 4, 8)]
    assert [(d.id, d.passages) for page in pages for d in page.documents] == [(doc, 3) for doc in IDS]
    assert {page.total for page in pages} == {6}
    assert [passage for doc in IDS for passage in catalogue.passages(doc)] == ALL
    assert catalogue.passages("a/b") == catalogue.passages("\ud800") == []


@pytest.mark.parametrize(
    ("query", "places"), [("zurich UBER", [4]), ("%", [2]), ("_", [2]), ("über 3", [3]), ("'", [5]), ("\ud800\0", [])]
)
def test_a_query_is_plain_words_in_any_case_with_or_without_accents(catalogue, query, places):
    found = catalogue.page(query)
    assert ([d.id for d in found.documents], found.total) == ([IDS[place] for place in places], len(places))


def test_it_follows_a_replaced_file_and_names_a_damaged_one(catalogue, tmp_path):
    assert catalogue.page().total == 6
    write_rows(tmp_path / PASSAGES, ALL[3:])
    assert (catalogue.page().total, catalogue.passages(IDS[1])) == (5, ALL[3:6])
    (tmp_path / PASSAGES).write_text('{"doc": "cut', encoding="utf-8")
    with pytest.raises(Damaged, match=PASSAGES):
        catalogue.page()


@pytest.mark.parametrize("arguments", [{"offset": -1}, {"limit": 0}, {"limit": 501}, {"query": "x" * 201}])
def test_what_is_past_a_limit_is_refused(catalogue, arguments):
    with pytest.raises(DataError):
        catalogue.page(**arguments)
