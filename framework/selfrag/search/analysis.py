"""Text analysis for BM25. ``elastic/mappings.py`` declares the same analyser for a search server."""

import re
import unicodedata

import tantivy

from selfrag.errors import SettingsError, suggest
from selfrag.settings.schema import IndexSettings

STEMMERS = (
    *("arabic", "danish", "dutch", "english", "finnish", "french", "german", "hungarian", "italian"),
    *("norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "turkish", "none"),
)
MAX_WORD_BYTES = 200

# Thai, kana, Han and Hangul, which spaces do not cut into words. Each character is made a word, and the bonus for
# neighbouring words stands in for a dictionary.
_UNSPACED = re.compile(r"[\u0e01-\u0e4e\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]")

_ENGLISH = "a an and are as at be been by for from in into is of on or that the these this those to was were with"
# Rare in documents and common in questions, so BM25 would rate them highly. They are indexed all the same, because
# some are also names: WHO, IT, US.
_QUERY_STOPWORDS = (
    "about also am any but can could did do does had has have having he her his how i if it its may me might much "
    "must my our please s shall she should so some such t than their them then there they us we what when where "
    "whether which who whom whose why will would you your"
)


def clean(text: str) -> str:
    """Normalise to NFKC, replace lone surrogates, and put spaces around the characters of unspaced scripts."""
    if text.isascii():
        return text
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text.encode(errors="replace").decode()))


class Analysis:
    """Tokenise, lower-case, fold accents, drop stopwords, stem."""

    def __init__(self, settings: IndexSettings) -> None:
        self.stemmer = settings.stemmer.lower()
        if self.stemmer not in STEMMERS:
            raise SettingsError(f'index.stemmer: no stemmer "{settings.stemmer}". {suggest(self.stemmer, STEMMERS)}')
        english = settings.stopwords == "english"
        listed = _ENGLISH if english else " ".join(settings.stopwords)
        self.stopwords = sorted(set(_analyzer("none", []).analyze(clean(listed))))
        self.analyzer = _analyzer(self.stemmer, self.stopwords)
        self._query_stopwords = frozenset(_QUERY_STOPWORDS.split() if english else ())
        self._stems = _analyzer(self.stemmer, [])
        self._words = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).build()

    def words(self, text: str) -> list[str]:
        """The tokens of ``text``, with their case and endings."""
        return self._words.analyze(clean(text))

    def stem(self, word: str) -> str:
        return "".join(self._stems.analyze(word))

    def term(self, word: str) -> str:
        """What the index holds for a word; empty for a stopword."""
        return "".join(self.analyzer.analyze(word))

    def is_query_stopword(self, word: str) -> bool:
        """Whether to drop the word from a query. A question word in capitals, such as "WHO", is kept."""
        return not self.term(word) or (word.lower() in self._query_stopwords and (word == "I" or not word.isupper()))


def _analyzer(stemmer: str, stopwords: list[str]) -> tantivy.TextAnalyzer:
    # Folding comes before stemming, so that a word typed without its accents has the same stem.
    steps = [tantivy.Filter.lowercase(), tantivy.Filter.ascii_fold(), tantivy.Filter.custom_stopword(stopwords)]
    steps.append(tantivy.Filter.remove_long(MAX_WORD_BYTES))
    if stemmer != "none":
        steps.append(tantivy.Filter.stemmer(stemmer))
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    for step in steps:
        builder = builder.filter(step)
    return builder.build()
