"""Which verified fact a text contradicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from selfrag.decoding.protocols import Check
from selfrag.facts.prefilter import bears_on, rivalry
from selfrag.records import Case, Conflict, Passage, Query
from selfrag.search.protocol import Index
from selfrag.segments import Probs
from selfrag.settings.schema import FactSettings
from selfrag.text.sentences import rough_sentences
from selfrag.text.words import words

if TYPE_CHECKING:
    from selfrag.models.cross_encoder import Entailment

# Below this, a conflict is not worth the critic's time or the user's.
FAINT = 0.05


@dataclass(frozen=True)
class Verifier:
    """The critic's IsSup has one label for "says nothing of it" and "contradicts it", which an NLI model tells apart.

    So the chance of a contradiction is that model's, times the critic's that the text does not fully support the fact.
    ``critic`` returns None where there is none. Facts whose source is ``withheld`` are passed over.
    """

    facts: Index
    settings: FactSettings
    device: str
    critic: Callable[[Sequence[Case]], list[Probs] | None] = lambda _: None
    withheld: frozenset[str] = frozenset()

    @cached_property
    def _nli(self) -> "Entailment":
        from selfrag.models.cross_encoder import Entailment

        return Entailment(self.settings.nli, self.device, "facts.nli")

    def __call__(self, checks: Sequence[Check]) -> list[Conflict | None]:
        near = [(check, sentence, fact) for check in dict.fromkeys(checks) for sentence, fact in self.near(*check)]
        pairs = list(dict.fromkeys((sentence, fact.text) for _, sentence, fact in near))
        chances = dict(zip(pairs, self._nli.probabilities(pairs, of="contradiction") if pairs else [], strict=True))
        doubted = [(check, fact, p) for check, sentence, fact in near if (p := chances[sentence, fact.text]) >= FAINT]
        cases = [Case("support", "", text, sentence=fact.text) for (_, text), fact, _ in doubted]
        grades, found = self.critic(cases) if cases else None, dict[Check, Conflict]()
        for place, (check, fact, chance) in enumerate(doubted):
            chance *= 1 - grades[place][0] if grades else 1.0
            if chance >= (found[check].chance if check in found else FAINT):
                found[check] = Conflict(fact.text, fact.doc, chance)
        return [found.get(check) for check in checks]

    def near(self, question: str, text: str) -> list[tuple[str, Passage]]:
        """The few facts that the text could contradict, each with its sentence that comes closest.

        They are those nearest to the question, or with no question those nearest to the text's sentences. In an
        answer, a sentence that is itself one of them stands: two true facts on like things can look like a conflict.
        """
        sentences, own = rough_sentences(text), self.settings
        found = self.facts.search(list(map(Query, [question] if question else sentences)), own.nearest)
        facts, rivals = {hit.passage.id: hit.passage for hits in found for hit in hits}.values(), []
        if question:
            stated = [words(s) for fact in facts if fact.doc not in self.withheld for s in rough_sentences(fact.text)]
            sentences = [sentence for sentence in sentences if words(sentence) not in stated]
        for fact in facts:
            if fact.doc not in self.withheld and (not question or bears_on(fact.text, question, own.overlap)):
                shares = [
                    (rivalry(fact.text, sentence, text, question, own.overlap), sentence) for sentence in sentences
                ]
                rivals.append((*max(shares, default=(0.0, "")), fact))
        return [
            (sentence, fact)
            for share, sentence, fact in sorted(rivals, key=lambda row: -row[0])[: own.nearest]
            if share
        ]
