"""A query's plain words as weighted words and phrases, which every back end scores by BM25 and adds up."""

from dataclasses import dataclass
from itertools import pairwise

from selfrag.search.analysis import Analysis
from selfrag.search.synonyms import Synonyms, Words
from selfrag.settings.schema import IndexSettings

# Scoring a heading as part of its text beat scoring it apart, so that is what a title_boost of 1 does. The heading's
# own field carries only the boost above 1, or the whole of a boost below 1.
HEADING_WEIGHT = 0.25
PAIR_WEIGHT = 0.2
# A longer query is a pasted text, whose pairs cost much and add little.
MAX_PAIRED_WORDS = 64


@dataclass(frozen=True, slots=True)
class Clause:
    """One word, or a phrase in which a stopword stands for any word."""

    field: str
    words: Words
    weight: float


class Planner:
    def __init__(self, settings: IndexSettings) -> None:
        self.analysis = Analysis(settings)
        self.synonyms = Synonyms(settings.synonyms, self.analysis)
        boost = settings.title_boost
        self._heading_weight = HEADING_WEIGHT * (boost - 1 if boost >= 1 else boost)

    def plan(self, text: str) -> list[Clause]:
        """No clauses means no hits. A repeated word counts once."""
        words = tuple(self.analysis.words(text))
        places = [i for i, word in enumerate(words) if not self.analysis.is_filler(word)]
        places = places or [i for i, word in enumerate(words) if self.analysis.term(word)]
        matches = list(self.synonyms.find(words))
        replaced = {i for match in matches if match.replaced for i in range(match.start, match.end)}
        places = [i for i in places if i not in replaced]

        wanted = [words[i : i + 1] for i in places] + [other for match in matches for other in match.others]
        clauses = [Clause("body", phrase, 1.0) for phrase in wanted]
        if self._heading_weight:
            clauses += [Clause("heading", phrase, self._heading_weight) for phrase in wanted]
        if len(places) <= MAX_PAIRED_WORDS:
            clauses += [Clause("body", words[i : j + 1], PAIR_WEIGHT) for i, j in pairwise(places) if j - i <= 2]

        distinct: dict[tuple[str, Words], Clause] = {}
        for clause in clauses:
            if any(terms := tuple(map(self.analysis.term, clause.words))):
                distinct.setdefault((clause.field, terms), clause)
        return list(distinct.values())
