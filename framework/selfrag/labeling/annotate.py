"""The critic writes the reflection tokens into the training text. No teacher label is read here."""

import random
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Protocol

from selfrag import tokens
from selfrag.labeling.cases import Cases
from selfrag.labeling.examples import AnswerExample
from selfrag.records import Case, Passage
from selfrag.segments import Annotated, Step
from selfrag.settings.schema import AnnotateSettings

NEGATIVE_ANSWER_SHARE = 0.5
QUOTE_WORDS = 3
UNANSWERABLE_NEGATIVES = 2

# Yields cases and is sent the critic's label for each, so that many drafts can share each batch.
Dialogue = Generator[list[Case], list[str], list[Annotated]]


class Critic(Protocol):
    def label(self, cases: Sequence[Case]) -> list[str]: ...


class GoldOverride:
    """A critic that yields to what was marked in the data: which passage is evidence, and which answer is right.

    Marked evidence does not say how much of a text it backs, so IsSup stays the critic's, except in a closed set and,
    under ``quotes``, for a text that its passage holds word for word.
    """

    def __init__(self, critic: Critic, closed: bool, settings: AnnotateSettings) -> None:
        self._critic, self._closed, self._settings = critic, closed, settings
        self.counts: Counter[str] = Counter()

    def label(self, cases: Sequence[Case]) -> list[str]:
        marks = [self._mark(case) if self._settings.gold else None for case in cases]
        self.counts.update("gold" if mark else "critic" for mark in marks)
        said = iter(self._critic.label([case for case, mark in zip(cases, marks, strict=True) if not mark]))
        return [mark or next(said) for mark in marks]

    def _mark(self, case: Case) -> str | None:
        if case.group != "support" or self._closed:
            return case.gold
        # A word or two may stand in any passage by chance.
        said = case.sentence.split()
        quoted = len(said) >= QUOTE_WORDS and " ".join(said) in " ".join(case.passage.split())
        return case.gold if quoted and self._settings.quotes else None


def annotate(
    drafts: Sequence[AnswerExample], critic: Critic, negatives: float, closed: bool, rng: random.Random
) -> list[Annotated]:
    """``negatives`` is the share of questions that also get a passage which the critic finds irrelevant."""
    dialogues: list[Dialogue] = []
    for draft in drafts:
        cases = Cases(draft, closed)
        if draft.pieces:
            dialogues.append(_answer(cases, with_decoy=rng.random() < NEGATIVE_ANSWER_SHARE))
        else:
            dialogues.append(_gate(cases))
        if not draft.pieces or rng.random() < negatives:
            dialogues.append(_negatives(cases, 1 if draft.pieces else UNANSWERABLE_NEGATIVES))
    return [row for rows in _converse(dialogues, critic) for row in rows]


def _converse(dialogues: list[Dialogue], critic: Critic) -> list[list[Annotated]]:
    results: list[list[Annotated]] = [[] for _ in dialogues]
    replies: dict[int, list[str] | None] = dict.fromkeys(range(len(dialogues)))
    while replies:
        asked = {}
        for index, reply in replies.items():
            try:
                asked[index] = next(dialogues[index]) if reply is None else dialogues[index].send(reply)
            except StopIteration as stop:
                results[index] = stop.value
        labels = iter(critic.label([case for cases in asked.values() for case in cases]))
        replies = {index: [next(labels) for _ in cases] for index, cases in asked.items()}
    return results


def _answer(cases: Cases, *, with_decoy: bool) -> Dialogue:
    draft = cases.draft
    steps: list[Step] = []
    for index, piece in enumerate(draft.pieces):
        current = steps[-1].passage if steps else None
        (mode,) = yield [cases.retrieve(index, current)]
        if mode == tokens.CONTINUE and current:
            (support,) = yield [cases.support(index, current)]
            steps.append(Step(mode, piece.text, current, None, support))
        elif mode != tokens.NO_RETRIEVAL and piece.passages:
            labels = yield [c for p in piece.passages for c in (cases.relevance(p), cases.support(index, p))]
            judged = zip(piece.passages, labels[::2], labels[1::2], strict=True)
            steps.append(min((Step(tokens.RETRIEVAL, piece.text, *verdict) for verdict in judged), key=_badness))
        elif mode == tokens.NO_RETRIEVAL and (index or not draft.needs_evidence):
            steps.append(Step(mode, piece.text))
        else:
            return []  # evidence is wanted and there is none, or a fact would be taught as needing no source
    (utility,) = yield [cases.utility()]
    rows = [Annotated(draft.question.id, draft.question.text, tuple(steps), utility)]
    if with_decoy and draft.decoy and steps[0].passage is draft.pieces[0].passages[0]:
        support, utility = yield [cases.decoy_support(draft.decoy), cases.utility(draft.decoy)]
        step = replace(steps[0], text=draft.decoy.text, support=support)
        rows.append(Annotated(f"{draft.question.id}/decoy", draft.question.text, (step,), utility, decoy=True))
    return rows


def _gate(cases: Cases) -> Dialogue:
    """A question with no answer still calls for a search."""
    question = cases.draft.question
    (mode,) = yield [cases.retrieve(0, None)]
    return [Annotated(f"{question.id}/gate", question.text, (Step(mode, ""),))] if mode == tokens.RETRIEVAL else []


def _badness(step: Step) -> tuple[bool, int]:
    """The best-ranked relevant, supporting passage wins."""
    return step.relevance != tokens.RELEVANT, tokens.GROUPS["support"].index(step.support)


def _negatives(cases: Cases, count: int) -> Dialogue:
    question = cases.draft.question
    found: list[Passage] = []
    for passage in cases.draft.others:
        if len(found) < count and not cases.repeats_answer(passage):
            (label,) = yield [cases.relevance(passage)]
            found += [passage] * (label == tokens.IRRELEVANT)
    steps = [Step(tokens.RETRIEVAL, "", passage, tokens.IRRELEVANT) for passage in found]
    return [Annotated(f"{question.id}/negative-{n}", question.text, (step,)) for n, step in enumerate(steps)]
