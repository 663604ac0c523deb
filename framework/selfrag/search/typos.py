"""Spelling correction for queries, by a noisy-channel model whose evidence is the indexed passages.

A word is a typo only if neither an index nor a dictionary has it. So "cholera" stays as it is where no document
mentions it, and the question can still be refused. Of the words near a typo, the likeliest is the one whose passages
best match the rest of the question.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, pairwise

from selfrag.records import Hit, Query
from selfrag.search.protocol import Index
from selfrag.search.query import MAX_BIGRAM_WORDS, Planner, Probe
from selfrag.search.slips import slips
from selfrag.search.synonyms import Words
from selfrag.search.variants import american
from selfrag.settings.schema import IndexSettings
from selfrag.text.analyzer import build_analyzer, clean

DICTIONARIES = {
    "arabic": "ar",
    "dutch": "nl",
    "english": "en",
    "french": "fr",
    "german": "de",
    "italian": "it",
    "portuguese": "pt",
    "russian": "ru",
    "spanish": "es",
}
MAX_TYPOS = 4  # in one query; each costs two searches
PASSAGES_READ = 16
# The support of a word that needs no passage: a question word, or one in a synonym rule.
LISTED_SUPPORT = 0.9
# Most unknown words that are this short, or capitalised, are names. They are changed only on this much support.
SHORT_WORD, NAME_SUPPORT = 5, 0.5
_LONGEST = 30
_WORD = re.compile(rf"\b[^\W\d_]{{4,{_LONGEST}}}\b(?!['’]t\b)")


@dataclass(frozen=True, slots=True)
class _Suspect:
    query: int
    typed: str
    is_name: bool
    likelihoods: dict[Words, float]  # of what was typed, given each candidate


class Speller:
    """The whole of each index is evidence, whatever a query's filter. An earlier index has the first say."""

    def __init__(self, settings: IndexSettings, *indexes: Index) -> None:
        self._indexes = indexes if settings.typos else ()
        self._planner = Planner(settings)
        self._analysis = self._planner.analysis
        self._language = DICTIONARIES.get(settings.stemmer)

    def correct(self, queries: Sequence[Query]) -> list[Query]:
        """The queries with their typos replaced."""
        corrected = list(queries)
        if not self._indexes:
            return corrected
        texts = [unicodedata.normalize("NFC", query.text) for query in queries]
        unknown = self._unknown(texts)
        suspects = [s for i, text in enumerate(texts) for s in islice(self._suspects(i, text, unknown), MAX_TYPOS)]
        for index in self._indexes:
            probes = [probe for suspect in suspects for probe in self._probes(suspect, texts[suspect.query])]
            results, left = index.probe(probes, PASSAGES_READ) if probes else [], []
            for suspect, hits, unconstrained in zip(suspects, results[::2], results[1::2], strict=True):
                if word := self._choose(suspect, hits, unconstrained[0].score if unconstrained else 0.0):
                    texts[suspect.query] = _with_word(texts[suspect.query], suspect.typed, word)
                    corrected[suspect.query] = replace(queries[suspect.query], text=texts[suspect.query])
                else:
                    left.append(suspect)
            suspects = left
        return corrected

    def _unknown(self, texts: Sequence[str]) -> set[str]:
        """The words that no index holds in any spelling."""
        analysis = self._analysis
        spellings = {
            word: [word, *(other for other in analysis.variants(word) if " " not in other and analysis.term(other))]
            for word in {word for text in texts for word in _WORD.findall(_opening(text))}
            if len(analysis.words(word)) == 1 and not self._is_listed(word.lower())
        }
        for index in self._indexes:
            if asked := sorted({spelling for group in spellings.values() for spelling in group}):
                held = dict(zip(asked, index.holds(asked), strict=True))
                spellings = {word: group for word, group in spellings.items() if not any(map(held.get, group))}
        return set(spellings)

    def _is_listed(self, word: str) -> bool:
        return self._analysis.is_query_stopword(word) or self._analysis.stem(word) in self._planner.synonyms.stems

    def _is_word(self, folded: str) -> bool:
        words = _dictionary(self._language or "en")
        return folded in words or american(folded) in words

    def _suspects(self, number: int, text: str, unknown: set[str]) -> Iterator[_Suspect]:
        for typed in dict.fromkeys(word for word in _WORD.findall(_opening(text)) if word in unknown):
            if typed.isupper() and len(typed) <= SHORT_WORD and not text.isupper():  # an acronym
                continue
            folded = "".join(self._analysis.fold(typed))
            is_capitalised = typed.istitle() and not text.lstrip().startswith(typed)
            is_name = is_capitalised or len(folded) <= SHORT_WORD or not self._language
            is_word = self._is_word(folded)
            likelihoods: dict[Words, float] = {} if is_word else {(w,): p for w, p in slips(folded).items()}
            for cut in range(2, len(folded) - 1):  # "healthcare" and "health care" are one word, and "notable" is none
                halves = folded[:cut], folded[cut:]
                if "not" not in halves and not any(map(self._analysis.is_query_stopword, halves)):
                    likelihoods[halves] = 1.0
            if likelihoods:
                yield _Suspect(number, typed, is_name and not is_word, likelihoods)

    def _probes(self, suspect: _Suspect, text: str) -> tuple[Probe, Probe]:
        """The rest of the query: among the passages that have a candidate, and among all."""
        context = tuple(self._planner.plan(_with_word(_opening(text), suspect.typed, ""), fallback=False))
        searchable = tuple(words for words in suspect.likelihoods if all(map(self._analysis.term, words)))
        return Probe(suspect.typed, searchable, context), Probe(suspect.typed, (), context)

    def _choose(self, suspect: _Suspect, hits: Sequence[Hit], best_score: float) -> str:
        """The correction, or nothing. Support is how well a word's best passage matches, as a share of the best."""
        analysis, likelihoods = self._analysis, suspect.likelihoods
        by_term: dict[str, list[Words]] = defaultdict(list)
        for words in likelihoods:
            if len(words) == 1 and self._is_word(words[0]):
                by_term[analysis.term(words[0])].append(words)
        support = {words: LISTED_SUPPORT for group in by_term.values() for words in group if self._is_listed(words[0])}
        spelt: dict[Words, str] = {}
        counts = Counter[Words]()
        for hit in hits:
            text = f"{hit.passage.content}\n{hit.passage.terms}"
            exact = self._as_written(text, likelihoods)
            spelt = exact | spelt
            inflected = {words for term in analysis.analyzer.analyze(clean(text)) for words in by_term.get(term, ())}
            for words in exact.keys() | inflected:
                support[words] = max(support.get(words, 0), min(hit.score / best_score, 1) if best_score else 1.0)
                counts[words] += 1 + (words in exact)
        if suspect.is_name:
            support = {words: share for words, share in support.items() if share >= NAME_SUPPORT}
        if not support:
            return ""
        chosen = max(sorted(support), key=lambda c: (likelihoods[c] * (0.1 + support[c]) ** 2, counts[c]))
        return _cased_like(suspect.typed, spelt.get(chosen, " ".join(chosen)))

    def _as_written(self, text: str, candidates: dict[Words, float]) -> dict[Words, str]:
        """The candidates that the text has, each with its case and accents there."""
        analysis = self._analysis
        written = [word for word in analysis.words(" ".join([text, *analysis.variants(text)])) if len(word) <= _LONGEST]
        folded = analysis.fold(" ".join(written))
        here: dict[Words, Words] = dict(zip(zip(folded), zip(written), strict=True))
        here |= zip(pairwise(folded), pairwise(written), strict=True)
        return {words: " ".join(here[words]) for words in here.keys() & candidates.keys()}


@cache
def _dictionary(language: str) -> frozenset[str]:
    from spellchecker import SpellChecker

    return frozenset(build_analyzer("none", ()).analyze(" ".join(SpellChecker(language=language))))


def _opening(text: str) -> str:
    """What follows in a long query is pasted text, or the answer so far."""
    return " ".join(text.split()[:MAX_BIGRAM_WORDS])


def _with_word(text: str, typed: str, word: str) -> str:
    return _WORD.sub(lambda match: word if match[0] == typed else match[0], text)


def _cased_like(typed: str, word: str) -> str:
    if typed.islower():
        return word.lower()
    if typed.isupper():
        return word.upper()
    return word[0].upper() + word[1:] if typed[0].isupper() else word
