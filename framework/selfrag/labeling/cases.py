"""The critic inputs that a training example gives rise to, each with its gold label where the data settles it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from selfrag import tokens
from selfrag.labeling.examples import COPIED, SHARED, AnswerExample, NegativeAnswer
from selfrag.records import Case, Passage
from selfrag.text.words import coverage, words
from selfrag.tokens import Group


@dataclass(frozen=True)
class Labelled:
    case: Case
    label: str
    held_out: bool
    source: str = ""  # the human-labelled set that it is from; empty for a teacher's label


def labelled_from_row(row: dict[str, Any]) -> Labelled:
    return Labelled(Case(**row["case"]), row["label"], row["held_out"], row.get("source", ""))


@dataclass(frozen=True)
class Cases:
    """Builds one example's cases for Retrieve, IsRel, IsSup and IsUse. ``closed``: answers come from a closed set."""

    example: AnswerExample
    closed: bool

    def retrieve(self, index: int, current: Passage | None) -> Case:
        """The Retrieve decision before the segment at ``index``; ``current`` is the previous segment's passage."""
        instruction = self.example.question.text
        if index == 0:
            return Case(
                "retrieve", instruction, gold=tokens.RETRIEVAL if self.example.needs_evidence else tokens.NO_RETRIEVAL
            )
        segment = self.example.segments[index]
        gold = tokens.CONTINUE if segment.passages[:1] == (current,) else tokens.RETRIEVAL
        return Case(
            "retrieve", instruction, current.text if current else "", self._preceding(index), segment.text, gold
        )

    def relevance(self, passage: Passage) -> Case:
        question = self.example.question
        gold: str | None = None
        if passage.id in question.gold:
            gold = tokens.RELEVANT
        elif not question.answers or (question.gold and not self.repeats_answer(passage)):
            gold = tokens.IRRELEVANT
        return Case("relevance", question.text, passage.content, gold=gold)

    def repeats_answer(self, passage: Passage) -> bool:
        """Whether the passage contains much of a gold answer, which makes it a likely false negative."""
        answers = () if self.closed else self.example.question.answers
        return any(coverage(answer, passage.text) >= SHARED for answer in answers)

    def support(self, index: int, passage: Passage) -> Case:
        text, question = self.example.segments[index].text, self.example.question
        # "Yes" is no span of its evidence, so for a very short answer the gold passage counts as support.
        supported = coverage(text, passage.text) >= COPIED or (len(words(text)) < 3 and passage.id in question.gold)
        return Case(
            "support", question.text, passage.content, self._preceding(index), text, tokens.FULLY if supported else None
        )

    def negative_answer_support(self, negative: NegativeAnswer) -> Case:
        passage = self.example.segments[0].passages[0]
        gold = negative.support or (tokens.FULLY if coverage(negative.text, passage.text) >= COPIED else None)
        return Case("support", self.example.question.text, passage.content, sentence=negative.text, gold=gold)

    def utility(self, negative: NegativeAnswer | None = None) -> Case:
        """IsUse of the gold answer, or of a ``negative`` one."""
        whole = self._preceding(len(self.example.segments))
        text, gold = (negative.text, negative.utility) if negative else (whole, tokens.UTILITY[-1])
        return Case("utility", self.example.question.text, sentence=text, gold=gold)

    def examples(self, group: Group) -> Iterator[Case]:
        """The cases of ``group`` for the teacher to label: a positive and, where there is one, a negative."""
        example = self.example
        first = example.segments[0].passages[:1] if example.segments else ()
        if group == "retrieve":
            yield self.retrieve(0, None)
            for index in range(1, min(len(example.segments), 2)):
                yield from (self.retrieve(index, passage) for passage in (*first, *example.hard_negatives[:1]))
        elif group == "relevance":
            yield from map(self.relevance, (*first, *example.hard_negatives[:1]))
        elif first:
            yield self.support(0, first[0]) if group == "support" else self.utility()
            if example.negative_answer:
                yield (
                    self.negative_answer_support(example.negative_answer)
                    if group == "support"
                    else self.utility(example.negative_answer)
                )

    def _preceding(self, index: int) -> str:
        return " ".join(segment.text for segment in self.example.segments[:index])
