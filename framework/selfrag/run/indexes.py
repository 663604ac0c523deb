"""A run's index of passages and its index of verified facts, each opened on first use."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from selfrag.corpus.questions.document_names import name_problem
from selfrag.decoding.protocols import Retriever
from selfrag.decoding.selectors import POOL
from selfrag.errors import DataError, RunError
from selfrag.evaluation.recall import DEPTHS
from selfrag.facts.reader import FACTS, read_facts
from selfrag.files import file_sha256
from selfrag.records import SPLITS, Query
from selfrag.run.document_lookup import DocumentLookup
from selfrag.run.reranking import critic_reranker
from selfrag.run.stored_run import StoredRun
from selfrag.search.method import SearchMethod
from selfrag.settings.schema import IndexSettings, Settings

if TYPE_CHECKING:
    from selfrag.search.protocol import Index
    from selfrag.search.retriever import Retriever as IndexRetriever


def ranked_hits(settings: Settings) -> int:
    """How many hits are ranked for a query. It is one number for every k, or a preset would rank unlike its trial."""
    return max(settings.decoding.k, settings.tune.max_k, *settings.eval.rag_k, *DEPTHS, POOL, settings.search.depth)


class Indexes:
    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self._manifest = run.other_documents.manifest() if run.other_documents else run.manifest
        self._passages: Index | None = None
        self._facts: Index | None = None
        self._documents: DocumentLookup | None = None

    @property
    def passages(self) -> "Index":
        from selfrag.search.backends import open_index

        if self._passages is None:
            name = f"{self._manifest.domain}-{self._manifest.data}-{self._manifest.id}"
            self._passages = open_index(self._run.task, self._run.documents / "index", name=name)
        return self._passages

    @property
    def facts(self) -> "Index":
        """Always embedded and lexical: it is searched for each sentence that is checked."""
        from selfrag.models.embedder import Embedder
        from selfrag.search.embedded import EmbeddedIndex

        if self._facts is None:
            analysis = {"stemmer", "stopwords", "synonyms", "spellings", "typos"}
            config = IndexSettings(**self._run.settings.index.model_dump(include=analysis))
            self._facts = EmbeddedIndex(config, self._run.documents / "facts", Embedder(config.embedder, "cpu"))
        return self._facts

    @property
    def facts_digest(self) -> str:
        """Empty where there are no facts."""
        documents = self._run.documents
        if not (documents / "facts").is_dir():
            return ""
        if not self.facts.digest() and (documents / "plugin" / FACTS).is_file():
            self.sync_facts(documents / "plugin")  # as after a change of the index format
        if not (digest := self.facts.digest()):
            raise RunError(f"The facts of {documents.path} are not indexed. Run: selfrag refresh on it")
        return digest

    def sync_facts(self, plugin: Path) -> bool:
        """Make the index of facts follow the file in that plugin's folder, and say whether it changed."""
        path, folder = plugin / FACTS, self._run.documents / "facts"
        digest, existed = file_sha256(path) if path.is_file() else "", folder.is_dir()
        if digest and existed and self.facts.digest() == digest:
            return False
        if facts := read_facts(path) if digest else []:
            self.facts.sync(lambda: facts, digest)
        else:
            shutil.rmtree(folder, ignore_errors=True)
        return existed or bool(facts)

    def retriever(self, method: SearchMethod | None = None, *, rerank: bool = True) -> Retriever:
        """``method`` takes the place of the run's own mode and reranker."""
        retriever = self._new_retriever(rerank=rerank)
        return retriever.using(method if rerank else replace(method, reranker="")) if method else retriever

    def require_current(self) -> None:
        """Raise unless the index holds the corpus. An embedded one of another format is built again from it."""
        run, export, path = self._run, self._manifest.export, self._run.documents.path
        if export and not export.corpus:
            raise RunError(
                f"{path} was exported without its documents. Say what to search with --index (in Python, index=): "
                "a run folder, or a domain. To make a domain, run: selfrag new NAME --docs FOLDER"
            )
        config, corpus = run.settings.index, run.corpus
        if config.existing or self.passages.digest() == corpus.digest:
            return
        record = run.documents.finished("index")
        built = record.parsed_settings().index
        changed = [f"index.{key}" for key, value in config if value != getattr(built, key)]
        # A record with no fingerprint is that of an interrupted refresh, which has more to finish than the index.
        if export or (record.fingerprint and not changed and not config.url):
            self.passages.sync(corpus.passages, corpus.digest)
        elif changed:
            raise RunError(
                f"The index of {path} was built with another {' and '.join(changed)}. Give that setting to "
                "selfrag run; or put it in a domain's domain.toml, and name that domain with --index."
            )
        else:
            raise RunError(f"The index of {path} lacks its passages. Run: selfrag refresh {path}")

    def check_question_filters(self) -> None:
        """Raise now what tuning or evaluation would raise only after the training."""
        synthetic = self._run.synthetic_splits()
        real = [question for split in SPLITS if split not in synthetic for question in self._run.questions(split)]
        by_keys = {tuple(question.filter): Query(question.text, question.filter) for question in real}
        self.passages.search(list(by_keys.values()), 1)

    def resolve_filters(self, queries: Sequence[Query]) -> list[Query]:
        """A filter on "doc" need only be roughly right, as in a question file."""
        names = [query.filter["doc"] for query in queries if "doc" in query.filter]
        matches = {name: [name] for name in set(names) if self.passages.has_document(name)}
        if rough := [name for name in names if name not in matches]:
            self._documents = self._documents or DocumentLookup(self._run.corpus.passages())
            matches |= self._documents.match(rough)
        for name, docs in matches.items():
            if problem := name_problem("filter's doc", name, docs):
                raise DataError(f"A question cannot be asked: {problem}")
        return [
            replace(q, filter={k: matches[v][0] if k == "doc" else v for k, v in q.filter.items()}) for q in queries
        ]

    def forget_documents(self) -> None:
        """Call it when the corpus has been refreshed."""
        self._documents = None

    def close(self) -> None:
        if self._passages is not None:
            self._passages.close()
        self._passages = None

    def _new_retriever(self, *, rerank: bool) -> "IndexRetriever":
        from selfrag.search.retriever import Retriever as IndexRetriever

        run, pool = self._run, ranked_hits(self._run.settings)
        adapted = critic_reranker(run) if rerank else None
        return IndexRetriever(self.passages, run.task, run.corpus.glossary, rerank=rerank, pool=pool, adapted=adapted)
