"""The tantivy analyser and the English stopwords, which the index and ``words.terms`` share."""

import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tantivy

MAX_WORD_BYTES = 200

ENGLISH_STOPWORDS = (
    "a an and are as at be been by for from in into is of on or that the these this those to was were with"
)
# Rare in documents and common in questions, so BM25 would rate them highly. They are indexed all the same, because
# some are also names: WHO, IT, US.
QUERY_STOPWORDS = (
    "about also am any but can could did do does had has have having he her his how i if it its may me might much "
    "must my our please s shall she should so some such t than their them then there they us we what when where "
    "whether which who whom whose why will would you your"
)

# Thai, kana, Han and Hangul, which spaces do not cut into words. Each character is made a word, and the bonus for
# neighbouring words stands in for a dictionary.
_UNSPACED = re.compile(r"[\u0e01-\u0e4e\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]")


def clean(text: str) -> str:
    """Normalise to NFKC, replace lone surrogates, and put spaces around the characters of unspaced scripts."""
    if text.isascii():
        return text
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text.encode(errors="replace").decode()))


def build_analyzer(stemmer: str, stopwords: Sequence[str]) -> "tantivy.TextAnalyzer":
    """Tokenise, lower-case, fold accents, drop stopwords, stem."""
    import tantivy

    # Folding comes before stemming, so that a word typed without its accents has the same stem.
    steps = [tantivy.Filter.lowercase(), tantivy.Filter.ascii_fold(), tantivy.Filter.custom_stopword(list(stopwords))]
    steps.append(tantivy.Filter.remove_long(MAX_WORD_BYTES))
    if stemmer != "none":
        steps.append(tantivy.Filter.stemmer(stemmer))
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    for step in steps:
        builder = builder.filter(step)
    return builder.build()
