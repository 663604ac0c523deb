import pytest

from selfrag.corpus.download import fetch_manifest
from selfrag.domain.discovery import bundled_root
from selfrag.domain.plugin import Domain


@pytest.fixture(scope="session")
def plugins():
    return {name: Domain.read(bundled_root() / "domains" / name) for name in ("biomedical", "legal", "support")}


@pytest.fixture
def load(plugins, mirror):
    """Run a data set's loader on the real files. Returns the documents by id, and the questions."""

    def run(name, data):
        domain = plugins[name]
        spec = domain.spec.data[data]
        documents, questions = domain.hooks.get(spec.loader)(fetch_manifest(domain.folder / spec.manifest))
        assert len({question.id for question in questions}) == len(questions)
        return {document.id: document for document in documents}, questions

    return run
