import random

import pytest

from selfrag.corpus.questions import document_names
from selfrag.corpus.questions.document_names import _Name, _path_rank, match_documents
from selfrag.records import Passage


def passages(docs):
    return [Passage(doc, doc, "", "Text.") for doc in docs]


@pytest.mark.parametrize("form", ["p{}/docs/index.md", "site/p{}/docs/index", "https://a.example/p{}/index.html#top"])
def test_the_work_is_linear_where_every_file_has_the_same_name(monkeypatch, form):
    compared = []
    monkeypatch.setattr(document_names, "_path_rank", lambda *pair: compared.append(pair) or _path_rank(*pair))
    docs = {form.format(number): f"p{number}/docs/index.md" for number in range(300)}
    assert match_documents(docs, passages(docs.values())) == {name: [doc] for name, doc in docs.items()}
    assert len(compared) <= 2 * len(docs)


def test_it_finds_what_comparing_every_pair_finds():
    rng = random.Random(0)

    def path(suffixes):
        return "/".join([*rng.choices("abcde", k=rng.randrange(4)), "index" + rng.choice(suffixes)])

    for _ in range(200):
        docs, name = sorted({path([".md", ".txt"]) for _ in range(12)}), path([".md", ".html", ""])
        ranks = {doc: _path_rank(_Name.parse(name), _Name.parse(doc)) for doc in docs}
        expected = [doc for doc in docs if ranks[doc] and ranks[doc] == max(ranks.values())]
        assert match_documents([name], passages(docs)) == {name: expected}
