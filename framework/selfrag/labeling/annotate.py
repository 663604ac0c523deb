"""The critic inserts reflection tokens into the generator's training data. No teacher label is read here."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from selfrag import tokens
from selfrag.coroutines import Coroutine, run_batched
from selfrag.labeling.cases import Cases
from selfrag.labeling.examples import AnswerExample
from selfrag.records import Case, Passage
from selfrag.segments import Annotated, Step
from selfrag.settings.schema import AnnotateSettings

NEGATIVE_ANSWER_SHARE = 0.5
QUOTE_WORDS = 3
UNANSWERABLE_NEGATIVES = 2


class Critic(Protocol):
    def label(self, cases: Sequence[Case]) -> list[str]: ...


class GoldOverride:
    """Wraps a critic so that gold labels (which passage is evidence, which answer is right) override its predictions.

    Gold evidence does not say how much of a text it supports, so IsSup stays the critic's, except for closed-set
    answers and, under ``annotate.quotes``, for a verbatim quotation. ``counts`` tallies the labels by their origin.
    """

    def __init__(self, critic: Critic, closed: bool, settings: AnnotateSettings) -> None:
        self._critic, self._closed, self._settings = critic, closed, settings
        self.counts: Counter[str] = Counter()

    def label(self, cases: Sequence[Case]) -> list[str]:
        golds = [self._gold_label(case) if self._settings.gold else None for case in cases]
        self.counts.update("gold" if gold else "critic" for gold in golds)
        predicted = iter(self._critic.label([case for case, gold in zip(cases, golds, strict=True) if not gold]))
        return [gold or next(predicted) for gold in golds]

    def _gold_label(self, case: Case) -> str | None:
        if case.group != "support" or self._closed:
            return case.gold
        # A word or two may occur in any passage by chance.
        words = case.sentence.split()
        quoted = len(words) >= QUOTE_WORDS and " ".join(words) in " ".join(case.passage.split())
        return case.gold if quoted and self._settings.quotes else None


def annotate(
    examples: Sequence[AnswerExample], critic: Critic, negatives: float, closed: bool, rng: random.Random
) -> list[Annotated]:
    """Return the generator's training rows for ``examples``, with the critic's reflection tokens.

    ``negatives`` is the share of answerable questions that also get a row with a hard negative which the critic labels
    irrelevant. ``closed`` says that answers come from a closed set.
    """
    coroutines: list[Coroutine[list[Annotated]]] = []
    for example in examples:
        cases = Cases(example, closed)
        if example.segments:
            coroutines.append(_answer_rows(critic, cases, with_negative_answer=rng.random() < NEGATIVE_ANSWER_SHARE))
        else:
            coroutines.append(_gate_row(critic, cases))
        if not example.segments or rng.random() < negatives:
            coroutines.append(_irrelevant_passages(critic, cases, 1 if example.segments else UNANSWERABLE_NEGATIVES))
    return [row for rows in run_batched(coroutines) for row in rows]


def _answer_rows(critic: Critic, cases: Cases, *, with_negative_answer: bool) -> Coroutine[list[Annotated]]:
    """The gold answer's row, and perhaps its negative answer's. No row if a segment needs evidence and has none."""
    example = cases.example
    steps: list[Step] = []
    for index, segment in enumerate(example.segments):
        current = steps[-1].passage if steps else None
        (mode,) = yield critic.label, [cases.retrieve(index, current)]
        if mode == tokens.CONTINUE and current:
            (support,) = yield critic.label, [cases.support(index, current)]
            steps.append(Step(mode, segment.text, current, None, support))
        elif mode != tokens.NO_RETRIEVAL and segment.passages:
            labels = yield (
                critic.label,
                [c for p in segment.passages for c in (cases.relevance(p), cases.support(index, p))],
            )
            judged = zip(segment.passages, labels[::2], labels[1::2], strict=True)
            steps.append(min((Step(tokens.RETRIEVAL, segment.text, *labelled) for labelled in judged), key=_rank))
        elif mode == tokens.NO_RETRIEVAL and index:
            steps.append(Step(mode, segment.text))
        else:
            return []  # evidence is needed and there is none, or a fact would be taught as needing no source
    (utility,) = yield critic.label, [cases.utility()]
    rows = [Annotated(example.question.id, example.question.text, tuple(steps), utility)]
    if with_negative_answer and example.negative_answer and steps[0].passage is example.segments[0].passages[0]:
        support, utility = yield (
            critic.label,
            [cases.negative_answer_support(example.negative_answer), cases.utility(example.negative_answer)],
        )
        step = replace(steps[0], text=example.negative_answer.text, support=support)
        rows.append(Annotated(f"{example.question.id}/decoy", example.question.text, (step,), utility, decoy=True))
    return rows


def _gate_row(critic: Critic, cases: Cases) -> Coroutine[list[Annotated]]:
    """A request with no answer to learn teaches only the first token. An unanswerable question still retrieves."""
    question = cases.example.question
    (mode,) = yield critic.label, [cases.retrieve(0, None)]
    expected = tokens.RETRIEVAL if cases.example.needs_evidence else tokens.NO_RETRIEVAL
    return [Annotated(f"{question.id}/gate", question.text, (Step(mode, ""),))] if mode == expected else []


def _rank(step: Step) -> tuple[bool, int]:
    """Sort key: relevant passages first, then the better supported. Ties keep their order."""
    return step.relevance != tokens.RELEVANT, tokens.GROUPS["support"].index(step.support)


def _irrelevant_passages(critic: Critic, cases: Cases, count: int) -> Coroutine[list[Annotated]]:
    """Up to ``count`` rows, each with a hard negative that the critic labels irrelevant."""
    question = cases.example.question
    irrelevant: list[Passage] = []
    for passage in cases.example.hard_negatives:
        if len(irrelevant) < count and not cases.repeats_answer(passage):
            (label,) = yield critic.label, [cases.relevance(passage)]
            irrelevant += [passage] * (label == tokens.IRRELEVANT)
    steps = [Step(tokens.RETRIEVAL, "", passage, tokens.IRRELEVANT) for passage in irrelevant]
    return [Annotated(f"{question.id}/negative-{n}", question.text, (step,)) for n, step in enumerate(steps)]
