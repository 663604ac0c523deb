"""Turn a query into weighted term and phrase clauses, whose BM25 scores every back end sums."""

from dataclasses import dataclass
from itertools import pairwise

from selfrag.search.analysis import Analysis
from selfrag.search.synonyms import Synonyms, Words
from selfrag.settings.schema import IndexSettings

# Scoring a heading as part of its text beat scoring it apart, so that is what a title_boost of 1 does. The heading's
# own field carries only the boost above 1, or the whole of a boost below 1.
HEADING_WEIGHT = 0.25
BIGRAM_WEIGHT = 0.2
VARIANT_WEIGHT = 0.5
JOINED_WEIGHT = 0.5
# A longer query is a pasted text, whose bigrams cost much and add little.
MAX_BIGRAM_WORDS = 64


@dataclass(frozen=True, slots=True)
class Clause:
    """One word, or a phrase in which a stopword stands for any word."""

    field: str
    words: Words
    weight: float
    whole: bool = False  # its words mean nothing apart, as those of "v 2" do not


@dataclass(frozen=True, slots=True)
class Probe:
    """A search for passages with any of ``candidates``, scored by ``context`` alone. ``word`` is what was typed."""

    word: str
    candidates: tuple[Words, ...]
    context: tuple[Clause, ...]


class Planner:
    def __init__(self, settings: IndexSettings) -> None:
        self.analysis = Analysis(settings)
        self.synonyms = Synonyms(settings.synonyms, self.analysis)
        boost = settings.title_boost
        self._heading_weight = HEADING_WEIGHT * (boost - 1 if boost >= 1 else boost)

    def plan(self, text: str, *, fallback: bool = True) -> list[Clause]:
        """Clauses for the query's terms, their synonyms, spellings and bigrams. A repeated term counts once.

        With ``fallback``, a query of question words alone searches for those.
        """
        words = tuple(self.analysis.words(text))
        positions = [i for i, word in enumerate(words) if not self.analysis.is_query_stopword(word)]
        if fallback and not positions:
            positions = [i for i, word in enumerate(words) if self.analysis.term(word)]
        matches = list(self.synonyms.find(words))
        replaced = {i for match in matches if match.replaced for i in range(match.start, match.end)}
        positions = [i for i in positions if i not in replaced]

        phrases = [words[i : i + 1] for i in positions] + [
            alternative for match in matches for alternative in match.alternatives
        ]
        clauses = [Clause("body", phrase, 1.0) for phrase in phrases]
        if self._heading_weight:
            clauses += [Clause("heading", phrase, self._heading_weight) for phrase in phrases]
        if len(positions) <= MAX_BIGRAM_WORDS:
            clauses += [Clause("body", words[i : j + 1], BIGRAM_WEIGHT) for i, j in pairwise(positions) if j - i <= 2]
            if self.analysis.spellings:
                clauses += self._spellings(text, words, positions, {self.analysis.term(words[i]) for i in replaced})

        distinct: dict[tuple[str, Words], Clause] = {}
        for clause in clauses:
            if any(terms := tuple(map(self.analysis.term, clause.words))):
                distinct.setdefault((clause.field, terms), clause)
        return list(distinct.values())

    def _spellings(self, text: str, words: Words, positions: list[int], replaced: set[str]) -> list[Clause]:
        """The query's variants, and each word joined to the next, as "log in" is to "login"."""
        analysis = self.analysis
        clauses = []
        for variant in (tuple(analysis.words(variant)) for variant in analysis.variants(text)):
            if any(map(str.isdigit, variant)):
                clauses.append(Clause("body", variant, VARIANT_WEIGHT, whole=len(variant) > 1))
            else:
                clauses += [Clause("body", (word,), VARIANT_WEIGHT) for word in variant]
                clauses += [Clause("body", pair, BIGRAM_WEIGHT) for pair in pairwise(variant)]
        joined = [words[i] + words[i + 1] for i in positions if i + 1 < len(words) and len(words[i + 1]) > 1]
        clauses += [Clause("body", (word,), JOINED_WEIGHT) for word in joined if word.isalpha()]
        return [
            clause
            for clause in clauses
            if not any(analysis.is_query_stopword(word) or analysis.term(word) in replaced for word in clause.words)
        ]
