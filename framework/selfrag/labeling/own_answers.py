"""Reflection labels for the answers that the generator itself wrote, on the passages that the search really returns."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from selfrag import tokens
from selfrag.labeling.annotate import Critic
from selfrag.records import Case, Passage, Question
from selfrag.segments import Annotated, Step
from selfrag.text.grounding import ungrounded
from selfrag.text.perturb import perturbations
from selfrag.text.polarity import split_polarity
from selfrag.text.refusals import is_refusal
from selfrag.text.words import terms

AGREES = 0.75  # an answer that holds this share of the reference is a right one


@dataclass(frozen=True)
class OwnAnswer:
    question: Question
    passage: Passage
    text: str


def agreement(answer: str, reference: str, question: str) -> float:
    """The share of what the reference adds to its question that the answer holds. Opposite polarities give 0."""
    ours, theirs = split_polarity(answer)[0], split_polarity(reference)[0]
    if ours and theirs:
        return float(ours == theirs)
    added = terms(reference) - terms(question) or terms(reference)
    return len(added & terms(answer)) / len(added) if added else float(answer.lower() == reference.lower())


def label_own_answers(
    answers: Sequence[OwnAnswer], critic: Critic, closed: bool, rng: random.Random
) -> tuple[list[Annotated], Counter[str]]:
    """A row for each answer and a falsified copy of each right one; and how many labels the critic had to give."""
    cases = [_cases(answer, closed) for answer in answers]
    undecided = [case for pair in cases for case in pair if not case.gold]
    predicted = dict(zip(undecided, critic.label(undecided), strict=True))
    elsewhere, rows = " ".join(answer.passage.text for answer in answers[:50]), []
    for number, (answer, pair) in enumerate(zip(answers, cases, strict=True)):
        relevance, support = (case.gold or predicted[case] for case in pair)
        score = _score(answer) * (support != tokens.NO_SUPPORT or relevance == tokens.RELEVANT)
        step = Step(tokens.RETRIEVAL, answer.text, answer.passage, relevance, support)
        name, question = f"{answer.question.id}/{number}", answer.question.text
        rows.append(Annotated(name, question, (step,), tokens.UTILITY[round(4 * score)], decoy=score < AGREES))
        if score >= AGREES and (changed := perturbations(answer.text, answer.passage.content, elsewhere, rng)):
            falsified = replace(
                step, text=rng.choice(list(changed.values())), relevance=None, support=tokens.NO_SUPPORT
            )
            rows.append(Annotated(f"{name}/falsified", question, (falsified,), tokens.UTILITY[0], decoy=True))
    return rows, Counter(gold=2 * len(cases) - len(undecided), critic=len(undecided))


def _score(answer: OwnAnswer) -> float:
    question = answer.question
    if is_refusal(answer.text):
        return 0.0
    return max((agreement(answer.text, reference, question.text) for reference in question.answers), default=0.0)


def _cases(answer: OwnAnswer, closed: bool) -> tuple[Case, Case]:
    """Its IsRel and IsSup cases."""
    question, passage, right = answer.question, answer.passage, _score(answer) >= AGREES
    invented = is_refusal(answer.text) or (not closed and bool(ungrounded(answer.text, passage.content)))
    holds_answer = any(agreement(passage.content, reference, question.text) >= AGREES for reference in question.answers)
    relevance = support = None
    if passage.id in question.gold or (right and holds_answer and not invented):
        relevance = tokens.RELEVANT
    elif not question.answers or (question.gold and not (right and holds_answer)):
        relevance = tokens.IRRELEVANT
    if invented:
        support = tokens.NO_SUPPORT
    elif right and passage.id in question.gold:
        support = tokens.FULLY
    elif closed:
        support = tokens.NO_SUPPORT
    return (
        Case("relevance", question.text, passage.content, gold=relevance),
        Case("support", question.text, passage.content, sentence=answer.text, gold=support),
    )
