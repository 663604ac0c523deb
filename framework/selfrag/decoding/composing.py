"""Answers from several passages: the winning candidate, followed by what the others add to it.

The beam has already written and graded a candidate for each passage. So a longer answer costs no further generation,
and a study replays it from the same candidates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from selfrag.decoding.facts import FACT_TITLE, LIKELY
from selfrag.decoding.paths import Node, Path
from selfrag.decoding.quote_choice import requoted
from selfrag.records import Event, Evidence, Passage, Segment
from selfrag.settings.schema import DecodingSettings
from selfrag.text.alterations import alterations
from selfrag.text.entries import names_entry
from selfrag.text.grounding import ungrounded
from selfrag.text.numbers import stated_values
from selfrag.text.polarity import split_polarity
from selfrag.text.question_forms import asks_for_several, form_of
from selfrag.text.quotes import LONG, Limits, has_lines, opens_with_reference, step_numbers, steps_from, unsaid
from selfrag.text.table_rows import is_table_row
from selfrag.text.words import coverage, terms, words

# Another passage joins if the reranker's logit for its best sentence is within this much of the first one's.
MARGINS = {"fact": 4.0, "open": 5.5, "procedure": 5.5, "broad": 6.5}
# Where one answer is asked for, a passage on which the generator wrote no sound reply must come this close.
QUOTE_MARGIN = 1.5
RELEVANCE_SHARE = 1 / 3  # of the first passage's IsRel, under which another adds nothing
WORDS, BROAD_WORDS = 60, LONG.words
ONE_SENTENCE = Limits(1, WORDS)
SAME_WORDS, SAME_WORDS_AT_LEAST = 0.8, 5  # a passage with this share of a segment's bigrams supports it too
# A candidate's own words are left out if w_sup times their lack of support exceeds this.
SUPPORT_AT_STAKE = 0.5
MAX_LIST_PASSAGES = 4
NOVELTY = 1.0  # in logits: what a sentence is worth for coming from another passage


@dataclass(frozen=True)
class Source:
    """A one-segment candidate that was written on a passage."""

    node: Node
    passage: Passage
    evidence: Evidence

    @classmethod
    def of(cls, path: Path) -> "Source | None":
        node, passage = path.nodes[0], path.steps[0].passage
        if len(path.nodes) > 1 or not (passage and node.review) or passage.title == FACT_TITLE:
            return None
        return None if node.conflict and node.conflict.chance >= LIKELY else cls(node, passage, node.review.evidence)

    @property
    def text(self) -> str:
        return self.node.candidate.step.text

    @property
    def is_quote(self) -> bool:
        return bool(self.node.review and self.node.review.reason)

    def is_meant_over(self, other: "Source", question: str) -> bool:
        """The question names the entry that this one is from, and not the other's."""
        return names_entry(question, self.passage.section) and not names_entry(question, other.passage.section)

    def segment(self, text: str, support: float | None) -> Segment:
        return Segment(text, True, self.node.relevance, support, self.passage)


