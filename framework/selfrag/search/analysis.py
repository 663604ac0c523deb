"""Text analysis for BM25. ``elastic/mappings.py`` declares the same analyser for a search server."""

import tantivy

from selfrag.errors import SettingsError, suggest
from selfrag.search.variants import variants
from selfrag.settings.schema import IndexSettings
from selfrag.text.analyzer import ENGLISH_STOPWORDS, QUERY_STOPWORDS, build_analyzer, clean

STEMMERS = (
    *("arabic", "danish", "dutch", "english", "finnish", "french", "german", "hungarian", "italian"),
    *("norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "turkish", "none"),
)


class Analysis:
    """Tokenise, lower-case, fold accents, drop stopwords, stem."""

    def __init__(self, settings: IndexSettings) -> None:
        self.stemmer = settings.stemmer.lower()
        if self.stemmer not in STEMMERS:
            raise SettingsError(f'index.stemmer: no stemmer "{settings.stemmer}". {suggest(self.stemmer, STEMMERS)}')
        english = settings.stopwords == "english"
        listed = ENGLISH_STOPWORDS if english else " ".join(settings.stopwords)
        self.stopwords = sorted(set(build_analyzer("none", []).analyze(clean(listed))))
        self.analyzer = build_analyzer(self.stemmer, self.stopwords)
        self._query_stopwords = frozenset(QUERY_STOPWORDS.split() if english else ())
        self._stems = build_analyzer(self.stemmer, [])
        self._folded = build_analyzer("none", [])
        self.spellings = settings.spellings
        self._words = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).build()

    def words(self, text: str) -> list[str]:
        """The tokens of ``text``, with their case and endings."""
        return self._words.analyze(clean(text))

    def variants(self, text: str) -> list[str]:
        """Other spellings of its words, each of one word or a few."""
        return variants(text, british=self.stemmer == "english") if self.spellings else []

    def fold(self, text: str) -> list[str]:
        """Its words in lower case and without accents."""
        return self._folded.analyze(text)

    def stem(self, word: str) -> str:
        return "".join(self._stems.analyze(word))

    def term(self, word: str) -> str:
        """What the index holds for a word; empty for a stopword."""
        return "".join(self.analyzer.analyze(word))

    def is_query_stopword(self, word: str) -> bool:
        """Whether to drop the word from a query. A question word in capitals, such as "WHO", is kept."""
        return not self.term(word) or (word.lower() in self._query_stopwords and (word == "I" or not word.isupper()))
