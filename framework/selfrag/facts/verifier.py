"""Detect which verified fact a text contradicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from selfrag.decoding.protocols import Check
from selfrag.facts.prefilter import is_on_topic, prefilter_score
from selfrag.records import Case, Conflict, Passage, Query
from selfrag.search.protocol import Index
from selfrag.segments import Probs
from selfrag.settings.schema import FactSettings
from selfrag.text.sentences import rough_sentences
from selfrag.text.words import words

if TYPE_CHECKING:
    from selfrag.models.pair_models import Entailment

# Below this, a conflict is not worth the critic's time or the user's.
MIN_PROBABILITY = 0.05


@dataclass(frozen=True)
class Verifier:
    """Maps each (question, text) to its likeliest conflict with a fact, or to None.

    IsSup has one label for both "neutral" and "contradiction", which an NLI model tells apart. So a conflict's
    probability is the NLI model's for contradiction, times the critic's that the text does not fully support the fact.
    ``critic`` returns None if the run has no critic. Facts whose source is in ``withheld`` are ignored.
    """

    facts: Index
    settings: FactSettings
    device: str
    critic: Callable[[Sequence[Case]], list[Probs] | None] = lambda _: None
    withheld: frozenset[str] = frozenset()

    @cached_property
    def _nli(self) -> "Entailment":
        from selfrag.models.pair_models import Entailment

        return Entailment(self.settings.nli, self.device, "facts.nli")

    def __call__(self, checks: Sequence[Check]) -> list[Conflict | None]:
        candidates = [
            (check, sentence, fact) for check in dict.fromkeys(checks) for sentence, fact in self.near(*check)
        ]
        pairs = list(dict.fromkeys((sentence, fact.text) for _, sentence, fact in candidates))
        contradiction = dict(
            zip(pairs, self._nli.probabilities(pairs, of="contradiction") if pairs else [], strict=True)
        )
        suspected = [
            (check, fact, p)
            for check, sentence, fact in candidates
            if (p := contradiction[sentence, fact.text]) >= MIN_PROBABILITY
        ]
        cases = [Case("support", "", text, sentence=fact.text) for (_, text), fact, _ in suspected]
        support, conflicts = self.critic(cases) if cases else None, dict[Check, Conflict]()
        for index, (check, fact, probability) in enumerate(suspected):
            probability *= 1 - support[index][0] if support else 1.0
            if probability >= (conflicts[check].chance if check in conflicts else MIN_PROBABILITY):
                conflicts[check] = Conflict(fact.text, fact.doc, probability)
        return [conflicts.get(check) for check in checks]

    def near(self, question: str, text: str) -> list[tuple[str, Passage]]:
        """The (sentence, fact) pairs that pass the contradiction pre-filter, best first, with one sentence for a fact.

        Facts are retrieved for the question, or with no question for the text's sentences. A sentence of an answer that
        repeats a retrieved fact is exempt, since two true facts on similar things can look like a conflict.
        """
        sentences, config = rough_sentences(text), self.settings
        results = self.facts.search(list(map(Query, [question] if question else sentences)), config.nearest)
        facts, scored = {hit.passage.id: hit.passage for hits in results for hit in hits}.values(), []
        if question:
            stated = [words(s) for fact in facts if fact.doc not in self.withheld for s in rough_sentences(fact.text)]
            sentences = [sentence for sentence in sentences if words(sentence) not in stated]
        for fact in facts:
            if fact.doc not in self.withheld and (not question or is_on_topic(fact.text, question, config.overlap)):
                shares = [
                    (prefilter_score(fact.text, sentence, text, question, config.overlap), sentence)
                    for sentence in sentences
                ]
                scored.append((*max(shares, default=(0.0, "")), fact))
        return [
            (sentence, fact)
            for share, sentence, fact in sorted(scored, key=lambda row: -row[0])[: config.nearest]
            if share
        ]
