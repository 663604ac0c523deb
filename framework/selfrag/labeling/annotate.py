"""The critic inserts reflection tokens into the generator's training data. No teacher label is read here."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

from selfrag import tokens
from selfrag.coroutines import Coroutine, run_batched
from selfrag.labeling.cases import Cases
from selfrag.labeling.examples import FLAWED_UTILITY, AnswerExample
from selfrag.labeling.gold_override import Critic
from selfrag.records import Case, Passage
from selfrag.segments import Annotated, Step
from selfrag.text.perturb import perturbations

NEGATIVE_ANSWER_SHARE = 0.5
UNANSWERABLE_NEGATIVES = 2
FALSIFIED_COPIES = 2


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


def falsified_copies(rows: Sequence[Annotated], rng: random.Random) -> list[Annotated]:
    """Each supported answer's first segment with one fact changed, in up to ``FALSIFIED_COPIES`` ways."""
    firsts = [(row, step, step.passage) for row in rows if not row.decoy and (step := row.steps[0]).passage]
    elsewhere, copies = " ".join(passage.text for _, _, passage in firsts[:50]), []
    for row, step, passage in firsts:
        changed = perturbations(step.text, passage.content, elsewhere, rng) if step.support == tokens.FULLY else {}
        for kind in rng.sample(list(changed), min(len(changed), FALSIFIED_COPIES)):
            steps = (replace(step, text=changed[kind], support=tokens.NO_SUPPORT),)
            copies.append(Annotated(f"{row.id}/{kind}", row.instruction, steps, tokens.UTILITY[0], decoy=True))
    return copies


def gate_rows(cases: Sequence[Case], critic: Critic) -> list[Annotated]:
    """Each teaches the first Retrieve token alone. There is no passage yet to continue with."""
    modes = (mode if mode == tokens.NO_RETRIEVAL else tokens.RETRIEVAL for mode in critic.label(cases))
    return [
        Annotated(f"gate-{index}", case.instruction, (Step(mode, ""),))
        for index, (case, mode) in enumerate(zip(cases, modes, strict=True))
    ]


def unless_truncated(row: Annotated, is_cut: Callable[[str], bool]) -> Annotated:
    """The row with a low IsUse if the token limit cuts one of its segments, as its reader gets only a part."""
    if row.utility and any(is_cut(step.text) for step in row.steps):
        return replace(row, utility=min(row.utility, FLAWED_UTILITY, key=tokens.UTILITY.index))
    return row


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
