"""What the stages of one run share: its task, its folder, and the parts built from earlier stages."""

import random
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfrag.cache import Cache
from selfrag.corpus.questions.document_names import match_documents, name_problem
from selfrag.corpus.snapshot import QUESTIONS, Corpus
from selfrag.decoding.beam import Decoder
from selfrag.decoding.facts import RESERVE, Facts
from selfrag.decoding.protocols import Generator, Retriever
from selfrag.decoding.selectors import POOL
from selfrag.domain.plugin import Task
from selfrag.errors import DataError, RunError
from selfrag.evaluation.recall import DEPTHS
from selfrag.facts.reader import FACTS, read_facts
from selfrag.files import file_sha256, fingerprint, read_rows
from selfrag.models.device import device_kind
from selfrag.models.loading import identity
from selfrag.pipeline.folder import RunFolder
from selfrag.records import SPLITS, Case, Passage, Query, Question, Split, question_from_row
from selfrag.segments import Probs
from selfrag.settings.schema import IndexSettings, Settings
from selfrag.training.distributed import DistributedState
from selfrag.tuning.replay import StoredConflicts, StoredGenerator, StoredRetriever

if TYPE_CHECKING:
    from selfrag.facts.verifier import Verifier
    from selfrag.inference.generator import ReflectiveGenerator
    from selfrag.inference.protocol import Engine
    from selfrag.models.critic import Critic
    from selfrag.search.protocol import Index

LABELS = "labels.jsonl"
TEXTS = "texts.jsonl"
WRITTEN = "written_questions.jsonl"
STORE = "candidates.sqlite3"
STUDY = "study.json"
FINETUNED = "rag-finetuned"
PREDICTIONS = "predictions.jsonl"
# Raise it when a prompt's layout, or the reading of a segment, changes.
PROMPTS = 1
# Raise it when the search for facts, or for contradictions, changes.
VERIFYING = 6


