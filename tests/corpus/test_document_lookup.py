from selfrag.corpus.questions.document_names import match_documents
from selfrag.records import Passage
from selfrag.run.document_lookup import DocumentLookup

PASSAGES = [
    Passage("1", "a/index.md", "Setting up", "", "https://www.example.org/help/set-up/"),
    Passage("2", "a/index.md", "Setting up", ""),
    Passage("3", "b/index.md", "Returns", ""),
    Passage("4", "returns.pdf", "Policy", ""),
    Passage("5", "faq.csv#12", "Can I pay later?", "", "https://example.org/faq?id=12"),
]


def test_it_matches_as_a_scan_of_the_whole_corpus_does():
    names = ["index.md", "A\\Index", "example.org/help/set-up#top", "setting UP", "Returns", "FAQ.csv#12", "faq.csv"]
    names += ["example.org/faq?id=12", "can i pay later", "c/index.md", ""]
    expected = match_documents(names, PASSAGES)
    assert sorted(map(len, expected.values())) == [0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 2]
    assert {name: DocumentLookup(PASSAGES).match([name])[name] for name in names} == expected