@dataclass
class Composition:
    """An answer as it grows, and the events of its trace.

    ``neighbours`` searches for a passage's heading. ``permits`` checks a text against the rules and the facts.
    ``said`` is an earlier answer that must not be repeated.
    """

    question: str
    lead: Source
    w: DecodingSettings
    neighbours: Callable[[Passage], Sequence[Passage]]
    permits: Callable[[str, Passage], bool]
    said: str = ""
    segments: list[Segment] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def compose(self, rivals: Sequence[Source]) -> None:
        """``rivals`` come best first."""
        lead, form = self.lead, form_of(self.question)
        self.segments = [lead.segment(lead.text, lead.node.shown_support)]
        quotable = not (lead.is_quote or lead.node.candidate.external or is_table_row(lead.evidence.sentence))
        if quotable and is_unsupported(lead.node, self.w) and self.permits(lead.evidence.quote, lead.passage):
            self.segments = [lead.segment(lead.evidence.quote, 1.0)]
            note = f'Quoted the passage in place of "{lead.text}": its support is too low for this w_sup.'
            self.events.append(Event("quote", note, drafted=lead.text, corrected=lead.evidence.quote))
        self._finish_steps()
        related = [r for r in rivals if r.passage.id != lead.passage.id and self._is_on_the_subject(r)]
        for rival in filter(self._answers_too, related):
            if len({s.passage.id for s in self.segments if s.passage}) < self.w.max_passages:
                self._add(rival)
        if form == "broad" and not (lead.is_quote or lead.node.candidate.external):
            self._append(lead, self._unsaid(lead.evidence.quote), 1.0, "more of its passage")
        self.segments = self._labelled([self._corroborated(each, related) for each in self.segments])

    def _finish_steps(self) -> None:
        """A numbered list that chunking cut goes on in the next passage."""
        for _ in range(MAX_LIST_PASSAGES - 1):
            last = self.segments[-1]
            numbers = step_numbers(last.text)
            if not (last.passage and numbers and numbers[-1:] == step_numbers(last.passage.text)[-1:]):
                return
            place = last.passage.doc, last.passage.heading
            nearby = [each for each in self.neighbours(last.passage) if (each.doc, each.heading) == place]
            rests = [(steps_from(each.text, numbers[-1] + 1), each) for each in nearby]
            # Two lists under one heading leave it open which goes on.
            if len(rests := [rest for rest in rests if rest[0]]) != 1 or not self.permits(*rests[0]):
                return
            self.segments.append(Segment(rests[0][0], True, last.relevance, 1.0, rests[0][1]))
            self._note(f"The steps go on in the next passage of {last.passage.doc}.")

    def _is_on_the_subject(self, rival: Source) -> bool:
        """It answers about as well, and lacks nothing that the question and the first passage's heading both name."""
        asked, ours, theirs = terms(self.question), self.lead.passage, rival.passage
        gap = self.lead.evidence.score - rival.evidence.score
        if {"and", "or"} & set(words(self.question)) and asked & terms(theirs.heading) - terms(ours.content):
            return gap <= max(MARGINS.values())  # the question names its subject as well
        if self.lead.is_meant_over(rival, self.question):
            return False
        has = asked & terms(theirs.content)
        on_topic = has and 2 * len(has) >= len(asked & terms(ours.content)) and asked & terms(ours.heading) <= has
        return bool(on_topic) and gap <= MARGINS[form_of(self.question)]

    def _answers_too(self, rival: Source) -> bool:
        """A passage can be on the subject, and still say nothing that was asked."""
        if (rival.node.relevance or 0.0) < RELEVANCE_SHARE * (self.lead.node.relevance or 0.0):
            return False
        wants_more = asks_for_several(self.question) or {"and", "or"} & set(words(self.question))
        return bool(wants_more) or not rival.is_quote or self.lead.evidence.score - rival.evidence.score <= QUOTE_MARGIN

    def _add(self, rival: Source) -> None:
        polarity, reply = split_polarity(rival.text)
        if polarity != split_polarity(self.lead.text)[0] and (polarity or rival.node.candidate.external):
            return
        support = rival.node.support
        if not (rival.is_quote or is_unsupported(rival.node, self.w)):
            text = self._unsaid(reply[:1].upper() + reply[1:] if polarity else reply)
        elif rival.node.candidate.external:
            return
        else:
            short = form_of(self.question) != "broad"
            evidence = requoted(rival.evidence, rival.passage, ONE_SENTENCE) if short else rival.evidence
            text, support = self._unsaid(evidence.quote), 1.0
        if rival.passage.title == self.lead.passage.title and opens_with_reference(text):
            return  # no label could say what "It" stands for
        alike = (each.text for each in self.segments if each.passage and each.passage.title == rival.passage.title)
        if any(_differ_in_one_number(text, earlier) for earlier in alike):
            return  # nor could one say why the same words now have another number
        if text and self._words() + len(text.split()) > self._most_words():
            self._shorten_lead(len(text.split()), rival.evidence.score)
        self._append(rival, text, support, f"what a passage of {rival.passage.doc} adds")

    def _append(self, source: Source, text: str, support: float | None, what: str) -> None:
        longer = [*self.segments, source.segment(text, support)]
        fits = sum(len(segment.text.split()) for segment in self._labelled(longer)) <= self._most_words()
        # Two procedures in a row read as one.
        states = text and not text.endswith(("?", ":", ",")) and not (has_lines(text) and self._has_lines())
        if states and fits and self.permits(text, source.passage):
            self.segments = longer
            self._note(f'Added {what}: "{text}"')

    def _shorten_lead(self, needed: int, score: float) -> None:
        """A quote's further sentences make way for a better one from another passage."""
        lead = self.lead
        if len(self.segments) > 1 or not lead.is_quote or self._has_lines():
            return
        text = lead.text.replace(lead.evidence.quote, requoted(lead.evidence, lead.passage, ONE_SENTENCE).quote)
        if len(text.split()) + needed <= self._most_words() and score >= sorted(lead.evidence.scores)[-2:][0] - NOVELTY:
            self.segments[0] = replace(self.segments[0], text=text)

    def _unsaid(self, text: str) -> str:
        return unsaid(text, " ".join([self.said, *(segment.text for segment in self.segments)]), self.question)

    def _corroborated(self, segment: Segment, related: Sequence[Source]) -> Segment:
        claim, passages = split_polarity(segment.text)[1], (source.passage for source in related)
        others = tuple(p for p in passages if p != segment.passage and _also_states(p.content, claim, self.question))
        return replace(segment, other_passages=others[: self.w.max_passages - 1])

    def _labelled(self, segments: Sequence[Segment]) -> list[Segment]:
        """Two answers to a question of fact compete, unless each says what it is about."""
        return labelled(segments, every=form_of(self.question) == "fact")

    def _has_lines(self) -> bool:
        return any(has_lines(segment.text) for segment in self.segments)

    def _words(self) -> int:
        return sum(len(segment.text.split()) for segment in self.segments)

    def _most_words(self) -> int:
        return BROAD_WORDS if form_of(self.question) == "broad" or len(self.lead.text.split()) > WORDS else WORDS

    def _note(self, note: str) -> None:
        self.events.append(Event("add-passage", note, segment=len(self.segments) - 1))