@dataclass
class Context:
    task: Task
    folder: RunFolder
    manifest: dict[str, Any] = field(default_factory=dict)
    distributed: DistributedState = field(default_factory=DistributedState)
    elsewhere: RunFolder | None = None  # another run, whose documents are searched in place of this one's
    _engines: dict[str, "Engine"] = field(default_factory=dict, init=False)

    @property
    def settings(self) -> Settings:
        return self.task.settings

    @property
    def corpus(self) -> Corpus:
        return Corpus(self.documents / "corpus")

    @property
    def documents(self) -> RunFolder:
        """The run that holds the corpus, the index and the facts."""
        return self.elsewhere or self.folder

    @property
    def _indexer(self) -> dict[str, Any]:
        return self.elsewhere.manifest() if self.elsewhere else self.manifest

    @cached_property
    def index(self) -> "Index":
        from selfrag.search.backends import open_index

        name = "{domain}-{data}-{id}".format_map(self._indexer)
        return open_index(self.task, self.documents / "index", name=name)

    @cached_property
    def facts(self) -> "Index":
        """Always embedded, and by words: it is read for each sentence that is checked."""
        from selfrag.models.embedder import Embedder
        from selfrag.search.embedded import EmbeddedIndex

        own = IndexSettings(**self.settings.index.model_dump(include={"stemmer", "stopwords", "synonyms"}))
        return EmbeddedIndex(own, self.documents / "facts", Embedder(own.embedder, "cpu"))

    @property
    def facts_digest(self) -> str:
        """Empty where there are no facts."""
        if not (self.documents / "facts").is_dir():
            return ""
        if not (digest := self.facts.digest()):
            raise RunError(f"The facts of {self.documents.path} are not indexed. Run: selfrag refresh on it")
        return digest

    def sync_facts(self, plugin: Path) -> bool:
        """Make the index of facts follow the file in that plugin's folder, and say whether it changed."""
        path, folder = plugin / FACTS, self.folder / "facts"
        digest = file_sha256(path) if path.is_file() else ""
        if digest and folder.is_dir() and self.facts.digest() == digest:
            return False
        had = folder.is_dir()
        if facts := read_facts(path) if digest else []:
            self.facts.sync(lambda: facts, digest)
        else:
            shutil.rmtree(folder, ignore_errors=True)
        return had or bool(facts)

    def facts_version(self) -> str:
        """Changes whenever another text may be found to contradict a fact."""
        own, critic = self.settings.facts, self.folder.record("critic")
        return fingerprint(
            VERIFYING, self.facts_digest, own.nearest, own.overlap, identity(own.nli), critic and critic.output
        )

    @cached_property
    def critic(self) -> "Critic | None":
        """None where none was trained."""
        from selfrag.models.critic import Critic

        record, settings = self.folder.record("critic"), self.settings
        if not (record and record.metrics):
            return None
        own = Settings(**record.settings).critic
        return Critic(self.folder / "critic", own, settings.device, settings.engine.precision)

    def verifier(self) -> "Verifier":
        """Its models load when a text first comes near a fact."""
        from selfrag.facts.verifier import Verifier

        def critic(cases: Sequence[Case]) -> list[Probs] | None:
            return self.critic.probabilities(cases) if self.critic else None

        return Verifier(self.facts, self.settings.facts, self.settings.device, critic)

    def fact_search(self) -> Retriever:
        from selfrag.facts.search import FactSearch

        return FactSearch(self.facts, self.settings)

    def free_engine(self) -> None:
        self._engines.clear()

    def close(self) -> None:
        self.free_engine()
        self.__dict__.pop("critic", None)
        if "index" in self.__dict__:
            self.__dict__.pop("index").close()

    def rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self.settings.seed}/{purpose}")

    def questions(self, split: Split, cap: int | None = None) -> list[Question]:
        """A split's real questions, or else the written ones; a seeded sample if there are more than ``cap``."""
        if "export" in self.manifest and not (self.folder / "corpus" / QUESTIONS).is_file():
            raise RunError(
                f"{self.folder.path} is an export without its questions, which this needs. Use its run: an export "
                "has them only with --with-corpus, and where the data set is public."
            )
        questions = self.corpus.questions(split)
        if not questions:
            if not (self.folder / "label" / WRITTEN).is_file():
                raise RunError(
                    f"There are no {split} questions. Add some to the domain, or have them written with --until label."
                )
            questions = [
                question_from_row(r) for r in read_rows(self.folder / "label" / WRITTEN) if r["split"] == split
            ]
        return self.capped(questions, split, cap)

    def splits_to_write(self) -> list[Split]:
        """The splits that have no real questions."""
        empty = [split for split in SPLITS if not self.corpus.report.questions[split]]
        closed = self.settings.answer.style == "closed"
        if empty and (closed or self.settings.questions.synthetic == "never"):
            why = "cannot be written for a closed set" if closed else 'are off (questions.synthetic = "never")'
            raise DataError(f"There are no questions for {', '.join(empty)}, and written ones {why}. Add real ones.")
        return empty

    def capped(self, questions: list[Question], split: Split, cap: int | None) -> list[Question]:
        if not any(question.answers for question in questions):
            raise DataError(f'The "{split}" split has no question with an answer. Add some, or change their "split".')
        # Answerable questions lead the order, so that even the smallest sample has one.
        order = sorted(questions, key=lambda question: fingerprint(self.settings.seed, question.id))
        first = next(question for question in order if question.answers)
        return [first, *(question for question in order if question is not first)][:cap]

    def retriever(self, *, rerank: bool = True) -> Retriever:
        from selfrag.search.retriever import Retriever as IndexRetriever

        # One pool of hits for every k, or a preset would rank differently in use than it did in the study.
        return IndexRetriever(self.index, self.task, self.corpus.glossary, rerank=rerank, pool=self._most_hits)

    @property
    def _most_hits(self) -> int:
        return max(self.settings.decoding.k, *self.settings.eval.rag_k, *DEPTHS, POOL)

    @property
    def ranked_hits(self) -> int:
        return max(self._most_hits, self.settings.search.depth)

    @cached_property
    def store(self) -> Cache:
        return Cache(self.folder / STORE)

    def resolved(self, queries: Sequence[Query]) -> list[Query]:
        """A filter on "doc" need only be roughly right, as in a question file."""
        names = [query.filter["doc"] for query in queries if "doc" in query.filter]
        matches = match_documents(names, self._documents) if names else {}
        for name, docs in matches.items():
            if problem := name_problem("filter's doc", name, docs):
                raise DataError(f"A question cannot be asked: {problem}")
        return [
            replace(q, filter={k: matches[v][0] if k == "doc" else v for k, v in q.filter.items()}) for q in queries
        ]

    def forget_documents(self) -> None:
        self.__dict__.pop("_documents", None)

    @cached_property
    def _documents(self) -> list[Passage]:
        """One passage of each, without its text."""
        return [
            replace(next(group), text="", terms="") for _, group in groupby(self.corpus.passages(), lambda p: p.doc)
        ]

    def check_index(self) -> None:
        export, path = self._indexer.get("export"), self.documents.path
        if export and not export["corpus"]:
            raise RunError(
                f"{path} was exported without its documents. Say what to search with --index (in Python, index=): "
                "a run folder, or a domain. To make a domain, run: selfrag new NAME --docs FOLDER"
            )
        if export:  # vectors are made anew where a copy has changed the times of an included embedder's files
            self.index.sync(self.corpus.passages, self.corpus.digest)
        if not self.settings.index.existing and self.index.digest() != self.corpus.digest:
            built = IndexSettings(**self.documents.finished("index").settings["index"])
            if changed := [f"index.{key}" for key, value in self.settings.index if value != getattr(built, key)]:
                raise RunError(
                    f"The index of {path} was built with another {' and '.join(changed)}. Give that setting to "
                    "selfrag run; or put it in a domain's domain.toml, and name that domain with --index."
                )
            raise RunError(f"The index of {path} lacks its passages. Run: selfrag refresh {path}")

    def check_questions(self) -> None:
        """Raise now what tuning or evaluation would raise only after the training."""
        written = self.splits_to_write()
        real = [question for split in SPLITS if split not in written for question in self.questions(split)]
        by_keys = {tuple(question.filter): Query(question.text, question.filter) for question in real}
        self.index.search(list(by_keys.values()), 1)

    def search_version(self) -> str:
        """Changes whenever the retriever may give other hits."""
        search, index = self.settings.search, self.documents.finished("index").output
        return fingerprint(index, search, identity(search.reranker), self.task.hooks.identity())

    def _weights(self) -> tuple[str, Any]:
        return self.folder.finished("generator").output, identity(self.settings.generator.model)

    def engine(self) -> "Engine":
        from selfrag.inference.factory import open_engine

        version = fingerprint(*self._weights())
        engine = self._engines.get(version) or open_engine(self.folder / "generator", self.settings, version)
        if self.settings.engine.kind == "vllm":
            self._engines = {version: engine}  # it holds its share of the device for good
        return engine

    def generator(self) -> "ReflectiveGenerator":
        from selfrag.inference.generator import ReflectiveGenerator

        return ReflectiveGenerator(self.engine(), self.settings.answer.choices)

    def decoder(self, generator: Generator, retriever: Retriever, facts: Facts | None = None) -> Decoder:
        verify, closed = self.task.hooks.get("verify"), self.settings.answer.style == "closed"
        return Decoder(generator, retriever, closed, verify and lru_cache(16384)(verify), facts)

    def generator_version(self) -> str:
        """Changes whenever the generator may write other candidates."""
        settings, own, weights = self.settings, self.settings.engine, self._weights()
        engine: tuple[Any, ...] = own.kind, own.precision, device_kind(settings.device)
        if own.kind != "transformers":
            engine += own.url, own.model, own.options
        return fingerprint(weights, engine, PROMPTS, settings.decoding.max_new_tokens, settings.answer.choices)

    def stored_retriever(self) -> Retriever:
        return StoredRetriever(self.store, self.search_version(), self.retriever(), self.ranked_hits)

    def stored_decoder(self, retriever: Retriever | None = None) -> Decoder:
        """A decoder behind the candidate store."""
        version = self.generator_version() if self.folder.record("generator") else "untrained"

        def load() -> Generator:
            loaded = self.generator()
            if self.generator_version() != version:
                raise RunError(f"{self.folder.path} was retrained meanwhile. Repeat the command.")
            return loaded

        generator = StoredGenerator(self.store, version, load)
        return self.decoder(generator, retriever or self.stored_retriever(), self._stored_facts())

    def _stored_facts(self) -> Facts | None:
        if not self.facts_digest:
            return None
        version, reranker = self.facts_version(), self.settings.search.reranker
        search = StoredRetriever(self.store, fingerprint(version, identity(reranker)), self.fact_search(), RESERVE)
        return Facts(StoredConflicts(self.store, version, self.verifier()), search, bool(reranker))
