"""The documents that a run searches, for people to read."""

from selfrag.corpus.catalogue import PAGE_SIZE, Catalogue, ChunkedDocument, DocumentList, UnknownDocument
from selfrag.run.stored_run import StoredRun


class Documents:
    """Those of ``--index``, where that names others than the run's own."""

    def __init__(self, run: StoredRun) -> None:
        self._catalogue = Catalogue(run.documents / "corpus")

    def page(self, query: str = "", offset: int = 0, limit: int = PAGE_SIZE) -> DocumentList:
        return self._catalogue.page(query, offset, limit)

    def read(self, doc: str) -> ChunkedDocument:
        if not (passages := self._catalogue.passages(doc)):
            raise UnknownDocument(f'There is no document "{doc[:200]}". Give its id exactly as it is listed or cited.')
        return ChunkedDocument(doc, passages[0].title, passages[0].url, tuple(passages))
