"""Chunk documents into passages."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from selfrag.corpus.chunking.clauses import clauses
from selfrag.corpus.chunking.packing import pack
from selfrag.corpus.chunking.sections import Section, clean, one_line, pages, sections
from selfrag.corpus.chunking.sentences import load_nlp, sentence_starts
from selfrag.domain.hooks import Hooks
from selfrag.errors import SettingsError
from selfrag.files import fingerprint
from selfrag.records import Document, Passage
from selfrag.settings.schema import Chunking

if TYPE_CHECKING:
    from spacy.language import Language

# A title is repeated above each of its passages, inside the model's window.
MAX_TITLE_CHARACTERS = 300


class Chunker:
    """Loads spaCy only when a paragraph has to be cut."""

    def __init__(self, settings: Chunking, hooks: Hooks) -> None:
        self._settings = settings
        self._hooks = hooks
        self._index_terms = hooks.get("index_terms")
        self._glossary = hooks.get("glossary")

    @cached_property
    def _nlp(self) -> "Language":
        return load_nlp(self._hooks)

    def passages(self, document: Document) -> list[Passage]:
        """The passages of a document, in order. None crosses a page, except to finish a sentence."""
        title = one_line(clean(document.title))[:MAX_TITLE_CHARACTERS]
        seen: Counter[tuple[str | None, str]] = Counter()
        passages = []
        for section in self._sections(document):
            path = " > ".join(section.path) or None
            for text in pack(section.text, self._settings.words, lambda text: sentence_starts(self._nlp, text)):
                key = fingerprint(document.id, title, path, text, seen[path, text])
                seen[path, text] += 1
                passages.append(Passage(key, document.id, title, text, document.url, section.page, path, document.meta))
        return self._with_terms(document, passages)

    def glossary(self, document: Document) -> dict[str, str]:
        """The terms that the plugin finds defined in a document, sorted."""
        terms = self._glossary(document) if self._glossary else {}
        if not isinstance(terms, dict) or not all(isinstance(part, str) for pair in terms.items() for part in pair):
            raise SettingsError(f'{self._hooks.path}: glossary() of "{document.id}" must return a dict of strings.')
        return dict(sorted(terms.items()))

    def _sections(self, document: Document) -> Iterable[Section]:
        if self._settings.by == "sentence":
            return pages(document)
        if self._settings.by == "clause":
            return clauses(list(sections(document)), self._settings.words)
        return sections(document)

    def _with_terms(self, document: Document, passages: list[Passage]) -> list[Passage]:
        if not self._index_terms or not passages:
            return passages
        terms = self._index_terms(document, [passage.text for passage in passages])
        if not isinstance(terms, list | tuple) or [isinstance(words, str) for words in terms] != [True] * len(passages):
            raise SettingsError(
                f"{self._hooks.path}: index_terms() must return a list with one string for each of the "
                f'{len(passages)} passages of "{document.id}". Return "" for a passage that has no terms.'
            )
        return [replace(passage, terms=words) for passage, words in zip(passages, terms, strict=True)]
