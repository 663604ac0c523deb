"""Solr-style synonym rules. They apply to queries, so changing them needs no new index."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from selfrag.errors import SettingsError
from selfrag.search.analysis import Analysis

Words = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Match:
    """``words[start:end]`` may be written as any of ``alternatives``; if ``replaced``, only as those."""

    start: int
    end: int
    alternatives: tuple[Words, ...]
    replaced: bool


class Synonyms:
    """The rule "a, b c" makes its phrases equal. "a, b => c, d" puts the right side in place of the left."""

    def __init__(self, rules: Iterable[str], analysis: Analysis) -> None:
        self._analysis = analysis
        self._targets: dict[Words, dict[Words, Words]] = {}
        for rule in rules:
            sides = [self._phrases(side) for side in rule.split("=>")]
            if len(sides) > 2 or not all(sides) or sum(map(len, sides)) < 2:
                raise SettingsError(f'index.synonyms: cannot read "{rule}". Write "a, b c" or "a => b".')
            for source in sides[0]:
                self._targets.setdefault(self._stems(source), {}).update({self._stems(t): t for t in sides[-1]})
        self.stems = frozenset(stem for source in self._targets for stem in source)
        self._longest = max(map(len, self._targets), default=0)

    def _phrases(self, side: str) -> list[Words]:
        return [words for part in re.split(r"(?<!\\),", side) if (words := tuple(self._analysis.words(part)))]

    def _stems(self, words: Sequence[str]) -> Words:
        return tuple(map(self._analysis.stem, words))

    def find(self, words: Sequence[str]) -> Iterator[Match]:
        """The longest match at each position, from the left. A rule for "WHO" does not fire on "who"."""
        stems = self._stems(words) if self._targets else ()
        start = 0
        while start < len(stems):
            for end in range(min(start + self._longest, len(stems)), start, -1):
                source = stems[start:end]
                targets = self._targets.get(source)
                if targets and not all(map(self._analysis.is_query_stopword, words[start:end])):
                    alternatives = tuple(target for key, target in targets.items() if key != source)
                    yield Match(start, end, alternatives, replaced=source not in targets)
                    break
            start = end