def terms_without_numbers(text: str) -> set[str]:
    return {term for term in terms(text) if not stated_values(term)}


def _differ_in_one_number(one: str, other: str) -> bool:
    """With two, one may say what the other is about: "Tier 1 costs $5." and "Tier 2 costs $9."."""
    changed = stated_values(one.lower()) - stated_values(other.lower())
    return len(changed) == 1 and terms_without_numbers(one) == terms_without_numbers(other)


def is_unsupported(node: Node, w: DecodingSettings) -> bool:
    return w.w_sup * (1 - (node.support or 0.0)) > SUPPORT_AT_STAKE


@lru_cache(maxsize=65536)
def _also_states(passage: str, claim: str, question: str) -> bool:
    is_copy = len(words(claim)) >= SAME_WORDS_AT_LEAST and coverage(claim, passage) >= SAME_WORDS
    return is_copy and not (ungrounded(claim, passage) or alterations(claim, passage, question))


def labelled(segments: Sequence[Segment], *, every: bool) -> list[Segment]:
    """Put its document's title before a segment that might seem to be about another's subject.

    That is one such as "It lasts a year."; or, with ``every``, any that does not name what sets its title apart.
    """
    titles = [segment.passage.title if segment.passage else "" for segment in segments]
    common = set.intersection(*map(terms, titles)) if titles else set()
    results = []
    for index, (segment, title) in enumerate(zip(segments, titles, strict=True)):
        text, distinct = segment.text, {term for term in terms(title) - common if not term.isdigit()}
        is_unclear = distinct and not distinct & terms(text) and (every or opens_with_reference(text))
        takes_label = titles[index - 1 : index] != [title] and not (split_polarity(text)[0] or has_lines(text))
        results.append(replace(segment, text=f"{title}: {text}") if is_unclear and takes_label else segment)
    return results
