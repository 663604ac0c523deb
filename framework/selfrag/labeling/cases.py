"""The judgements that a draft calls for, each with its gold label where gold data decides it."""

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
    source: str = ""  # the set of people's labels that it is from; empty for the teacher's


def labelled_from_row(row: dict[str, Any]) -> Labelled:
    return Labelled(Case(**row["case"]), row["label"], row["held_out"], row.get("source", ""))


@dataclass(frozen=True)
class Cases:
    draft: AnswerExample
    closed: bool

    def retrieve(self, index: int, current: Passage | None) -> Case:
        """Before the piece at ``index``, with ``current`` the passage in hand."""
        instruction = self.draft.question.text
        if index == 0:
            return Case(
                "retrieve", instruction, gold=tokens.RETRIEVAL if self.draft.needs_evidence else tokens.NO_RETRIEVAL
            )
        piece = self.draft.pieces[index]
        gold = tokens.CONTINUE if piece.passages[:1] == (current,) else tokens.RETRIEVAL
        return Case("retrieve", instruction, current.text if current else "", self._before(index), piece.text, gold)

    def relevance(self, passage: Passage) -> Case:
        question = self.draft.question
        gold: str | None = None
        if passage.id in question.gold:
            gold = tokens.RELEVANT
        elif not question.answers or (question.gold and not self.repeats_answer(passage)):
            gold = tokens.IRRELEVANT
        return Case("relevance", question.text, passage.content, gold=gold)

    def repeats_answer(self, passage: Passage) -> bool:
        """A passage that is not marked as evidence may hold the answer all the same."""
        answers = () if self.closed else self.draft.question.answers
        return any(coverage(answer, passage.text) >= SHARED for answer in answers)

    def support(self, index: int, passage: Passage) -> Case:
        text, question = self.draft.pieces[index].text, self.draft.question
        # "Yes" is no span of its evidence, so there the gold mark itself decides.
        backed = coverage(text, passage.text) >= COPIED or (len(words(text)) < 3 and passage.id in question.gold)
        return Case(
            "support", question.text, passage.content, self._before(index), text, tokens.FULLY if backed else None
        )

    def decoy_support(self, decoy: NegativeAnswer) -> Case:
        passage = self.draft.pieces[0].passages[0]
        gold = decoy.support or (tokens.FULLY if coverage(decoy.text, passage.text) >= COPIED else None)
        return Case("support", self.draft.question.text, passage.content, sentence=decoy.text, gold=gold)

    def utility(self, decoy: NegativeAnswer | None = None) -> Case:
        """The grade follows from the F1 against the gold answer."""
        text, f1 = (decoy.text, decoy.f1) if decoy else (self._before(len(self.draft.pieces)), 1.0)
        return Case("utility", self.draft.question.text, sentence=text, gold=tokens.UTILITY[round(4 * f1)])

    def examples(self, group: Group) -> Iterator[Case]:
        """What the teacher labels of this draft, with both sides of each question."""
        draft = self.draft
        first = draft.pieces[0].passages[:1] if draft.pieces else ()
        if group == "retrieve":
            yield self.retrieve(0, None)
            for index in range(1, min(len(draft.pieces), 2)):
                yield from (self.retrieve(index, passage) for passage in (*first, *draft.others[:1]))
        elif group == "relevance":
            yield from map(self.relevance, (*first, *draft.others[:1]))
        elif first:
            yield self.support(0, first[0]) if group == "support" else self.utility()
            if draft.decoy:
                yield self.decoy_support(draft.decoy) if group == "support" else self.utility(draft.decoy)

    def _before(self, index: int) -> str:
        return " ".join(piece.text for piece in self.draft.pieces[:index])
