import pytest

from selfrag.corpus.questions.document_names import match_documents
from selfrag.records import Passage

PASSAGES = [
    Passage("1", "ec2/doc_source/limits.md", "EC2 limits", "x"),
    Passage("2", "s3/doc_source/limits.md", "S3 limits", "x", url="https://www.example.com/s3/quotas/"),
    Passage("3", "s3/doc_source/Getting_Started.md", "Start here", "x"),
    Passage("4", "c++.md", "Intro", "x"),
    Passage("5", "c.md", "Intro", "x"),
    Passage("6", "price.md", "", "x"),
    Passage("7", "price.pdf", "", "x"),
    Passage("8", "faq.csv#2", "", "x"),
    Passage("9", "faq.csv#3", "", "x"),
]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("s3/doc_source/limits.md", "2"),
        (".\\S3\\doc_source\\LIMITS.MD", "2"),
        ("s3/limits.md", "2"),
        ("s3/limits", "2"),
        ("C:\\Users\\al\\documents\\ec2\\limits.html", "1"),
        ("https://example.org/repo/blob/main/ec2/doc_source/limits.md#top", "1"),
        ("http://example.com/s3/quotas", "2"),
        ("getting%20started.md", "3"),
        ("start_here", "3"),
        ("C++", "4"),
        ("docs/price.pdf", "7"),
        ("faq.csv#3", "9"),
        ("limits.md", "12"),
        ("Intro", "45"),
        ("price", "67"),
        ("rds/limits.md", ""),
        ("limit.md", ""),
        ("faq.csv#4", ""),
        ("?", ""),
    ],
)
def test_a_rough_name_finds_one_document_or_all_that_it_could_mean(name, found):
    expected = sorted(passage.doc for passage in PASSAGES if passage.id in found)
    assert match_documents([name], PASSAGES) == match_documents([name], PASSAGES[::-1]) == {name: expected}
